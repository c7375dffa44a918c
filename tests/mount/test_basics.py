"""Reading, writing and listing files. The guest says what is really in the sandbox."""

import errno
import os

import pytest

from harness import sh, wait_until
from harness.trees import MIB, fails_with, opened, permissions, random_bytes

pytestmark = [pytest.mark.also_writeback, pytest.mark.also_busybox, pytest.mark.also_dormice]


def test_the_top_of_the_mount(mnt, guest):
    assert {"files", "home", "commands", "status.json"} <= set(os.listdir(mnt.path))
    assert (mnt.path / "home").resolve() == mnt.at(os.path.dirname(guest.dir))
    assert {"etc", "home", "usr"} <= set(os.listdir(mnt.files))
    assert (mnt.files / "etc/passwd").read_bytes() == guest.read("/etc/passwd")
    with fails_with(errno.EPERM, errno.EACCES, errno.EROFS):
        (mnt.path / "stray").touch()

    options = sh('findmnt -no FSTYPE,OPTIONS "$1" | tr " ," "\\n"', mnt.path).split()
    assert {"fuse.e2bfs", "nosuid", "nodev"} <= set(options)


def test_files_of_every_size_go_in_and_come_out(mount, work, guest, settle):
    sizes = (0, 1, 4095, 4096, 131073, MIB, 9 * MIB + 7)
    for size in sizes:
        (work / str(size)).write_bytes(random_bytes(size, size))
    settle()

    afresh = mount().at(guest)
    for size in sizes:
        assert guest.read(str(size)) == random_bytes(size, size)
        assert (afresh / str(size)).read_bytes() == random_bytes(size, size)
    assert guest.listdir() == sorted(map(str, sizes))


def test_reads_at_any_offset(work, guest):
    content = random_bytes(5 * MIB + 3)
    guest.write("f", content)
    ranges = ((4 * MIB, 10), (0, 1), (MIB - 5, 2 * MIB), (5 * MIB, 9), (1 << 40, 1))
    with opened(work / "f", os.O_RDONLY) as f:
        for offset, length in ranges:
            assert os.pread(f, length, offset) == content[offset:offset + length]


def test_overwriting_keeps_the_mode_and_leaves_no_litter(work, guest, settle):
    guest.sh("echo a long old text >f; chmod 750 f")
    (work / "f").write_text("new")
    settle()
    assert guest.read("f") == b"new"
    assert guest.stat("f", "%a %U") == "750 user"
    assert guest.listdir() == ["f"]


def test_appending_patching_and_truncating(work, guest, settle):
    guest.write("f", "0123456789")

    def check(expected):
        assert (work / "f").read_bytes() == expected
        settle()
        assert guest.read("f") == expected

    with open(work / "f", "ab") as f:
        f.write(b"abc")
    check(b"0123456789abc")
    with opened(work / "f", os.O_WRONLY) as f:
        os.pwrite(f, b"XY", 4)
        os.pwrite(f, b"!", 15)
    check(b"0123XY6789abc\0\0!")
    os.truncate(work / "f", 3)
    check(b"012")
    os.truncate(work / "f", 6)
    check(b"012\0\0\0")
    with open(work / "f", "w"):
        pass
    # Emptying takes effect at the last close, which the kernel reports after close() returns.
    wait_until(lambda: guest.stat("f", "%s") == "0", "the file to be emptied")
    check(b"")


def test_directories_renames_and_removal(work, guest, settle):
    (work / "a/b").mkdir(parents=True)
    (work / "a/b/f").write_text("x")
    (work / "a/b/f").rename(work / "a/g")
    (work / "a").rename(work / "z")
    assert sorted(os.listdir(work / "z")) == ["b", "g"]
    settle()
    assert guest.sh("find . | sort").split() == [".", "./z", "./z/b", "./z/g"]

    (work / "z/g").unlink()
    (work / "z/b").rmdir()
    (work / "z").rmdir()
    assert os.listdir(work) == []
    settle()
    assert guest.listdir() == []


def test_modes_and_times_go_both_ways(work, guest, settle):
    guest.sh("echo hello >theirs; chmod 4751 theirs; touch -d @1234567890 theirs")
    seen = (work / "theirs").stat()
    assert (seen.st_mode, seen.st_size, seen.st_mtime) == (0o104751, 6, 1234567890)
    assert (seen.st_uid, seen.st_gid) == (os.getuid(), os.getgid())

    sh("umask 027; echo >file; mkdir dir; echo >set; chmod 604 set; touch -d @1000 set", cwd=work)
    assert [permissions(work / name) for name in ("file", "dir", "set")] == [0o640, 0o750, 0o604]
    settle()
    assert guest.sh("stat -c %a file dir set; stat -c %Y set").split() == "640 750 604 1000".split()


def test_statfs_describes_the_sandbox_disk(work, guest):
    block_size, blocks = map(int, guest.sh("stat -f -c '%S %b' .").split())
    seen = os.statvfs(work)
    assert seen.f_frsize * seen.f_blocks == pytest.approx(block_size * blocks, abs=MIB)
    assert seen.f_namemax == 255


def test_status_counts_the_traffic(mnt, work, guest, settle):
    # A sandbox's first mount has uploaded e2bfs-guest.
    at_start = mnt.status()["counters"]["bytes_uploaded"]
    guest.write("down", random_bytes(MIB))
    (work / "up").write_bytes(random_bytes(2 * MIB))
    (work / "down").read_bytes()
    settle()

    wait_until(lambda: not mnt.status()["transfers"], "the transfers to end")
    status = mnt.status()
    assert status["errors"] == []
    counters = status["counters"]
    assert 2 * MIB <= counters["bytes_uploaded"] - at_start < 3 * MIB
    assert MIB <= counters["bytes_downloaded"] < 2 * MIB
    assert counters["requests"] > counters["scripts"] > 0
    assert counters["retries"] == 0


def test_a_read_only_mount_changes_nothing(mount, guest):
    guest.write("f", "kept")
    work = mount("ro").at(guest)
    assert (work / "f").read_text() == "kept"
    with fails_with(errno.EROFS):
        (work / "f").write_text("lost")
    with fails_with(errno.EROFS):
        (work / "f").unlink()
    assert guest.read("f") == b"kept"
