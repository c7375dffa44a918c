"""Transfers finish on any link, and a change that is retried is applied once."""

import os
import signal
import time

import pytest
from harness import sh, wait_until
from harness.rig import KIB, MIB, assert_same, noise


class BothWays:
    """An upload and a download, side by side."""

    def __init__(self, rig, up, down=None):
        self.rig = rig
        self.up, self.down = noise(up, 1), noise(down or up, 2)
        rig.guest.write("down", self.down)
        self.copies = [
            rig.spawn("cp", rig.source(self.up), rig.work / "up"),
            rig.spawn("cp", rig.work / "down", rig.local / "down"),
        ]

    def wait_for_progress(self):
        self.rig.wait_for_progress("up")
        self.rig.wait_for_progress("down")

    def assert_exact(self):
        self.rig.finish(*self.copies)
        self.rig.assert_holds("up", self.up)
        assert_same((self.rig.local / "down").read_bytes(), self.down)
        self.rig.assert_left_with("up", "down")


@pytest.mark.also_writeback
def test_transfers_are_exact_when_all_connections_are_cut_again_and_again(rig):
    r = rig(rtt=0.02, rate=6e6)
    r.wire.set(cut_every=0.7)
    BothWays(r, 10 * MIB).assert_exact()
    assert r.wire.counters().cuts >= 2
    assert r.mnt.counter("retries") >= 2


@pytest.mark.also_writeback
@pytest.mark.timeout(120)
def test_appends_are_exact_when_all_connections_are_cut_again_and_again(rig):
    r = rig()
    r.wire.set(cut_every=0.7)
    sh('for n in {1..200}; do echo $n >>"$1"; sleep 0.004; done', r.work / "log")
    r.mnt.settle()
    assert r.guest.read("log").decode().split() == [str(n) for n in range(1, 201)]
    assert r.wire.counters().cuts >= 1


def test_a_slow_link_with_short_lived_connections_delivers(rig):
    r = rig(rtt=0.04, rate=300e3, max_age=4)
    BothWays(r, 3 * MIB, 2 * MIB).assert_exact()
    assert r.wire.counters().cuts >= 2


def test_parts_shrink_to_fit_a_time_cap_when_the_link_slows(rig):
    r = rig()
    BothWays(r, 16 * MIB).assert_exact()
    r.wire.set(rate=1e6, request_cap=1)
    content = noise(2 * MIB, 3)
    r.finish(r.spawn("cp", r.source(content), r.work / "up"))
    r.assert_holds("up", content)


@pytest.mark.timeout(90)
def test_copies_finish_after_a_long_outage(rig):
    r = rig(rate=1e6)
    copies = BothWays(r, 8 * MIB)
    copies.wait_for_progress()
    r.wire.down()
    time.sleep(20)
    assert r.mnt.status()["link"]["state"] == "retrying"
    assert r.transfer("up")["retries"] > 0
    r.wire.set(rate=0, refuse=False)
    copies.assert_exact()
    assert r.mnt.status()["link"]["state"] == "up"


def test_copies_leave_connections_that_have_gone_silent(rig):
    r = rig(rate=1e6)
    copies = BothWays(r, 8 * MIB)
    copies.wait_for_progress()
    r.wire.strand()
    r.wire.set(rate=0)
    copies.assert_exact()


@pytest.mark.also_writeback
def test_copies_survive_a_restart_of_the_server(rig, private_server):
    server = private_server()
    r = rig(server=server, rate=1e6)
    copies = BothWays(r, 8 * MIB)
    copies.wait_for_progress()
    server.stop(signal.SIGKILL)
    server.start()
    r.wire.set(rate=0)
    copies.assert_exact()


def test_a_cut_does_not_start_a_transfer_again(rig):
    r = rig("memory=8M", rate=16e6)
    size = 32 * MIB
    copies = BothWays(r, size)
    wait_until(lambda: r.wire.counters().bytes_up > 0.6 * size, "most of the upload")
    r.wire.cut()
    r.wire.set(rate=0)
    copies.assert_exact()
    moved = r.wire.counters()
    assert moved.bytes_up < 1.4 * size and moved.bytes_down < 1.4 * size


@pytest.mark.also_writeback
@pytest.mark.parametrize(
    "status, when", [(429, "before"), (502, "before"), (502, "after"), ("cut", "after")]
)
def test_each_change_is_applied_once_when_every_other_request_fails(rig, status, when):
    r = rig()
    r.guest.sh("echo first >a; echo second >b; echo 0 >log; mkdir empty; touch doomed")
    r.wire.inject(status, when=when, every=2)

    def append():
        with open(r.work / "log", "a") as log:
            log.write("1\n")

    # Each of these would fail, or do harm, if it ran twice.
    for change in (
        lambda: os.mkdir(r.work / "dir"),
        lambda: os.rename(r.work / "a", r.work / "dir/a"),
        lambda: os.rename(r.work / "b", r.work / "a"),
        lambda: os.link(r.work / "a", r.work / "hard"),
        lambda: os.symlink("a", r.work / "soft"),
        lambda: os.unlink(r.work / "doomed"),
        lambda: os.rmdir(r.work / "empty"),
        lambda: (r.work / "new").touch(exist_ok=False),
        lambda: (r.work / "dir/big").write_bytes(noise(700 * KIB)),
        lambda: os.setxattr(r.work / "new", "user.tag", b"once", os.XATTR_CREATE),
        lambda: os.removexattr(r.work / "new", "user.tag"),
        lambda: os.mkfifo(r.work / "dir/fifo"),
        append,
    ):
        change()
        r.mnt.settle()

    assert r.wire.counters().injected >= 10
    assert r.guest.sh("cat dir/a a hard soft log new") == "first\n" + "second\n" * 3 + "0\n1\n"
    r.assert_holds("dir/big", noise(700 * KIB))
    r.assert_left_with("a", "dir", "hard", "log", "new", "soft")


def test_tidying_up_does_not_compete_with_the_retries_of_an_upload(rig):
    """Where only some requests get through, a script after each failure could take every turn."""
    r = rig()
    with open(r.work / "file", "wb", buffering=0) as file:
        r.wire.inject("cut", path="/files")
        file.write(noise(1200 * KIB))
        scripts = r.mnt.counter("scripts")
        wait_until(lambda: r.wire.counters().injected >= 7, "some failed uploads")
        scripts = r.mnt.counter("scripts") - scripts
        r.wire.heal()
    r.mnt.settle()
    assert scripts <= 1  # The stream.
    r.assert_holds("file", noise(1200 * KIB))
    r.assert_left_with("file")


def test_a_request_that_arrives_late_does_not_undo_its_successors(rig):
    r = rig()
    (r.work / "log").write_text("0\n")
    r.mnt.settle()
    # The cut comes while the request is in the server's hands, and the retry chases it.
    r.wire.set(rtt=0.01, request_cap=0.008)
    appends = r.spawn("bash", "-c", 'for n in 1 2 3; do echo $n >>"$0"; done', r.work / "log")
    wait_until(lambda: r.wire.counters().cuts >= 3, "a few cuts")
    r.wire.heal()
    r.finish(appends)
    assert r.guest.read("log") == b"0\n1\n2\n3\n"


def test_retry_after_is_obeyed(rig):
    r = rig()
    r.guest.write("file", "content")
    with open(r.work / "file") as file:
        r.wire.inject(429, retry_after=2, count=1)
        start = time.monotonic()
        os.fchmod(file.fileno(), 0o600)
        r.mnt.settle()
    assert time.monotonic() - start >= 2
    assert r.guest.stat("file", "%a") == "600"


def test_retries_back_off(rig):
    r = rig()
    r.wire.inject(502)
    change = r.spawn("mkdir", r.work / "dir")
    wait_until(lambda: r.wire.counters().injected >= 1, "the first attempt")
    time.sleep(2)
    assert 2 <= r.wire.counters().injected <= 25
    r.wire.heal()
    r.finish(change)
    assert r.guest.listdir() == ["dir"]
