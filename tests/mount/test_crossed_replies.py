"""Several local processes ask about a file that the sandbox rewrites.

The kernel ignores a status if another has reached it since it asked, and goes on with the size and
the pages that it has. No caller may get those for the new version's.
"""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from harness import run, wait_until
from harness.rig import assert_same
from harness.sides import background, noticed, python
from harness.trees import opened, random_bytes

OLD = random_bytes(100_000)


@contextmanager
def crossing(r, file, change):
    """Makes the change while another thread's status of the old version is on its way back."""
    with ThreadPoolExecutor() as pool:
        r.wire.set(rtt=0.2)
        for _ in range(2):  # So that neither question has to wait for a connection.
            time.sleep(0.1)
            list(pool.map(os.fstat, [file] * 3))
        r.wire.set(rtt=1)
        time.sleep(0.1)
        pool.submit(os.fstat, file)
        time.sleep(0.7)
        r.guest.sh(change)
        yield
        r.wire.set(rtt=0)


def once_more_if_stale(action):
    try:
        return action()
    except OSError as error:
        assert error.errno == errno.ESTALE
        return action()


@pytest.mark.also_vm
@pytest.mark.parametrize("new_size", [3000, 100_000, 300_000])
def test_a_read_gets_no_old_page(rig, new_size):
    new = random_bytes(new_size, 1)
    r = rig("cache_timeout=0,no_events")
    r.guest.write("f", OLD)
    r.guest.write("new", new)
    with open(r.work / "f", "rb", buffering=0) as file:
        assert file.read() == OLD
        file.seek(0)
        with crossing(r, file.fileno(), "cat new >f"):
            start = once_more_if_stale(lambda: file.read(100))
        assert_same(start + file.read(), new)


@pytest.mark.parametrize("flags", [os.O_RDWR, os.O_WRONLY], ids=["to update", "to write"])
def test_a_seek_gets_no_old_end(rig, flags):
    r = rig("cache_timeout=0,no_events")
    r.guest.write("f", OLD)
    with opened(r.work / "f", flags) as file, crossing(r, file, "truncate -s 6 f"):
        assert once_more_if_stale(lambda: os.lseek(file, 0, os.SEEK_END)) == 6


@pytest.mark.parametrize("look", ["ls -l", "cat f"])
def test_a_look_that_is_over_costs_a_later_open_nothing(mount, guest, look):
    guest.write("f", OLD)
    work = mount("cache_timeout=0.05").at(guest)
    run(*look.split(), cwd=work, text=False)
    guest.sh("echo short >f; sleep 0.1")
    with opened(work / "f", os.O_RDWR) as file:
        assert os.lseek(file, 0, os.SEEK_END) == 6
        assert os.pread(file, 100, 20_000) == b""
        os.unlink(work / "f")
        assert os.pread(file, 100, 0) == b"short\n"


SCAN_MAPPED = """
import mmap, os
mapped = mmap.mmap(os.open("f", os.O_RDONLY), 0, prot=mmap.PROT_READ)
print("mapped")
while not os.path.exists(os.environ["STOP"]):
    mapped[::4096]
"""


def test_a_touch_that_another_process_notices_does_not_kill_a_mapper(work, guest):
    guest.write("f", OLD[:4000])
    with background(work, python(SCAN_MAPPED)) as mapper:
        mapper.wait_for("mapped")
        for _ in range(4):
            with noticed(work / "f"):
                guest.sh("touch f")
        mapper.stop()


APPEND = """
import os, time
with open("log", "ab", buffering=0) as log:
    while not os.path.exists(os.environ["STOP"]):
        log.write(b"1234567\\n")
        time.sleep(0.005)
"""
READ_OFTEN = """
for _ in range(30):
    assert set(open("log").read().split()) <= {"1234567"}
"""


@pytest.mark.parametrize("appenders", [1, 2], ids=["the sandbox appends", "both append"])
def test_growth_after_a_truncation_fails_no_reader(rig, appenders):
    r = rig(rtt=0.01)
    r.guest.write("log", OLD)
    assert (r.work / "log").read_bytes() == OLD
    with noticed(r.work / "log"):
        r.guest.sh("echo 1234567 >log")
    with ExitStack() as stack:
        stack.enter_context(background(r.guest, python(APPEND)))
        wait_until(lambda: len(once_more_if_stale((r.work / "log").read_bytes)) > 8, "growth")
        if appenders == 2:
            stack.enter_context(background(r.work, python(APPEND)))
        readers = [stack.enter_context(background(r.work, python(READ_OFTEN))) for _ in range(3)]
        for reader in readers:
            reader.wait()


LOCK_OFTEN = """
import fcntl, os
with open("other") as other:
    while not os.path.exists(os.environ["STOP"]):
        fcntl.flock(other, fcntl.LOCK_EX)
        fcntl.flock(other, fcntl.LOCK_UN)
        print("locking")
"""


def test_locks_on_another_file_cross_nothing(rig):
    r = rig("cache_timeout=0.05", rtt=0.03)
    r.guest.sh("touch other")
    r.guest.write("f", OLD)
    with opened(r.work / "f", os.O_RDONLY) as file, ExitStack() as stack:
        os.pread(file, 100, 0)
        for _ in range(2):
            stack.enter_context(background(r.work, python(LOCK_OFTEN))).wait_for("locking")
        time.sleep(1.2)
        for size in (50, 40, 30, 20):
            r.guest.sh(f"truncate -s {size} f; sleep 0.1")
            assert os.lseek(file, 0, os.SEEK_END) == size
            os.lseek(file, 0, os.SEEK_SET)


def test_a_header_can_be_read_before_its_lock_beside_a_descriptor_that_only_reads(mount, guest):
    """As SQLite does."""
    guest.write("f", OLD)
    path = mount("cache_timeout=3600,no_events").at(guest) / "f"
    with opened(path, os.O_RDWR) as updater, opened(path, os.O_RDONLY):
        os.fstat(updater)
        guest.sh("printf count=2 1<>f; sleep 4")  # What was fetched ahead is let go.
        assert os.pread(updater, 7, 0) == b"count=2"
