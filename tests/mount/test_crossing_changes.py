"""Changes that cross each other: from two descriptors, two processes, or both sides of the link."""

import errno
import os
import subprocess

import pytest

from harness import wait_until
from harness.sides import shell
from harness.trees import opened

pytestmark = pytest.mark.also_writeback


def test_a_child_that_inherits_the_file_does_not_publish_half_of_it(work, guest, settle):
    guest.write("file", b"old")
    with open(work / "file", "wb", buffering=0) as file:
        file.write(b"half")
        subprocess.run("true", check=True)
        settle()
        assert guest.read("file") == b"old"
        file.write(b" and half")
    settle()
    assert guest.read("file") == b"half and half"


def test_closing_another_descriptor_does_not_publish_half_a_file(work, guest, settle):
    guest.write("file", b"old")
    with open(work / "file", "wb", buffering=0) as file:
        file.write(b"half")
        os.close(os.open(work / "file", os.O_RDWR))
        settle()
        assert guest.read("file") == b"old"


def test_a_new_file_lives_on_under_its_link(work, guest, settle):
    with opened(work / "temporary", os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
        os.write(file, b"before ")
        os.link(work / "temporary", work / "kept")
        os.unlink(work / "temporary")
        os.write(file, b"and after")
    settle()
    assert guest.read("kept") == b"before and after"
    wait_until(lambda: guest.sh("ls -A").split() == ["kept"])


def test_a_log_can_be_emptied_under_its_appender(work, guest, settle):
    guest.write("log", b"old\n")
    with opened(work / "log", os.O_WRONLY | os.O_APPEND) as log:
        os.close(os.open(work / "log", os.O_WRONLY | os.O_TRUNC))
        os.write(log, b"ours\n")
        # A download that meets the truncation would break off.
        wait_until(lambda: guest.sh("cat log") == "ours\n")
        guest.sh("echo theirs >>log")
    settle()
    assert guest.read("log") == b"ours\ntheirs\n"


@pytest.mark.parametrize("change", [lambda path: path.chmod(0o755), os.utime], ids=["mode", "time"])
def test_our_change_of_attributes_does_not_hide_their_rewrite(mount, guest, change):
    guest.write("file", b"old")
    path = mount("cache_timeout=100,no_events", writeback=False).at(guest) / "file"
    assert path.read_bytes() == b"old"
    guest.sh("printf new >file")
    change(path)
    assert path.read_bytes() == b"new"


def test_a_copy_from_a_replaced_file_has_what_was_opened(mount, guest):
    guest.write("source", b"short")
    work = mount("cache_timeout=100,no_events", writeback=False).at(guest)
    with opened(work / "source", os.O_RDONLY) as source:
        assert os.fstat(source).st_size == 5
        guest.sh("echo much longer >other; mv other source")
        with opened(work / "copy", os.O_WRONLY | os.O_CREAT) as copy:
            assert os.copy_file_range(source, copy, 100) == 5
    assert guest.read("copy") == b"short"


@pytest.mark.parametrize("new_size", [1 << 20, 2 << 20])
def test_a_reader_on_cached_pages_gets_one_version(work, guest, new_size):
    guest.write("file", b"A" * (1 << 20))
    (work / "file").read_bytes()
    with opened(work / "file", os.O_RDONLY) as file:
        seen, before = os.read(file, 1 << 19), os.fstat(file).st_mtime_ns
        guest.write("file", b"B" * new_size)

        def shows_all_of_it():
            """An event may have caught the write halfway."""
            found = (work / "file").stat()
            return found.st_mtime_ns != before and found.st_size == new_size

        wait_until(shows_all_of_it)
        assert (work / "file").read_bytes() == b"B" * new_size
        try:
            while more := os.read(file, 1 << 17):
                seen += more
        except OSError as error:
            assert error.errno == errno.ESTALE
    assert set(seen) == set(b"A")


@pytest.mark.parametrize("existed", [False, True])
def test_an_unlinked_file_outlives_its_writer(work, guest, existed):
    if existed:
        guest.write("file", b"old")
    writer = os.open(work / "file", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    with opened(work / "file", os.O_RDONLY) as reader:
        os.unlink(work / "file")
        assert os.fstat(reader).st_nlink == 0
        os.write(writer, b"new")
        os.close(writer)
        assert os.read(reader, 10) == b"new"
    wait_until(lambda: guest.sh("ls -A") == "")


def test_a_removed_name_does_not_come_back(work, guest):
    guest.write("file", b"old")
    os.unlink(work / "file")
    with opened(work / "file", os.O_WRONLY | os.O_CREAT):
        os.unlink(work / "file")
    assert os.listdir(work) == []


def test_a_failed_deferred_write_is_not_renamed_over_a_good_file(small_disk, mount):
    server = small_disk(4 << 20)
    guest = server.guest()
    guest.write("target", b"good")
    mounted = mount(server=server, writeback=True)
    guest.run("cat /dev/zero >filler", check=False)

    subprocess.run("echo new >tmp; mv tmp target", shell=True, cwd=mounted.at(guest))
    assert subprocess.run(["sync", mounted.path]).returncode != 0
    assert guest.read("target") == b"good"


def test_a_closed_write_shows_under_the_files_other_name(work):
    (work / "one").write_text("old")
    os.link(work / "one", work / "two")
    assert (work / "two").read_text() == "old"
    (work / "one").write_text("new and longer")
    assert (work / "two").read_text() == "new and longer"


@pytest.mark.parametrize(
    "theirs, umask, fails",
    [("mkdir d; touch d/theirs", "022", False), ("mkdir d", "077", True), ("touch d", "022", True)],
)
def test_a_deferred_mkdir_takes_the_directory_of_a_quicker_one(mount, guest, theirs, umask, fails):
    mnt = mount("cache_timeout=3600", "no_events", writeback=True)
    work = mnt.at(guest)
    assert os.listdir(work) == []
    guest.sh(theirs)
    done = shell(work, f"umask {umask}; mkdir d; echo new >d/ours; sync {mnt.path}", check=False)
    assert bool(done.returncode) == fails
    if not fails:
        assert sorted(os.listdir(work / "d")) == guest.listdir("d") == ["ours", "theirs"]


@pytest.mark.parametrize("ours, theirs", [("echo x >>n", "mkdir n"), ("mkdir n", "touch n")])
def test_deferred_attributes_spare_what_took_the_name_first(mount, guest, ours, theirs):
    mnt = mount("cache_timeout=3600", "no_events", writeback=True)
    work = mnt.at(guest)
    assert os.listdir(work) == []
    before = guest.sh(f"{theirs}; stat -c '%A %Y' n")
    script = f"{ours}; chmod 600 n; touch -cd @5 n; sync {mnt.path}"
    assert shell(work, script, check=False).returncode != 0
    assert guest.sh("stat -c '%A %Y' n") == before
