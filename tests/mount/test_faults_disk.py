"""A full disk fails the writer, and damages nothing."""

import errno
import os

import pytest
from harness import run, wait_until
from harness.rig import MIB, noise

NO_SPACE = os.strerror(errno.ENOSPC)


def used(guest):
    blocks, free, size = map(int, guest.sh("stat -fc '%b %f %S' .").split())
    return (blocks - free) * size


def fill(guest):
    assert NO_SPACE.encode() in guest.run("cat /dev/zero >filler", check=False).stderr


def test_a_file_needs_little_more_room_than_its_size(rig, small_disk):
    r = rig(server=small_disk(400 * MIB))
    source, before = r.source(noise(300 * MIB)), used(r.guest)
    r.finish(r.spawn("cp", source, r.work / "file"))
    assert r.guest.sh("cksum <file").split() == run("cksum", source).stdout.split()[:2]
    source.unlink()
    wait_until(lambda: used(r.guest) < before + 301 * MIB, "the parts to go", interval=0.2)


@pytest.mark.also_writeback
@pytest.mark.parametrize("script", ['cp "$0" "$1"', 'cat "$0" >"$1"'], ids=["cp", "cat"])
def test_a_file_that_does_not_fit_fails_and_leaves_the_old_one(rig, small_disk, script):
    r = rig(server=small_disk(16 * MIB))
    r.guest.write("file", "old")
    before = used(r.guest)
    copy = r.spawn("bash", "-c", script, r.source(noise(24 * MIB)), r.work / "file")
    assert NO_SPACE in r.complaint(copy)
    r.assert_left_with("file")
    r.assert_holds("file", b"old")
    r.assert_reported(r.guest.path("file"))
    wait_until(lambda: used(r.guest) < before + MIB, "the parts to go", interval=0.2)

    assert (r.work / "file").read_text() == "old"
    r.finish(r.spawn("cp", r.source(b"new"), r.work / "file"))
    r.assert_holds("file", b"new")


def test_a_writer_hears_of_a_full_disk_long_before_its_close(rig, small_disk):
    r = rig("memory=8M", server=small_disk(8 * MIB))
    endless = r.spawn("dd", "if=/dev/urandom", f"of={r.work / 'file'}", "bs=1M", "count=200")
    assert f"error writing '{r.work / 'file'}': {NO_SPACE}" in r.complaint(endless)
    assert r.wire.counters().bytes_up < 100 * MIB


@pytest.mark.also_writeback
@pytest.mark.parametrize("full_at_mount", [False, True])
def test_rm_works_on_a_full_disk(rig, small_disk, full_at_mount):
    server = small_disk(4 * MIB)
    guest = server.guest()
    guest.sh("mkdir tree; for n in 1 2 3; do echo $n >tree/$n; done")
    if full_at_mount:
        fill(guest)
    r = rig(server=server)
    if not full_at_mount:
        fill(guest)

    work = r.mnt.at(guest)
    r.finish(r.spawn("rm", "-r", work / "filler", work / "tree"))
    assert guest.listdir() == []
    r.finish(r.spawn("cp", r.source(noise(MIB)), work / "file"))
    assert guest.read("file") == noise(MIB)


@pytest.mark.also_writeback
@pytest.mark.parametrize("redirection", [">", ">>"])
def test_a_close_error_that_the_shell_ignores_is_logged(rig, small_disk, redirection):
    r = rig(server=small_disk(4 * MIB))
    old = noise(4096)  # A whole page, so that either write needs a new one.
    r.guest.write("precious", old)
    fill(r.guest)
    r.spawn("bash", "-c", f'printf %04099d 0 {redirection}"$0"', r.work / "precious").wait()
    if r.mnt.writeback:
        assert run("sync", r.mnt.path, check=False).returncode != 0
    r.assert_reported(r.guest.path("precious"))
    r.assert_holds("precious", old)
    r.assert_left_with("filler", "precious")


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_507_reply_is_a_full_disk(rig, when):
    r = rig()
    r.guest.write("file", "old")
    r.wire.inject(507, when=when, method="POST", path="/files", skip=1)
    assert NO_SPACE in r.complaint(r.spawn("cp", r.source(noise(6 * MIB)), r.work / "file"))
    r.assert_left_with("file")
    r.assert_holds("file", b"old")
