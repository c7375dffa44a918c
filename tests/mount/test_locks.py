"""Locks and lock files hold against the sandbox and against other mounts."""

import errno
import fcntl
import mmap
import os
import signal
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from harness import wait_until
from harness.sides import background, conversing, python, shell
from harness.trees import fails_with, opened

pytestmark = pytest.mark.also_writeback

LONG_CACHE = "cache_timeout=3600,no_events"
KINDS = ["flock", "lockf"]
LAYOUT = "hhqqi4x"  # Of struct flock.

# KIND MODE FILE [LENGTH START]; a lower-case mode does not wait, and fails with status 3.
LOCK = """
import fcntl, os, sys, time
kind, mode, name, *span = sys.argv[1:]
file = os.open(name, os.O_RDWR)
flags = getattr(fcntl, "LOCK_" + mode.upper()) | fcntl.LOCK_NB * mode.islower()
print("asking")
try:
    getattr(fcntl, kind)(file, flags, *map(int, span))
except BlockingIOError:
    sys.exit(3)
print("locked", os.read(file, 1000))
while not os.path.exists(os.environ.get("STOP", "/")):
    time.sleep(0.05)
"""


def can_lock(side, kind, mode="ex", name="f", *span):
    done = shell(side, python(LOCK, kind, mode, name, *span), check=False)
    assert done.returncode in (0, 3), done.stderr
    return done.returncode == 0


@contextmanager
def holding(side, kind, mode="EX", name="f", *span):
    with background(side, python(LOCK, kind, mode, name, *span)) as holder:
        holder.wait_for("locked")
        yield holder


@pytest.fixture
def sides(mount, guest):
    guest.write("f", "content")
    return {"sandbox": guest, "mount": mount().at(guest), "other": mount().at(guest)}


@pytest.mark.also_dormice
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("holder", ["sandbox", "mount"])
def test_a_lock_holds_on_every_side(sides, holder, kind):
    def who_can(mode):
        return [name for name, side in sides.items() if can_lock(side, kind, mode)]

    with holding(sides[holder], kind, "SH"):
        assert who_can("ex") == []
        assert who_can("sh") == list(sides)
    wait_until(lambda: who_can("ex") == list(sides), "the lock to go with its process")
    with holding(sides[holder], kind, "EX"):
        assert who_can("sh") == []


@pytest.mark.parametrize("holder, asker", [("sandbox", "mount"), ("mount", "sandbox")])
def test_a_range_is_locked_and_no_more(sides, holder, asker):
    with holding(sides[holder], "lockf", "EX", "f", 10, 100):
        free = [can_lock(sides[asker], "lockf", "ex", "f", 10, at) for at in (90, 91, 109, 110)]
        assert free == [True, False, False, True]
        assert can_lock(sides[asker], "flock")


def flock_struct(kind, start=0, length=0):
    return struct.pack(LAYOUT, kind, os.SEEK_SET, start, length, 0)


def test_getlk_tells_of_the_sandboxes_lock(work, guest):
    guest.write("f", "content")
    with holding(guest, "lockf", "SH", "f", 10, 100), opened(work / "f", os.O_RDWR) as file:
        answer = fcntl.fcntl(file, fcntl.F_GETLK, flock_struct(fcntl.F_WRLCK))
    assert struct.unpack(LAYOUT, answer)[:4] == (fcntl.F_RDLCK, os.SEEK_SET, 100, 10)


def test_locks_change_and_end_as_posix_says(work, guest):
    guest.write("f", "content")
    with opened(work / "f", os.O_RDWR) as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 30, 0)
        fcntl.lockf(file, fcntl.LOCK_UN, 10, 10)
        fcntl.lockf(file, fcntl.LOCK_SH, 10, 20)
        assert [can_lock(guest, "lockf", "sh", "f", 10, at) for at in (0, 10, 20)] == [0, 1, 1]
        fcntl.flock(file, fcntl.LOCK_EX)

        os.close(os.open(work / "f", os.O_RDONLY))
        wait_until(lambda: can_lock(guest, "lockf"), "any close to end a process's ranges")
        os.close(os.dup(file))
        assert not can_lock(guest, "flock")
    wait_until(lambda: can_lock(guest, "flock"), "the last close to end flock")


@pytest.fixture(params=["a file", "a job's input"])
def lockable(request, mount, guest):
    """One of the sandbox's files, and one whose locks are the mount's own."""
    mnt = mount()
    path = mnt.at(guest) / "f"
    if request.param != "a file":
        path = mnt.path / "commands" / os.path.basename(guest.dir) / "env"
        path.parent.mkdir()
    path.write_text("A=1\n")
    return path


def test_locks_are_judged_within_the_mount_as_on_a_disk(lockable):
    with opened(lockable, os.O_RDWR) as first, opened(lockable, os.O_RDWR) as second:
        fcntl.flock(first, fcntl.LOCK_SH)
        fcntl.flock(second, fcntl.LOCK_SH)
        with fails_with(errno.EWOULDBLOCK):
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB)

        fcntl.lockf(first, fcntl.LOCK_EX, 10, 100)
        fcntl.lockf(second, fcntl.LOCK_EX | fcntl.LOCK_NB, 10, 105)
        answer = fcntl.fcntl(second, fcntl.F_OFD_GETLK, flock_struct(fcntl.F_RDLCK))
        assert struct.unpack(LAYOUT, answer)[:4] == (fcntl.F_WRLCK, os.SEEK_SET, 100, 15)

        fcntl.fcntl(first, fcntl.F_OFD_SETLK, flock_struct(fcntl.F_WRLCK, 0, 1))
        os.close(os.dup(first))
        assert not can_lock(lockable.parent, "lockf", "sh", lockable.name, 1, 0)
        assert can_lock(lockable.parent, "lockf", "ex", lockable.name, 0, 1)


def test_a_lock_is_free_as_soon_as_its_file_is_closed(lockable):
    with opened(lockable, os.O_RDWR) as other:
        for _ in range(20):
            with opened(lockable, os.O_RDWR) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, flock_struct(fcntl.F_WRLCK))
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.lockf(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(other, fcntl.LOCK_UN)
            fcntl.lockf(other, fcntl.LOCK_UN)


# Locks one byte, and when the other is locked too, waits for that.
CROSS = """
import fcntl, os, sys
file, ours = os.open(sys.argv[1], os.O_RDWR), int(sys.argv[2])
fcntl.lockf(file, fcntl.LOCK_EX, 1, ours)
print("locked", flush=True)
sys.stdin.read()
try:
    fcntl.lockf(file, fcntl.LOCK_EX, 1, 1 - ours)
except OSError as error:
    sys.exit(error.errno)
"""


def test_a_deadlock_within_the_mount_is_refused(lockable):
    with (
        conversing(sys.executable, "-c", CROSS, lockable, "0") as first,
        conversing(sys.executable, "-c", CROSS, lockable, "1") as second,
    ):
        for process in first, second:
            process.stdout.readline()
        with opened(lockable, os.O_RDONLY) as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, flock_struct(fcntl.F_RDLCK, 1, 1))
        for process in first, second:
            process.stdin.close()
        assert {first.wait(30), second.wait(30)} == {0, errno.EDEADLK}
    assert struct.unpack(LAYOUT, answer)[4] == second.pid


@pytest.mark.parametrize("kind", KINDS)
def test_a_mapping_is_fresh_after_a_lock_and_delivered_by_the_unlock(rig, kind):
    r = rig(LONG_CACHE)
    r.guest.write("f", "one")
    with opened(r.work / "f", os.O_RDWR) as file, mmap.mmap(file, 3) as mapping:
        assert mapping[:] == b"one"
        r.guest.sh("touch -r f time; printf two 1<>f; touch -r time f")
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        assert mapping[:] == b"two"
        mapping[:] = b"six"
        getattr(fcntl, kind)(file, fcntl.LOCK_UN)
        assert r.guest.read("f") == b"six"


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_RDWR], ids=["to read", "to write"])
@pytest.mark.parametrize("change", ["rm f.lock", "mv f.lock old; touch f.lock"])
def test_a_lock_is_on_the_lock_file_that_has_the_name_now(rig, flags, change):
    r = rig(LONG_CACHE)
    for _ in range(2):
        with opened(r.work / "f.lock", flags | os.O_CREAT) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            assert not can_lock(r.guest, "flock", "ex", "f.lock")
        shell(r.work, "ls -l $PWD/f.lock")
        r.guest.sh(f"{change}; sleep 0.1")


@pytest.mark.parametrize("arrived", [False, True], ids=["unsent", "sent"])
def test_a_file_that_has_no_name_can_be_locked(work, arrived):
    with opened(work / "f", os.O_RDWR | os.O_CREAT) as file:
        os.write(file, b"text")
        if arrived:
            os.fsync(file)
        os.unlink(work / "f")
        fcntl.lockf(file, fcntl.LOCK_EX)
        fcntl.flock(file, fcntl.LOCK_EX)
        os.write(file, b" more")
        fcntl.flock(file, fcntl.LOCK_UN)
        assert os.pread(file, 100, 0) == b"text more"


def test_one_of_two_gets_the_lock_on_a_file_that_the_sandbox_never_had(rig):
    def wins(file):
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    r = rig(LONG_CACHE)
    r.guest.write("other", "")
    with (
        opened(r.work / "f", os.O_RDWR | os.O_CREAT) as one,
        opened(r.work / "f", os.O_RDWR) as two,
        ThreadPoolExecutor() as threads,
    ):
        os.unlink(r.work / "f")
        # Both wait behind an unlock that is on its way.
        with opened(r.work / "other", os.O_RDONLY) as other:
            fcntl.flock(other, fcntl.LOCK_SH)
            r.wire.down()
        time.sleep(0.2)
        attempts = threads.map(wins, [one, two])
        time.sleep(0.3)
        r.wire.heal()
        assert sorted(attempts) == [False, True]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("holder, asker", [("sandbox", "mount"), ("mount", "sandbox")])
def test_a_lock_belongs_to_the_file_and_not_the_name(sides, guest, holder, asker, kind):
    with holding(sides[holder], kind):
        guest.sh("mv f moved; touch f; ln moved hard")
        wait_until(lambda: (sides["mount"] / "hard").exists(), "the new names")
        wait_until(lambda: (sides["mount"] / "f").stat().st_size == 0, "the new file")
        free = [name for name in ("f", "moved", "hard") if can_lock(sides[asker], kind, "ex", name)]
    assert free == ["f"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("existed", [False, True], ids=["new", "emptied"])
def test_a_lock_on_a_file_that_is_being_written_holds(work, guest, kind, existed):
    if existed:
        guest.write("f", "old")
    with open(work / "f", "wb", buffering=0) as file:
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        assert guest.exists("f") and not can_lock(guest, kind)
        file.write(b"our pid")
        os.fsync(file.fileno())
        assert not can_lock(guest, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_waiter_gets_the_lock_when_it_is_free_and_holds_up_nobody(work, guest, kind):
    guest.write("f", "first")
    with holding(guest, kind) as holder, background(work, python(LOCK, kind, "EX", "f")) as waiter:
        try:
            waiter.wait_for("asking")
            (work / "other").write_text("meanwhile")
            assert (work / "f").read_text() == "first"
            guest.sh("sleep 0.3; printf 'the second' >f")
            assert "locked" not in waiter.output
        finally:
            holder.stop()
        waiter.wait_for("locked b'the second'")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", ["unlock", "close"])
def test_unlocking_delivers_first(rig, kind, how):
    r = rig(rtt=0.04)
    r.guest.sh("printf old >f; : >log")
    wait = python(LOCK + "print(open('log').read())", kind, "EX", "f")
    with open(r.work / "f", "r+b", buffering=0) as file, open(r.work / "log", "ab", 0) as log:
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        with background(r.guest, f"STOP=/ {wait}") as waiter:
            waiter.wait_for("asking")
            file.write(b"new")
            log.write(b"logged")
            if how == "unlock":
                getattr(fcntl, kind)(file, fcntl.LOCK_UN)
            else:
                file.close()
            assert waiter.wait().splitlines()[1:] == ["locked b'new'", "logged"]


@pytest.mark.also_dormice
@pytest.mark.parametrize("kind", [*KINDS, "lock file"])
def test_what_is_read_after_taking_a_lock_is_fresh(rig, kind):
    r = rig(LONG_CACHE, rtt=0.1)
    r.guest.sh("echo 1 >f; mkdir d; echo 1 >d/same-size; echo 1 >d/replaced; touch d/removed")
    with opened(r.work / "f", os.O_RDWR) as file:
        assert os.pread(file, 100, 0) == b"1\n"
        shell(r.work, "cat d/*; ! test -e d/added")
        r.guest.sh("echo 22 >f; cd d; echo 2 >same-size; echo 2 >added; echo 2 >new")
        r.guest.sh("cd d; mv new replaced; rm removed")
        if kind == "lock file":
            os.close(os.open(r.work / "f.lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL))
        else:
            getattr(fcntl, kind)(file, fcntl.LOCK_SH)
        assert os.pread(file, 100, 0) == b"22\n"
        found = {path.name: path.read_text() for path in (r.work / "d").iterdir()}
    assert found == dict.fromkeys(["added", "replaced", "same-size"], "2\n")


LOCK_FILES = [("index.lock", []), ("any name", ["exclusive"])]


@pytest.mark.also_dormice
@pytest.mark.parametrize("name, options", LOCK_FILES)
def test_a_lock_file_is_in_the_sandbox_when_open_returns(rig, name, options):
    r = rig(*options, rtt=0.1)
    with opened(r.work / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
        assert r.guest.exists(name)
        os.write(file, b"ours")
    os.rename(r.work / name, r.work / "result")
    r.mnt.settle()
    assert r.guest.listdir() == ["result"] and r.guest.read("result") == b"ours"


@pytest.mark.parametrize("name, options", LOCK_FILES)
def test_a_lock_file_is_decided_by_the_sandbox_and_not_the_cache(rig, name, options):
    r = rig(LONG_CACHE, *options, rtt=0.1)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    assert os.listdir(r.work) == []
    r.guest.write(name, "theirs")
    with fails_with(errno.EEXIST):
        file = os.open(r.work / name, flags)
        with suppress(OSError):
            os.close(file)
    assert r.guest.read(name) == b"theirs"

    r.guest.sh("rm -- *")
    wait_until(lambda: not (r.work / name).exists(), "the lock to be free")
    os.close(os.open(r.work / name, flags))


@pytest.mark.parametrize("how", ["mkdir", "symlink", "link"])
def test_other_ways_of_making_a_lock_are_decided_at_once(rig, how):
    r = rig(LONG_CACHE, rtt=0.1)
    r.guest.write("mine", "")
    os.listdir(r.work)

    def take(name):
        source = {"mkdir": [], "symlink": ["pid"], "link": [r.work / "mine"]}[how]
        getattr(os, how)(*source, r.work / name)

    r.guest.sh("mkdir theirs.lock")
    with fails_with(errno.EEXIST):
        take("theirs.lock")
    take("ours.lock")
    assert r.guest.exists("ours.lock")


@pytest.mark.parametrize("kind", KINDS)
def test_local_locks_stay_within_the_mount_and_cost_nothing(rig, kind):
    r = rig("local_locks", LONG_CACHE)
    r.guest.write("f", "content")
    with opened(r.work / "f", os.O_RDWR) as file:
        with r.wire.measure() as moved:
            for _ in range(50):
                getattr(fcntl, kind)(file, fcntl.LOCK_UN)
                getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        assert moved.requests < 10
        assert can_lock(r.guest, kind) and not can_lock(r.work, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_lock_outlasts_cut_connections(rig, kind):
    r = rig()
    r.guest.write("f", "old")
    with opened(r.work / "f", os.O_RDWR) as file:
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        for _ in range(3):
            r.wire.down()
            assert not can_lock(r.guest, kind)
            r.wire.heal()
        os.write(file, b"new")
        os.fsync(file)
        assert not can_lock(r.guest, kind)
    assert r.guest.read("f") == b"new"


@pytest.mark.timeout(150)
def test_a_dead_mounts_locks_go(mount, guest):
    guest.write("f", "content")
    mnt = mount()
    file = os.open(mnt.at(guest) / "f", os.O_RDWR)
    try:
        for kind in KINDS:
            getattr(fcntl, kind)(file, fcntl.LOCK_EX)
            assert not can_lock(guest, kind)
        mnt.kill()
        wait_until(
            lambda: all(can_lock(guest, kind) for kind in KINDS), "the locks to go", 120, 0.5
        )
    finally:
        with suppress(OSError):
            os.close(file)


@pytest.mark.parametrize("kind", KINDS)
def test_a_holder_whose_lock_was_lost_cannot_write(private_server, link, mount, kind):
    server = private_server()
    guest, wire = server.guest(), link(server)
    guest.write("f", "old")
    mnt = mount(server=server, url=wire.url)
    with pytest.raises(OSError), opened(mnt.at(guest) / "f", os.O_RDWR) as file:
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        wire.down()
        server.restart()
        with holding(guest, kind):
            guest.write("f", "theirs")
        wire.heal()
        os.pwrite(file, b"ours", 0)
        os.fsync(file)
    subprocess.run(["sync", mnt.path], capture_output=True)
    assert guest.read("f") == b"theirs"
    assert can_lock(mnt.at(guest), kind)


WAIT_FOR_LOCK = """
import fcntl, signal, sys
signal.signal(signal.SIGALRM, lambda *_: sys.exit(4))
file = open("f", "r+")
sys.stdin.read()
print(flush=True)
getattr(fcntl, sys.argv[1])(file, fcntl.LOCK_EX)
"""


@pytest.mark.spare_machine
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("number, code", [(signal.SIGALRM, 4), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_blocked_lock_can_be_interrupted_for_good(work, guest, kind, number, code):
    guest.write("f", "content")
    with conversing(sys.executable, "-c", WAIT_FOR_LOCK, kind, cwd=work) as user:
        with holding(guest, kind):
            user.stdin.close()
            user.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                user.wait(0.5)
            user.send_signal(number)
            assert user.wait(10) == code
    guest.sh("sleep 0.3")
    wait_until(lambda: can_lock(guest, kind), "the lock to be free", timeout=5)
