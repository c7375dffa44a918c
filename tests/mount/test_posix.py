"""The corners of POSIX that everyday programs lean on."""

import ctypes
import errno
import fcntl
import mmap
import os
import socket
import stat
import sys

import pytest

from harness import run, sh, wait_until
from harness.trees import MIB, fails_with, opened, permissions, random_bytes

pytestmark = [pytest.mark.also_writeback, pytest.mark.also_busybox]

AT_FDCWD = -100
RENAME_NOREPLACE = 1


def rename_noreplace(source, target):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(AT_FDCWD, bytes(source), AT_FDCWD, bytes(target), RENAME_NOREPLACE) != 0:
        raise OSError(ctypes.get_errno(), "renameat2")


@pytest.fixture
def stale(mount, guest):
    """The guest's directory on a mount that trusts its cache, so that the sandbox must refuse."""
    return mount("cache_timeout=3600", "no_events", writeback=False).at(guest)


def test_hard_links_share_their_content(work, guest, settle):
    (work / "a").write_text("one")
    os.link(work / "a", work / "b")
    assert (work / "b").stat().st_nlink == 2
    assert (work / "a").samefile(work / "b")

    (work / "b").write_text("replaced")
    settle()
    assert guest.read("a") == b"replaced"
    assert guest.stat("a", "%i %h") == guest.stat("b", "%i %h")
    wait_until(lambda: (work / "a").read_text() == "replaced", "the other name to follow")

    (work / "a").unlink()
    assert (work / "b").read_text() == "replaced"
    wait_until(lambda: (work / "b").stat().st_nlink == 1, "the link count to fall")


def test_rename_replaces_files_and_empty_directories(work, guest, settle):
    guest.sh("echo new >a; echo old >b; mkdir from empty full; touch from/x full/y")
    (work / "a").rename(work / "b")
    (work / "from").rename(work / "empty")
    with fails_with(errno.ENOTEMPTY, errno.EEXIST):
        (work / "empty").rename(work / "full")
    with fails_with(errno.EISDIR):
        (work / "b").rename(work / "full")
    with fails_with(errno.EEXIST):
        rename_noreplace(work / "b", work / "full/y")
    rename_noreplace(work / "b", work / "c")
    settle()
    assert guest.read("c") == b"new\n"
    assert guest.sh("find . -type f | sort").split() == ["./c", "./empty/x", "./full/y"]


def test_what_appeared_behind_the_cache_is_never_destroyed(stale, guest):
    guest.sh("mkdir dir; echo ours >source")
    assert sorted(os.listdir(stale)) == ["dir", "source"] and os.listdir(stale / "dir") == []
    guest.sh("for name in dir/inner renamed exclusive linked; do echo theirs >$name; done")

    with fails_with(errno.ENOTEMPTY):
        (stale / "dir").rmdir()
    with fails_with(errno.EEXIST):
        rename_noreplace(stale / "source", stale / "renamed")
    with fails_with(errno.EEXIST):
        os.link(stale / "source", stale / "linked")
    with fails_with(errno.EEXIST), open(stale / "exclusive", "x") as f:
        f.write("ours")
    assert guest.sh("cat dir/inner renamed exclusive linked source") == "theirs\n" * 4 + "ours\n"


def test_failures_have_the_errno_that_the_sandbox_gave(stale, guest):
    guest.sh("mkdir locked gone flat; touch locked/f vanished")
    for directory in ("locked", "gone", "flat", "."):
        os.listdir(stale / directory)
    guest.sh("chmod 555 locked; rmdir gone flat; touch flat; rm vanished; mkdir taken")

    with fails_with(errno.EACCES):
        (stale / "locked/f").unlink()
    with fails_with(errno.EACCES):
        (stale / "locked/new").write_text("x")
    with fails_with(errno.ENOENT):
        (stale / "gone/new").write_text("x")
    with fails_with(errno.ENOTDIR):
        (stale / "flat/new").mkdir()
    with fails_with(errno.ENOENT):
        (stale / "vanished").chmod(0o600)
    with fails_with(errno.EEXIST):
        (stale / "taken").mkdir()
    with fails_with(errno.ENAMETOOLONG):
        (stale / ("n" * 256)).mkdir()
    assert guest.listdir() == ["flat", "locked", "taken"]


def test_the_sandbox_users_permissions_apply(work, guest):
    guest.sh("echo secret >unreadable; chmod 0 unreadable; echo kept >fixed; chmod 444 fixed")
    with fails_with(errno.EACCES):
        (work / "unreadable").read_text()
    with fails_with(errno.EACCES), opened(work / "fixed", os.O_WRONLY | os.O_APPEND) as f:
        os.write(f, b"more")
        os.fsync(f)
    assert guest.read("fixed") == b"kept\n"


def test_a_file_unlinked_while_open_lives_on(work, guest, settle):
    content = random_bytes(3 * MIB)
    guest.write("old", content)
    create = os.O_RDWR | os.O_CREAT
    with opened(work / "old", os.O_RDONLY) as old, opened(work / "new", create) as new:
        os.write(new, b"before")
        (work / "old").unlink()
        (work / "new").unlink()
        assert os.listdir(work) == []
        os.write(new, b" and after")
        assert os.pread(new, 99, 0) == b"before and after"
        assert os.pread(old, 99, 2 * MIB) == content[2 * MIB:][:99]
        assert os.fstat(old).st_nlink == 0
    settle()
    wait_until(lambda: guest.listdir() == [], "the unlinked files to go")


def test_a_file_replaced_while_open_keeps_its_bytes(work, guest):
    guest.sh("echo old >a; echo new >b")
    with open(work / "a") as f:
        (work / "b").rename(work / "a")
        assert f.read() == "old\n"
    assert (work / "a").read_text() == "new\n"


def test_a_file_renamed_while_being_written_lands_under_its_new_name(work, guest, settle):
    (work / "dir").mkdir()
    with opened(work / "dir/a", os.O_WRONLY | os.O_CREAT) as f:
        os.write(f, random_bytes(3 * MIB))
        (work / "dir/a").rename(work / "dir/b")
        (work / "dir").rename(work / "moved")
        os.write(f, b"end")
    settle()
    assert guest.sh("find . -type f") == "./moved/b\n"
    assert guest.read("moved/b") == random_bytes(3 * MIB) + b"end"


def test_a_file_being_written_reads_back_here_and_stays_old_there(work, guest, settle):
    guest.write("f", "old")
    content = random_bytes(6 * MIB)
    with opened(work / "f", os.O_WRONLY | os.O_TRUNC) as f:
        os.write(f, content)
        assert guest.read("f") == b"old"
        assert os.listdir(work) == ["f"]
        assert (work / "f").stat().st_size == len(content)
        assert (work / "f").read_bytes() == content
        os.pwrite(f, b"header", 0)
    settle()
    assert guest.read("f") == b"header" + content[6:]


def test_fsync_delivers_an_open_file(work, guest):
    with opened(work / "f", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444) as f:
        for expected in (b"ab", b"abab"):
            os.write(f, b"ab")
            os.fsync(f)
            assert guest.read("f") == expected
    assert guest.stat("f", "%a") == "444"


def test_appends_show_without_a_close_and_spare_those_of_the_sandbox(work, guest):
    guest.write("log", "0\n")
    with opened(work / "log", os.O_WRONLY | os.O_APPEND) as f:
        os.write(f, b"1\n")
        wait_until(lambda: guest.read("log") == b"0\n1\n", "the append to show")
        guest.sh("echo theirs >>log")
        os.write(f, b"2\n")
        os.fsync(f)
    assert guest.read("log") == b"0\n1\ntheirs\n2\n"


def test_a_file_in_a_read_only_directory_can_be_rewritten(work, guest, settle):
    guest.sh("mkdir dir; echo old >dir/f; chmod 555 dir")
    (work / "dir/f").write_text("new")
    settle()
    assert guest.read("dir/f") == b"new"


def test_chown_where_the_user_may(work, guest):
    guest.write("f", "")
    os.chown(work / "f", os.getuid(), os.getgid())
    with fails_with(errno.EPERM, errno.EINVAL):
        os.chown(work / "f", 4242, -1)
        run("sync", work)
    assert guest.stat("f", "%U") == "user"
    assert (work / "f").stat().st_uid == os.getuid()


def test_times_keep_their_nanoseconds(mount, work, guest, settle):
    when = 1_234_567_890_123_456_789
    with opened(work / "open", os.O_WRONLY | os.O_CREAT) as f:
        os.write(f, b"x")
        os.utime(f, ns=(when, when))
    (work / "closed").write_text("x")
    (work / "dir").mkdir()
    (work / "link").symlink_to("nowhere")
    for name in ("closed", "dir", "link"):
        os.utime(work / name, ns=(when, when), follow_symlinks=False)
    settle()

    afresh = mount().at(guest)
    for name in ("open", "closed", "dir", "link"):
        assert (afresh / name).lstat().st_mtime_ns == when, name


def test_fifos(work, guest, settle):
    guest.sh("mkfifo theirs")
    os.mkfifo(work / "ours", 0o600)
    assert stat.S_ISFIFO((work / "theirs").stat().st_mode)
    assert sh("echo through >ours & cat ours; wait", cwd=work) == "through\n"
    settle()
    assert guest.stat("ours", "%F %a") == "fifo 600"


def test_sockets(work, monkeypatch):
    with socket.socket(socket.AF_UNIX) as listener, monkeypatch.context() as patch:
        patch.chdir(work)
        listener.bind("socket")
        assert stat.S_ISSOCK(os.stat("socket").st_mode)


def test_devices_of_the_sandbox_do_not_open_local_ones(mnt):
    assert stat.S_ISCHR((mnt.files / "dev/null").stat().st_mode)
    with fails_with(errno.EACCES):
        (mnt.files / "dev/null").read_bytes()


def test_mapped_files(work, guest, settle):
    content = bytearray(random_bytes(MIB + 10))
    guest.write("f", content)
    with opened(work / "f", os.O_RDWR) as f:
        with mmap.mmap(f, 0, mmap.MAP_PRIVATE) as private:
            assert private[:] == content
            private[:4] = b"lost"
        with mmap.mmap(f, 0) as shared:
            shared[5000:5006] = content[5000:5006] = b"synced"
            shared.flush()
            assert guest.read("f") == content
            shared[-4:] = content[-4:] = b"late"
    settle()
    wait_until(lambda: guest.read("f") == content, "the last page to arrive")


def test_programs_run_from_the_mount(work):
    script = "cp /bin/echo .; printf '#!/bin/sh\\n./echo ran' >script; chmod +x script; ./script"
    assert sh(script, cwd=work) == "ran\n"


def test_fallocate_grows_a_file_and_keeps_its_bytes(work, guest, settle):
    guest.write("f", "kept")
    sh("fallocate -l 100000 f; fallocate -l 10 f; fallocate -l 5000 new", cwd=work)
    settle()
    assert guest.read("f") == b"kept".ljust(100000, b"\0")
    assert guest.read("new") == bytes(5000)


def test_locks_exclude_local_processes(work):
    try_lockf = "import fcntl; fcntl.lockf(open('f', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"

    def others_can_lock():
        attempts = (["flock", "-n", "f", "true"], [sys.executable, "-S", "-c", try_lockf])
        return [run(*attempt, cwd=work, check=False).returncode == 0 for attempt in attempts]

    with open(work / "f", "w") as f:
        fcntl.flock(f, fcntl.LOCK_EX)
        fcntl.lockf(f, fcntl.LOCK_EX)
        assert others_can_lock() == [False, False]
    assert others_can_lock() == [True, True]


def test_a_copy_within_the_mount_stays_in_the_sandbox(mnt, work, guest, settle):
    content = random_bytes(8 * MIB)
    guest.write("a", content)
    guest.write("patched", "0123456789")
    before = mnt.counter("bytes_uploaded")  # A first mount has sent e2bfs-guest.
    sh("cp a b", cwd=work)
    with opened(work / "a", os.O_RDONLY) as source, opened(work / "patched", os.O_WRONLY) as target:
        assert os.copy_file_range(source, target, 4, MIB, 3) == 4
    settle()
    assert guest.read("b") == content
    assert guest.read("patched") == b"012" + content[MIB:MIB + 4] + b"789"
    assert mnt.counter("bytes_uploaded") - before + mnt.counter("bytes_downloaded") < 100_000


def test_inode_numbers_are_steady_and_distinct(mount, guest):
    guest.sh("touch a b; mkdir c")
    work = mount("cache_timeout=0").at(guest)
    numbers = {entry.name: entry.inode() for entry in os.scandir(work)}
    assert len(set(numbers.values())) == 3
    assert {name: (work / name).stat().st_ino for name in numbers} == numbers

    with open(work / "a", "a") as f:
        f.write("more")
    (work / "a").chmod(0o600)
    (work / "a").rename(work / "c/moved")
    assert (work / "c/moved").stat().st_ino == numbers["a"]
    assert permissions(work / "c/moved") == 0o600


def test_proc_files_are_right_or_fail_but_never_look_empty(mnt, guest):
    for name in ("proc/version", "proc/filesystems", "proc/sys/kernel/ostype"):
        done = run("cat", mnt.files / name, check=False)
        assert done.returncode != 0 or done.stdout == guest.sh(f"cat /{name}"), name
