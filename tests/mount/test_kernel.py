"""The edges of the mount as the kernel sees it: listings, the root, and the mount point."""

import errno
import os

from harness import E2BFS, is_mounted, run
from harness.mounts import require_fuse
from harness.rig import failing_with


def test_a_listing_is_steady_while_its_directory_changes(work, guest):
    guest.sh("touch file-with-a-long-name-{1..1500}")
    seen = []
    for entry in os.scandir(work):
        if not seen:
            guest.sh("rm file-with-a-long-name-*[05]; touch added-{1..100}")
        seen.append(entry.name)
    assert sorted(seen) == sorted(f"file-with-a-long-name-{n}" for n in range(1, 1501))


def test_the_root_takes_no_changes_and_hides_what_acts_when_opened(mnt, work):
    assert {"sync", "batch"}.isdisjoint(os.listdir(mnt.path))
    assert (mnt.path / "sync").read_text() == ""
    with failing_with(errno.EPERM):
        (mnt.path / "stray").touch()
    with failing_with(errno.EACCES):
        (mnt.path / "status.json").write_text("{}")
    with failing_with(errno.ENAMETOOLONG):
        (work / ("n" * 256)).touch()
    (work / "f").touch()
    with failing_with(errno.EXDEV):
        (work / "f").rename(mnt.path / "commands/f")


def test_a_repeated_failure_is_logged_once(mnt):
    for _ in range(20):
        with failing_with(errno.EOPNOTSUPP):
            (mnt.path / "state").write_text("pause\n")
    assert len(mnt.status()["errors"]) == 1


def test_a_local_sandbox_and_its_mount_point_may_not_nest(tmp_path, environment):
    require_fuse()
    (tmp_path / "inner").mkdir()
    for home, point in ((tmp_path, tmp_path / "inner"), (tmp_path / "inner", tmp_path)):
        done = run(E2BFS, f"local:{home}", point, env=environment, check=False)
        assert done.returncode == 1 and "separate directories" in done.stderr
        assert not is_mounted(point)
