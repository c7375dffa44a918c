"""A read gives the bytes of one version of a file, or fails with ESTALE."""

import errno
import itertools
import mmap
import os
import signal
import sys
import time
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import pytest

from harness import run, wait_until
from harness.jobs import numbers
from harness.rig import assert_same, failing_with
from harness.sides import background, conversing, noticed, python, shell
from harness.trees import MIB, opened, random_bytes

STALE = os.strerror(errno.ESTALE).encode()

PRINT_MAPPED = """
import mmap, os, sys
file = os.open(sys.argv[1], os.O_RDONLY)
if os.fstat(file).st_size:
    sys.stdout.buffer.write(mmap.mmap(file, 0, getattr(mmap, sys.argv[2]), mmap.PROT_READ)[:])
"""
PRINT_BY_SIZE = """
import os, sys
file = os.open(sys.argv[1], os.O_RDONLY)
sys.stdout.buffer.write(os.read(file, os.fstat(file).st_size))
"""

# Each prints what it took f to hold.
READERS = {
    "cat": "cat f",
    "cp out": 'cp f "$scratch/copy" && cat "$scratch/copy"',
    "cp inside": "cp f copy && sync copy && cat copy",
    "sed -i": "sed -i s/x/x/ f && sync f && cat f",
    "read by size": python(PRINT_BY_SIZE, "f"),
}
# These cannot pass ESTALE on, and fail in their own ways.
BLUNT_READERS = {
    "tar": 'tar -cf "$scratch/tar" f && tar -xOf "$scratch/tar"',
    "mmap": python(PRINT_MAPPED, "f", "MAP_SHARED"),
}
WAYS = {
    "rewritten": "cat new >f",
    "renamed over": "mv new f",
    "recreated": "rm f; cat new >f",
}


def describe(content):
    return f"{len(content)} bytes, {content.count(0)} of them NUL, from {content[:12]}"


def read_unless_stale(path):
    try:
        return path.read_bytes()
    except OSError as error:
        assert error.errno == errno.ESTALE


@pytest.mark.parametrize(
    "lines", [pytest.param(1000, marks=pytest.mark.also_vm), 200_000], ids=["small", "large"]
)
@pytest.mark.parametrize("reader", [*READERS, *BLUNT_READERS])
def test_a_read_just_after_a_change_mixes_nothing(work, guest, tmp_path, reader, lines):
    old = numbers(1, lines)
    versions = {"shorter": b"short\n", "longer": numbers(5, 2 * lines), "as long": old[::-1]}
    cases = [
        *itertools.product(["ls -l", "cat f"], versions, ["rewritten"]),
        ("ls -l", "shorter", "renamed over"),
        ("ls -l", "longer", "recreated"),
        ("cat f", "longer", "renamed over"),
    ]
    for number, (_, version, _) in enumerate(cases):
        guest.write(f"{number}/f", old)
        guest.write(f"{number}/new", versions[version])

    script = f"scratch={tmp_path}; {(READERS | BLUNT_READERS)[reader]}"
    wrong = []
    for number, (look, version, way) in enumerate(cases):
        directory, new = work / str(number), versions[version]
        shell(directory, look)
        guest.sh(f"cd {number}; {WAYS[way]}")
        done = shell(directory, script, check=False)
        if done.returncode == 0 and done.stdout not in (old, new):
            wrong.append(f"{look}, {way} {version}: {describe(done.stdout)}")
        excused = STALE in done.stderr or b"replaced while being copied" in done.stderr
        if done.returncode != 0 and not excused and reader in READERS:
            wrong.append(f"{look}, {way} {version}: {done.stderr}")
        if guest.read(f"{number}/f") not in (old, new):
            wrong.append(f"{look}, {way} {version}: the sandbox's file is damaged")
    assert not wrong, "\n".join(wrong)


@pytest.mark.also_writeback
@pytest.mark.also_dormice
@pytest.mark.parametrize("new", [b"", b"short\n", numbers(7, 3000)], ids=len)
@pytest.mark.also_vm
def test_one_failure_is_the_most_that_a_finished_change_costs(mount, guest, new):
    old = numbers(1, 1000)
    guest.write("f", old)
    work = mount("cache_timeout=3600").at(guest)
    run("ls", "-l", work)
    guest.write("f", new)
    first = read_unless_stale(work / "f")
    assert first in (old, new, None), describe(first)
    assert (work / "f").read_bytes() in ((old, new) if first == old else (new,))


@pytest.mark.also_dormice
@pytest.mark.parametrize("watched", [False, True], ids=["alone", "beside stat"])
@pytest.mark.parametrize(
    "change",
    [
        "head -c 100 new >f",
        pytest.param("head -c 5M new >f", marks=pytest.mark.also_vm),
        "cat new new >f",
        "dd if=new of=f bs=1M conv=notrunc",
        ": >f",
        "truncate -s 1000 f",
    ],
)
def test_cat_of_a_file_that_changes_meanwhile(mount, guest, change, watched):
    old = random_bytes(16 * MIB)
    guest.write("f", old)
    guest.sh("head -c 16M /dev/urandom >new")
    path = mount("memory=8M", "cache_timeout=0.1").at(guest) / "f"
    with conversing("cat", path, bufsize=0) as cat:
        start = cat.stdout.read(4096)
        with noticed(path) if watched else nullcontext():
            guest.sh(change)
        rest, complaint = cat.communicate()
    if cat.returncode != 0:
        assert STALE in complaint
        old = old[: len(start + rest)]
    assert_same(start + rest, old)
    wait_until(lambda: read_unless_stale(path) == guest.read("f"), "the new version")


@pytest.mark.parametrize("new_size", [10, 300_000, 3 * MIB])
@pytest.mark.also_vm
def test_a_reader_on_cached_pages_meets_no_false_end(mount, guest, new_size):
    old = random_bytes(MIB)
    guest.write("f", old)
    path = mount("cache_timeout=0.1").at(guest) / "f"
    path.read_bytes()
    with opened(path, os.O_RDONLY) as file:
        seen = os.read(file, 200_000)
        with noticed(path):
            guest.write("f", random_bytes(new_size, 1))
        try:
            while more := os.read(file, 65536):
                seen += more
        except OSError as error:
            assert error.errno == errno.ESTALE
            old = old[: len(seen)]
    assert_same(seen, old)


@pytest.mark.also_dormice
@pytest.mark.also_vm
def test_growth_is_no_new_version(mount, guest):
    guest.write("f", numbers(1, 1000))
    path = mount("cache_timeout=0.1").at(guest) / "f"
    with open(path, "rb", buffering=0) as file:
        seen = file.read(1000)
        for first in (1001, 2001, 3001):
            with noticed(path):
                guest.sh(f"seq {first} {first + 999} | dd bs=1M iflag=fullblock >>f")
            seen += file.read(3000)
        assert seen + file.read() == numbers(1, 4000)


@pytest.mark.also_writeback
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.also_vm
def test_a_mapped_file_that_changes_can_be_mapped_again(mount, guest, way):
    guest.write("f", numbers(1, 2000))
    work = mount("cache_timeout=0.1").at(guest)
    with open(work / "f", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as first:
        assert first[:] == numbers(1, 2000)
        for new in (numbers(3, 5000), b"short\n"):
            guest.write("new", new)
            guest.sh(WAYS[way])
            wait_until(lambda: (work / "f").stat().st_size == len(new), "the new size")
            for sharing in ("MAP_SHARED", "MAP_PRIVATE"):
                assert_same(shell(work, python(PRINT_MAPPED, "f", sharing)).stdout, new)


@pytest.mark.also_vm
def test_a_program_that_is_rewritten_runs_as_the_new_one(mount, guest):
    guest.sh("cp /usr/bin/true program")
    path = mount("cache_timeout=0.1").at(guest) / "program"
    with opened(path, os.O_RDONLY) as held:
        os.read(held, 100)
        run(path)
        guest.sh("cat /usr/bin/echo >program")
        size = int(guest.stat("program", "%s"))
        wait_until(lambda: path.stat().st_size == size, "the new size")
        assert run(path, "new").stdout == "new\n"


@pytest.mark.spare_machine
@pytest.mark.also_writeback
@pytest.mark.parametrize("content", [b"", b"written"], ids=["only sized", "written"])
@pytest.mark.parametrize("change", ["mv d e", "mv d e; mkdir d; touch -d @5 d", "rm -r d"])
def test_reading_a_new_file_whose_directory_has_gone_ends(mount, guest, change, content):
    guest.sh("mkdir d")
    mnt = mount("cache_timeout=0.1")
    work = mnt.at(guest)
    file = os.open(work / "d/f", os.O_RDWR | os.O_CREAT)
    try:
        os.write(file, content)
        os.ftruncate(file, MIB)
        with noticed(work / "d"):
            guest.sh(change)
        try:
            assert os.pread(file, 100, 0) == content.ljust(100, b"\0")
            assert os.pread(file, 100, MIB // 2) == bytes(100)
        except OSError as error:
            assert change.startswith("rm") and error.errno == errno.ESTALE
        assert mnt.status()["link"]["state"] == "up"
    finally:
        with suppress(OSError):
            os.close(file)
    run("sync", mnt.path, check=False)
    if change.startswith("mv"):
        assert_same(guest.read("e/f"), content.ljust(MIB, b"\0"))


def test_a_rename_on_its_way_does_not_pass_a_rewrite_off_as_growth(rig):
    r = rig("cache_timeout=3600", writeback=True, rtt=0.2)
    r.guest.write("f", b"A" * 200)
    with open(r.work / "f", "rb", buffering=0) as file:
        assert file.read(1000) == b"A" * 200
        r.guest.sh("printf B%.0s {1..300} 1<>f")
        time.sleep(1)  # The news comes, and nothing asks about the file.
        os.rename(r.work / "f", r.work / "g")
        with pytest.raises(OSError) as failure:
            file.read(1000)
        assert failure.value.errno == errno.ESTALE


# Each adds four NULs to a file of 300 bytes.
EXTENSIONS = {
    "append": (os.O_APPEND, lambda file: os.write(file, bytes(4))),
    "write": (0, lambda file: os.pwrite(file, bytes(4), 300)),
    "truncate": (0, lambda file: os.ftruncate(file, 304)),
    "fallocate": (0, lambda file: os.posix_fallocate(file, 300, 4)),
}


@pytest.mark.also_writeback
@pytest.mark.parametrize("rewritten", [False, True], ids=["grown", "rewritten"])
@pytest.mark.parametrize("way", EXTENSIONS)
def test_growth_from_here_does_not_hide_a_rewrite(mount, guest, way, rewritten):
    flags, extend = EXTENSIONS[way]
    guest.write("f", b"A" * 200)
    path = mount("cache_timeout=3600", "no_events").at(guest) / "f"
    with opened(path, os.O_RDONLY) as reader, opened(path, os.O_WRONLY | flags) as writer:
        assert os.read(reader, 1000) == b"A" * 200
        guest.sh("printf B%.0s {1..300} 1<>f" if rewritten else "printf B%.0s {1..100} >>f")
        extend(writer)
        os.fsync(writer)
        if rewritten:
            with failing_with(errno.ESTALE):
                os.read(reader, 1000)
        else:
            assert os.read(reader, 1000) == b"B" * 100 + bytes(4)


APPEND_BUSILY = """
import itertools, os, time
with open("log", "ab", buffering=0) as log:
    for number in itertools.count(log.tell() // 8):
        log.write(b"%07d\\n" % number)
        if number % 10 == 0:
            print("appending", flush=True)
        if os.path.exists(os.environ["STOP"]):
            break
        time.sleep(0.005)
"""


@pytest.mark.parametrize("lines", [500, 100_000])
def test_a_log_that_grows_in_every_round_trip_has_an_end(rig, lines):
    r = rig(rtt=0.05)
    r.guest.sh(f"seq -f %07.0f 0 {lines - 1} >log")
    readers = [
        "cat log",
        f"cp log {r.local}/copy; cat {r.local}/copy",
        "dd if=log bs=10000",
        "cp log copy; cat copy",
        python("print(end=open('log').read())"),
        python("file = open('log', 'a+'); file.seek(0); print(end=file.read())"),
    ]
    with background(r.guest, python(APPEND_BUSILY)) as writer:
        writer.wait_for("appending")
        for reader in readers:
            seen = shell(r.work, reader).stdout
            assert len(seen) >= 8 * lines, reader
            assert_same(seen, r.guest.read("log")[: len(seen)])


READ_BUSILY = """
import errno, os
passes = 0
while not os.path.exists(os.environ["STOP"]):
    try:
        with open("log", "rb", buffering=0) as log:
            assert not any(0 in part for part in iter(lambda: log.read(5000), b""))
        passes += 1
    except OSError as error:
        assert error.errno == errno.ESTALE
assert passes
"""


@pytest.mark.also_vm
def test_growth_shows_at_once_to_one_reader_of_several(mount, guest):
    guest.write("f", b"A" * 200)
    work = mount("cache_timeout=0.1,no_events").at(guest)
    with background(work, "exec 3<f; echo open; until_stopped") as other:
        other.wait_for("open")
        with opened(work / "f", os.O_RDONLY) as file:
            assert os.read(file, 1000) == b"A" * 200
            for count in (100, 3797, 9000):
                guest.sh(f"head -c {count} /dev/zero | tr '\\0' B >>f; sleep 0.2")
                assert os.read(file, 10_000) == b"B" * count


@pytest.mark.parametrize(
    "appenders, cuts",
    [(1, 0), (2, 0), (1, 30)],
    ids=["the sandbox appends", "both append", "the link is cut"],
)
def test_readers_of_one_busy_log_never_meet_the_zeros_past_its_end(rig, appenders, cuts):
    r = rig()
    r.guest.write("log", "0000000\n")
    with ExitStack() as stack:
        for side in [r.guest, r.work][:appenders]:
            stack.enter_context(background(side, python(APPEND_BUSILY))).wait_for("appending")
        readers = [stack.enter_context(background(r.work, python(READ_BUSILY))) for _ in range(4)]
        time.sleep(4)
        for _ in range(cuts):
            r.wire.cut()
            size = int(r.guest.sh("stat -c %s log"))
            wait_until(lambda: (r.work / "log").stat().st_size > size, "growth after the cut")
        for reader in readers:
            reader.stop()


READ_THE_END_AND_APPEND = """
import os, sys, threading, time
log, signs = sys.argv[1:]
reader, appender = os.open(log, os.O_RDONLY), os.open(log, os.O_WRONLY | os.O_APPEND)
os.read(reader, 1)
last = os.fstat(reader).st_size - 1
os.mkdir(f"{signs}/ready")
while not os.path.exists(f"{signs}/go"):
    time.sleep(0.05)
def append():
    while os.write(appender, b"x"):
        time.sleep(0.1)
threading.Thread(target=append, daemon=True).start()
os.pread(reader, 1, last)
"""


@pytest.mark.spare_machine
@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL", "unmount --force"])
def test_e2bfs_can_be_ended_while_growth_waits_for_a_page(rig, tmp_path, how):
    r = rig("cache_timeout=3600,no_events")
    r.guest.sh("truncate -s 1000000000 log")
    reader = r.spawn(sys.executable, "-Sc", READ_THE_END_AND_APPEND, r.work / "log", tmp_path)
    wait_until((tmp_path / "ready").exists, "the file to be open")
    r.wire.set(silent=True)
    (tmp_path / "go").touch()
    wait_until(lambda: waits_for_a_page(r.mnt.pid), "an append to wait for the reader's page")

    if how.startswith("SIG"):
        r.mnt.process.send_signal(getattr(signal, how))
    else:
        r.mnt.ctl("unmount", "--force", check=False)  # It fails if an append is lost.
    if how == "SIGKILL":  # The thread that waits keeps the device open.
        run("umount", "--force", "--no-canonicalize", r.mnt.path, check=False)
    r.mnt.process.wait(30)
    assert reader.wait(10) != 0
    r.mnt.unmount(expect=(0, 1, -signal.SIGKILL))


def waits_for_a_page(pid):
    """Whether a thread waits under a notice to the kernel, and not in a fault on e2bfs's code."""
    with suppress(FileNotFoundError, ProcessLookupError):
        stacks = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stack")]
        return any("folio_wait" in stack and "fuse_dev_write" in stack for stack in stacks)


def test_a_busy_log_can_be_read_from_the_first_try(rig):
    r = rig(rtt=0.01)
    r.guest.sh("for d in {0..7}; do mkdir $d; seq -f %07.0f 0 9999 >$d/log; done")
    for directory in range(8):
        with background(r.guest, f"cd {directory}; {python(APPEND_BUSILY)}") as writer:
            writer.wait_for("appending")
            seen = shell(r.work / str(directory), "ls -l >&2; cat log").stdout
        assert len(seen) >= 80_000
        assert_same(seen, r.guest.read(f"{directory}/log")[: len(seen)])


def test_a_patch_just_after_growth_is_a_new_version(mount, guest):
    old = bytes(MIB) + b"a" * 16 * MIB + bytes(MIB)
    guest.write("f", old)
    path = mount("memory=8M").at(guest) / "f"
    with opened(path, os.O_RDONLY) as file:
        seen = os.read(file, 200_000)
        with noticed(path):
            guest.sh("echo >>f")
        seen += os.read(file, 200_000)
        guest.sh("printf b | dd of=f bs=1M seek=16 conv=notrunc")
        with failing_with(errno.ESTALE):
            while more := os.read(file, MIB):
                seen += more
    assert_same(seen, old[: len(seen)])


@pytest.mark.also_writeback
@pytest.mark.parametrize("new_size", [50, 100_000, 300_000])
def test_a_copy_of_a_cached_file_that_was_rewritten_unheard_is_not_cut(mount, guest, new_size):
    old, new = random_bytes(100_000), random_bytes(new_size, 1)
    guest.write("f", old)
    work = mount("cache_timeout=3600,no_events").at(guest)
    assert (work / "f").read_bytes() == old
    guest.write("f", new)
    done = shell(work, "cp f copy && sync copy", check=False)
    if done.returncode != 0:
        assert STALE in done.stderr
        shell(work, "cp f copy && sync copy")
    assert guest.read("copy") in (old, new), describe(guest.read("copy"))


def test_a_copy_that_was_refused_can_be_made_through_the_same_descriptor(mount, guest):
    guest.write("f", b"A" * 5000)
    work = mount("cache_timeout=3600,no_events").at(guest)
    (work / "f").read_bytes()
    with opened(work / "f", os.O_RDONLY) as file, open(work / "copy", "wb") as copy:
        guest.write("f", b"B" * 9000)
        with failing_with(errno.ESTALE):
            os.copy_file_range(file, copy.fileno(), MIB, 0, 0)
        assert os.copy_file_range(file, copy.fileno(), MIB, 0, 0) == 9000
    assert guest.read("copy") == b"B" * 9000


@pytest.mark.also_vm
def test_a_rewrite_that_keeps_size_and_time_reaches_an_open_file(mount, guest):
    old, new = random_bytes(5000), random_bytes(5000, 1)
    guest.write("f", old)
    guest.write("new", new)
    guest.sh("touch -d @5 f new")
    path = mount("cache_timeout=0.05,no_events").at(guest) / "f"
    with opened(path, os.O_RDONLY) as file:
        assert os.pread(file, MIB, 0) == old
        guest.sh("cp -p new f; sleep 0.6")
        assert_same(os.pread(file, MIB, 0), new)


def test_a_follower_of_a_busy_log_goes_on_from_its_start_when_it_is_emptied(rig):
    r = rig(rtt=0.02)
    r.guest.sh("seq -f %07.0f 0 9999 >log")
    with opened(r.work / "log", os.O_RDONLY) as log:
        assert len(os.read(log, MIB)) == 80_000
        r.guest.sh(": >log")
        with background(r.guest, python(APPEND_BUSILY)) as writer:
            writer.wait_for("appending")
            time.sleep(0.3)  # News of the appends comes, and nothing asks about the file.
            wait_until(lambda: 0 < os.fstat(log).st_size < 80_000, "the new size")
            os.lseek(log, 0, os.SEEK_SET)
            assert os.read(log, 8) == b"0000000\n"


@pytest.mark.parametrize("call, value", [("fchmod", 0o600), ("ftruncate", 5000)])
def test_setting_an_attribute_does_not_hide_a_rewrite(mount, guest, call, value):
    guest.write("f", b"A" * 5000)
    path = mount("cache_timeout=0.05").at(guest) / "f"
    with opened(path, os.O_RDWR) as file:
        assert os.pread(file, MIB, 0) == b"A" * 5000
        guest.sh("printf B 1<>f; sleep 0.6")
        getattr(os, call)(file, value)
        assert os.pread(file, 2, 0) == b"BA"


def test_a_descriptor_at_the_old_end_can_copy_from_the_start(work, guest):
    guest.write("f", b"A" * 5000)
    with opened(work / "f", os.O_RDONLY) as file, open(work / "copy", "wb") as copy:
        os.read(file, MIB)
        with noticed(work / "f"):
            guest.sh("truncate -s 100 f")
        assert os.copy_file_range(file, copy.fileno(), MIB, 0, 0) == 100
    assert guest.read("copy") == b"A" * 100
