"""Links work as they do in the sandbox, and none leads out of files/."""

import errno
import os
from contextlib import suppress

import pytest

from harness import quote
from harness.trees import fails_with, opened

pytestmark = pytest.mark.also_busybox

SECRET = "only on this machine"


@pytest.fixture
def canary(tmp_path):
    """A local file that nothing may read or change through the mount."""
    path = tmp_path / "canary"
    path.write_text(SECRET)
    yield path
    assert path.read_text() == SECRET


def assert_confined(mnt, path):
    assert (mnt.files / os.path.realpath(path)).is_relative_to(mnt.files), path
    with suppress(OSError):
        assert path.read_text() != SECRET
    with suppress(OSError), opened(path, os.O_WRONLY) as f:
        os.write(f, b"overwritten")


@pytest.mark.also_dormice
def test_ordinary_links_work(mnt, work, guest):
    guest.sh(
        "mkdir bin lib; echo library >lib/x; ln -s ../lib/x bin/relative; ln -s $PWD/lib absolute;"
        " ln -s bin/relative chain; ln -s lib/../lib/x winding; ln -s loop loop; ln -s /bin/sh sh"
    )
    for name in ("bin/relative", "absolute/x", "chain", "winding"):
        assert (work / name).read_text() == "library\n", name
    assert os.readlink(work / "bin/relative") == "../lib/x"
    assert os.readlink(work / "absolute") == str(work / "lib")
    assert (work / "sh").resolve() == mnt.at(guest.sh("readlink -f /bin/sh").strip())
    with fails_with(errno.ELOOP):
        (work / "loop").read_text()


@pytest.mark.also_writeback
def test_links_made_on_the_mount_work_in_the_sandbox(work, guest, settle):
    (work / "target").write_text("old")
    (work / "relative").symlink_to("target")
    (work / "through-the-mount").symlink_to(work / "target")
    (work / "absolute").symlink_to("/etc/passwd")
    (work / "relative").write_text("new")
    settle()
    targets = guest.sh("for n in relative through-the-mount absolute; do readlink $n; done")
    assert targets.split() == ["target", guest.path("target"), "/etc/passwd"]
    assert guest.read("target") == b"new"
    assert (work / "absolute").read_bytes() == guest.read("/etc/passwd")


def test_no_target_reaches_the_canary(mnt, work, guest, canary):
    depth = guest.dir.count("/")
    targets = [
        str(canary),
        f"/{canary}",
        f"/../../../../../../../../..{canary}",
        os.path.relpath(canary, work),
        "./" + os.path.relpath(canary, work),
        "sub/../" + os.path.relpath(canary, work),
        "..//" * 40 + str(canary),
        "root/" + os.path.relpath(canary, mnt.files),
        "top/" + os.path.relpath(canary, mnt.files),
        f"{mnt.files}/{os.path.relpath(canary, mnt.files)}",
        f"/proc/self/root{canary}",
        "../" * (depth + 1) + "status.json",
    ]
    guest.sh(f"mkdir sub; ln -s / root; ln -s {'../' * depth} top")
    for number, target in enumerate(targets):
        guest.sh(f"ln -s {quote(target)} {number}; ln -s {number} chain-{number}")
    for number in range(len(targets)):
        assert_confined(mnt, work / str(number))
        assert_confined(mnt, work / f"chain-{number}")


@pytest.mark.parametrize("mover", ["mount", "sandbox"])
def test_a_link_that_moves_up_does_not_start_to_climb_out(mount, guest, canary, mover):
    mnt = mount("cache_timeout=3600" if mover == "mount" else "cache_timeout=0")
    work = mnt.at(guest)
    target = os.path.relpath(canary, work / "moved")
    deep = "/".join("d" * target.count(".."))
    guest.sh(f"mkdir -p {deep}/dir; ln -s {quote(target)} {deep}/dir/link")
    assert os.readlink(work / deep / "dir/link") == target

    with opened(work / deep / "dir", os.O_RDONLY) as held:
        if mover == "mount":
            (work / deep / "dir").rename(work / "moved")
        else:
            guest.sh(f"mv {deep}/dir moved")
        assert_confined(mnt, work / "moved/link")
        with suppress(OSError), open(f"/proc/self/fd/{held}/link") as f:
            assert f.read() != SECRET


def test_a_hard_link_to_a_link_is_judged_at_its_own_depth(mnt, work, guest, canary):
    target = os.path.relpath(canary, work)
    deep = "/".join("d" * target.count(".."))
    guest.sh(f"mkdir -p {deep}; ln -s {quote(target)} {deep}/link; ln {deep}/link theirs")
    assert os.readlink(work / deep / "link") == target
    os.link(work / deep / "link", work / "ours", follow_symlinks=False)
    for name in ("theirs", "ours", f"{deep}/link", "ours"):
        assert_confined(mnt, work / name)


def test_raw_symlinks_shows_targets_as_they_are(mount, guest):
    guest.sh("ln -s /etc/../nowhere link")
    assert os.readlink(mount("raw_symlinks").at(guest) / "link") == "/etc/../nowhere"
