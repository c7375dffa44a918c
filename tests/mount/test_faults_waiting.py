"""Nothing hangs: the outage policy, signals, and cancelling."""

import errno
import os
import signal
import sys
import time

import pytest
from harness import wait_until
from harness.rig import MIB, assert_same, failing_with, noise

UNREACHABLE = os.strerror(errno.EHOSTUNREACH)
CANCELLED = os.strerror(errno.ECANCELED)

# Python itself would hide an EINTR by calling again.
COPY_UNDER_A_TIMER = """
import ctypes, os, signal, sys
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *arguments):
    result = getattr(libc, name)(*arguments)
    if result < 0:
        sys.exit(f"{name}: {os.strerror(ctypes.get_errno())}")
    return result
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
source = call("open", os.fsencode(sys.argv[1]), os.O_RDONLY)
target = call("open", os.fsencode(sys.argv[2]), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
block = ctypes.create_string_buffer(1 << 17)
while size := call("read", source, block, len(block)):
    assert call("write", target, block, size) == size
call("close", target)
signal.setitimer(signal.ITIMER_REAL, 0)
"""


def link_state(r):
    return r.mnt.status()["link"]["state"]


def wait_until_blocked(process, program):
    """Until it has slept in one and the same system call for a while."""

    def where():
        with open(f"/proc/{process.pid}/status") as status:
            return [line for line in status if line.startswith(("Name", "State", "voluntary"))]

    def blocked():
        assert process.poll() is None, f"{program} has ended: {process.stderr.read()}"
        before = where()
        time.sleep(0.2)
        return before == where() and program in before[0] and "running" not in before[1]

    wait_until(blocked, f"{program} to block")


@pytest.mark.parametrize("fault", ["refuse", "silent"])
def test_calls_fail_after_the_outage_limit_and_work_again_later(rig, fault):
    r = rig("outage=2")
    r.guest.sh("mkdir a b c; touch c/file")
    r.wire.set(**{fault: True})
    r.wire.cut()

    start = time.monotonic()
    with failing_with(errno.EHOSTUNREACH):
        os.listdir(r.work / "a")
    first = time.monotonic() - start
    assert first >= 1.9
    assert link_state(r) == "down"

    start = time.monotonic()
    for _ in range(5):
        with failing_with(errno.EHOSTUNREACH):
            os.listdir(r.work / "b")
    assert time.monotonic() - start < first
    assert r.mnt.status()["errors"] and r.mnt.log()

    r.wire.heal()
    wait_until(lambda: os.path.exists(r.work / "c/file"), "the link to be back", interval=0.1)
    assert link_state(r) == "up"


@pytest.mark.also_writeback
def test_a_copy_that_meets_the_outage_limit_leaves_the_old_content(rig):
    r = rig("outage=1", "memory=8M", rate=2e6)
    r.guest.write("file", "old")
    copy = r.spawn("cp", r.source(noise(16 * MIB)), r.work / "file")
    r.wait_for_progress("file")
    r.wire.down()
    assert UNREACHABLE in r.complaint(copy)
    r.assert_reported(r.guest.path("file"))

    r.wire.heal()
    wait_until(lambda: os.path.exists(r.work / "file") and link_state(r) == "up", "the link")
    r.assert_left_with("file")
    r.assert_holds("file", b"old")
    assert (r.work / "file").read_text() == "old"


def test_the_outage_limit_is_no_deadline_for_a_transfer_that_moves(rig):
    r = rig("outage=2", rate=500e3)
    content = noise(2 * MIB)
    r.guest.write("down", content)
    r.finish(
        r.spawn("cp", r.source(content), r.work / "up"),
        r.spawn("cmp", r.work / "down", r.local / "source"),
    )
    r.assert_holds("up", content)


def test_status_answers_while_many_calls_wait_for_ever(rig):
    r = rig("outage=forever", "cache_timeout=60")
    r.guest.sh("for n in {1..40}; do head -c 2000000 /dev/zero >$n; done")
    assert len(os.listdir(r.work)) == 40
    r.wire.down()
    readers = [r.spawn("head", "-c1", r.work / str(n)) for n in range(1, 41)]
    wait_until_blocked(readers[-1], "head")
    wait_until(lambda: link_state(r) == "retrying", "status.json to tell")
    assert "files" in os.listdir(r.mnt.path)
    r.wire.heal()
    r.finish(*readers)


@pytest.mark.also_writeback
@pytest.mark.parametrize("program", ["cp", "cat", "ls"])
def test_ctrl_c_ends_a_program_that_waits_for_a_silent_link(rig, program):
    r = rig("memory=8M", "cache_timeout=60")
    r.guest.sh("truncate -s 64M big")
    (r.work / "big").stat()
    arguments = {
        "cp": [r.source(noise(16 * MIB)), r.work / "copy"],
        "cat": [r.work / "big"],
        "ls": [r.mnt.at("/usr/share/doc")],
    }
    assert not (r.work / "copy").exists()
    r.wire.set(silent=True)
    process = r.spawn(program, *arguments[program])
    wait_until_blocked(process, program)
    process.send_signal(signal.SIGINT)
    assert process.wait(5) == -signal.SIGINT

    r.wire.heal()
    (r.work / "after").write_text("works")
    r.mnt.settle()
    r.assert_holds("after", b"works")


def test_ctrl_c_ends_a_copy_that_waits_in_close(rig):
    r = rig("cache_timeout=60", writeback=False)
    r.guest.write("file", "old")
    (r.work / "file").stat()
    r.wire.set(silent=True)
    copy = r.spawn("cp", r.source(b"new"), r.work / "file")
    wait_until_blocked(copy, "cp")
    copy.send_signal(signal.SIGINT)
    assert copy.wait(5) == -signal.SIGINT
    r.wire.heal()
    r.mnt.unmount()
    assert r.guest.read("file") in (b"old", b"new")


@pytest.mark.also_writeback
def test_a_signal_that_is_handled_fails_no_call(rig):
    r = rig("memory=8M", rtt=0.03, rate=20e6)
    content = noise(12 * MIB)
    r.guest.write("down", content)
    r.finish(
        r.spawn(sys.executable, "-c", COPY_UNDER_A_TIMER, r.source(content), r.work / "up"),
        r.spawn(sys.executable, "-c", COPY_UNDER_A_TIMER, r.work / "down", r.local / "down"),
    )
    r.assert_holds("up", content)
    assert_same((r.local / "down").read_bytes(), content)


def cancel(r, name):
    (r.mnt.path / "cancel").write_text(f"files{r.guest.path(name)}\n")


@pytest.mark.also_writeback
@pytest.mark.parametrize("silent", [False, True])
def test_cancelling_an_upload_leaves_the_old_content(rig, silent):
    r = rig("memory=8M", rate=1e6)
    r.guest.write("file", "old")
    copy = r.spawn("cp", r.source(noise(16 * MIB)), r.work / "file")
    r.wait_for_progress("file")
    r.wire.set(silent=silent)
    cancel(r, "file")
    assert copy.wait(10) != 0
    r.wire.set(silent=False, rate=0)
    assert CANCELLED in r.complaint(copy)
    r.finish(r.spawn("touch", r.work))  # Whatever was on its way lands before this.
    r.assert_left_with("file")
    r.assert_holds("file", b"old")
    assert r.transfer("file") is None


def test_cancelling_a_download_spares_other_transfers_and_later_readers(rig):
    r = rig(rate=1e6)
    content = noise(8 * MIB)
    for name in ("doomed", "spared"):
        r.guest.write(name, content)
    doomed = r.spawn("cat", r.work / "doomed")
    spared = r.spawn("cmp", r.work / "spared", r.source(content))
    r.wait_for_progress("doomed")
    cancel(r, "doomed")
    assert CANCELLED in r.complaint(doomed)
    r.wire.set(rate=0)
    r.finish(spared)
    assert_same((r.work / "doomed").read_bytes(), content)


def test_cancelling_what_is_not_moving_is_refused(rig):
    with pytest.raises(OSError):
        cancel(rig(), "nothing")
