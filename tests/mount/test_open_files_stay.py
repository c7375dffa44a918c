"""What is open stays what it was, and what is opened by name is what has that name now."""

import errno
import os
from contextlib import nullcontext

import pytest

from harness import wait_until
from harness.jobs import numbers
from harness.rig import assert_same
from harness.sides import background, conversing, noticed, shell
from harness.trees import MIB, opened, random_bytes

pytestmark = pytest.mark.also_writeback

SHORT_CACHE = "cache_timeout=0.1"

# What the sandbox does to d/f, and where that file is afterwards.
FATES = {
    "renamed": ("mv d/f d/g", "d/g"),
    "rotated": ("mv d/f d/g; echo new >d/f", "d/g"),
    "moved with its directory": ("mv d e; mkdir d; echo new >d/f", "e/f"),
    "removed": ("rm d/f", None),
    "recreated": ("rm d/f; echo new >d/f", None),
    "renamed over": ("echo new >d/g; mv d/g d/f", None),
    "removed with its directory": ("rm -r d", None),
}


def assert_no_staging_file(guest):
    wait_until(lambda: guest.sh("find . -name '.e2bfs-*'") == "", "staging files to go", timeout=5)


@pytest.mark.parametrize("rotate", ["mv log log.$n", "rm log", ": >next; mv next log"])
def test_tail_loses_no_line_over_ten_rotations(work, guest, rotate):
    guest.write("log", "")
    follow = """
        until_stopped &
        tail -F -n +1 -s 0.02 --pid=$! log 2> >(sed -u 's/^/#/' >&2)
    """

    def lines():
        return [line for line in tail.output.splitlines() if line[0] != "#"]

    with background(work, follow) as tail:
        for n in range(11):
            first = 100 * n + 1
            # On a local disk too, tail must find a file before that loses its name.
            guest.sh(f"echo {first} >>log")
            wait_until(lambda: str(first) in lines() or tail.ended, f"line {first}")
            assert lines() == numbers(1, first).decode().split(), tail.output[-300:]
            guest.sh(f"n={n}; for i in $(seq {first + 1} {first + 99}); do echo $i >>log; done"
                     f"; {rotate}")


@pytest.mark.also_dormice
@pytest.mark.parametrize("fate", FATES)
def test_a_reader_keeps_its_file(mount, guest, fate):
    content = random_bytes(10 * MIB)
    guest.write("d/f", content)
    path = mount("memory=8M", SHORT_CACHE).at(guest) / "d/f"
    change, place = FATES[fate]
    with open(path, "rb", buffering=0) as file:
        start, number = file.read(4096), os.fstat(file.fileno()).st_ino
        with noticed(path):
            guest.sh(change)
        if "new" in change:
            wait_until(lambda: path.exists() and path.stat().st_size == 4, "the new file")
            assert path.read_text() == "new\n" and path.stat().st_ino != number
        assert_same(start + file.read(), content)
        assert os.fstat(file.fileno()).st_ino == number
        wait_until(lambda: os.fstat(file.fileno()).st_nlink == bool(place), "the count of links")
        if place:
            guest.sh(f"echo more >>{place}")
            assert wait_until(file.read, "the file to grow") == b"more\n"


@pytest.mark.parametrize("fate", ["rotated", "recreated"])
def test_a_small_file_that_was_only_opened_does_not_become_another(mount, guest, fate):
    guest.write("d/f", "the old one\n")
    path = mount(SHORT_CACHE).at(guest) / "d/f"
    with open(path, "rb", buffering=0) as file:
        with noticed(path):
            guest.sh(f"sleep 0.5; {FATES[fate][0]}")
        assert file.read() == b"the old one\n"


@pytest.mark.parametrize("seen", [False, True], ids=["at once", "after a look"])
@pytest.mark.parametrize("fate", FATES)
def test_a_writer_keeps_its_file(mount, guest, fate, seen):
    guest.write("d/f", "0123456789")
    path = mount(SHORT_CACHE if seen else "cache_timeout=3600,no_events").at(guest) / "d/f"
    change, place = FATES[fate]
    with opened(path, os.O_RDWR) as file, opened(path, os.O_WRONLY | os.O_APPEND) as log:
        os.pwrite(file, b"a", 0)
        os.fsync(file)
        with noticed(path) if seen else nullcontext():
            guest.sh(change)
        os.pwrite(file, b"b", 1)
        os.ftruncate(file, 6)
        os.fchmod(file, 0o600)
        os.fsync(file)
        os.write(log, b"end")
        os.fsync(log)
        assert os.pread(file, 100, 0) == b"ab2345end"
    if place:
        assert (guest.read(place), guest.stat(place, "%a")) == (b"ab2345end", "600")
    if "new" in change:
        assert guest.read("d/f") == b"new\n" and guest.stat("d/f", "%a") != "600"
    else:
        assert not guest.exists("d/f")
    assert_no_staging_file(guest)


@pytest.mark.also_dormice
@pytest.mark.parametrize("act", ["pwrite", "append", "ftruncate", "fchmod", "futimens"])
def test_nothing_reaches_a_file_that_took_the_name_and_the_inode_number(mount, guest, act):
    guest.write("f", "the old one\n")
    path = mount("cache_timeout=3600,no_events").at(guest) / "f"
    state = "stat -c '%s %a %y' f; cat f"
    try:
        with opened(path, os.O_WRONLY | os.O_APPEND * (act == "append")) as file:
            if act == "append":  # Such an open takes effect when it reaches the sandbox.
                os.fsync(file)
            new = guest.sh(f"rm f; echo the new one >f; {state}")
            if act in ("pwrite", "append"):
                os.pwrite(file, b"XXX", 0)
            elif act == "ftruncate":
                os.ftruncate(file, 2)
            elif act == "fchmod":
                os.fchmod(file, 0o600)
            else:
                os.utime(file, (5, 5))
            os.fsync(file)
    except OSError as error:  # The removal may beat the news of the open to the sandbox.
        assert error.errno == errno.ESTALE
    assert guest.sh(state) == new


@pytest.mark.parametrize("seen", [False, True], ids=["at once", "after a look"])
@pytest.mark.parametrize(
    "change, place",
    [
        ("mv a/d a/e", "a/e"),
        ("mv a b", "b/d"),
        ("mv a/d e; mkdir a/d; touch -d @5 a/d", "e"),
    ],
)
def test_a_shell_keeps_its_directory(mount, guest, settle, change, place, seen):
    guest.sh("mkdir -p a/d/sub; echo old >a/d/f; echo deep >a/d/sub/g")
    directory = mount(SHORT_CACHE).at(guest) / "a/d"
    script = "ls; echo; read -r; cat f sub/g; echo made >new; mkdir made; mv f sub; rm sub/g; ls"
    with conversing("bash", "-ec", script, cwd=directory, text=True) as user:
        assert [user.stdout.readline() for _ in range(3)] == ["f\n", "sub\n", "\n"]
        with noticed(directory) if seen else nullcontext():
            guest.sh(change)
        output, complaint = user.communicate("\n")
    assert (output.split(), complaint) == (["old", "deep", "made", "new", "sub"], "")
    settle()
    assert sorted(guest.sh("find * -type f").split()) == [f"{place}/new", f"{place}/sub/f"]


@pytest.mark.parametrize("place", ["a", "a/d"])
@pytest.mark.parametrize("options", ["cache_timeout=3600", f"{SHORT_CACHE},no_events"])
def test_a_shell_in_a_removed_directory_spares_its_successor(mount, guest, options, place):
    state = "find a -printf '%p %m %s\\n' | sort"
    guest.sh("mkdir -p a/d; echo old | tee a/f a/d/f")
    mnt = mount(options)
    work = mnt.at(guest)
    script = "ls f; read -r; " + "cat f; ls; rm -f f *; : >f; mkdir e; : >g; chmod 700 .; " * 2
    with conversing("bash", "-c", script, cwd=work / place, text=True) as user:
        assert user.stdout.readline() == "f\n"
        before = guest.sh(f"rm -r a; mkdir -p a/d; echo new | tee a/f >a/d/f; sleep 1.2; {state}")
        if "no_events" not in options:
            wait_until(lambda: (work / place / "f").read_text() == "new\n")
        output, _ = user.communicate("\n")
    mnt.settle()
    assert (output, guest.sh(state)) == ("", before)


@pytest.mark.parametrize("write", ["echo ours >f", "echo ours >g", "head -c 9M /dev/zero >f"])
def test_a_shell_that_has_just_listed_its_directory_spares_the_successor(mount, guest, write):
    guest.write("d/f", "old")
    mnt = mount("cache_timeout=1,no_events")
    script = f"sleep 2.2; echo *; read -r; {write}"
    with conversing("bash", "-c", script, cwd=mnt.at(guest) / "d", text=True) as user:
        assert user.stdout.readline() == "f\n"
        guest.sh("rm -r d; mkdir d; printf new >d/f")
        user.communicate("\n")
    shell(mnt.path, "sync .", check=False)
    assert (guest.listdir("d"), guest.read("d/f")) == (["f"], b"new")


def test_a_shell_keeps_its_directory_through_a_restart(private_server, mount):
    server = private_server()
    guest = server.guest()
    guest.write("f", "kept")
    work = mount(SHORT_CACHE, server=server).at(guest)
    with conversing("bash", "-c", "ls; read -r; cat f", cwd=work, text=True) as user:
        assert user.stdout.readline() == "f\n"
        server.restart()
        guest.sh("sleep 1.2")
        assert (work / "f").read_text() == "kept"
        assert user.communicate("\n") == ("kept", "")


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("x", path)])
def test_a_name_is_made_in_the_directory_that_has_the_path_now(mount, guest, settle, make):
    guest.sh("mkdir d")
    work = mount("cache_timeout=60,no_events").at(guest)
    os.listdir(work / "d")
    guest.sh("mv d e; mkdir d")
    (work / "refresh.lock").mkdir()  # e2bfs looks again, while the kernel keeps its names.
    make(work / "d/made")
    settle()
    assert guest.sh("find . -name made") == "./d/made\n"


@pytest.mark.also_dormice
@pytest.mark.parametrize("size", [100, 12 * MIB], ids=["small", "large"])
@pytest.mark.parametrize("seen", [False, True], ids=["at once", "after a look"])
@pytest.mark.parametrize("existed", [False, True], ids=["new", "overwritten"])
def test_new_content_follows_a_directory_that_moves(mount, guest, settle, existed, seen, size):
    guest.sh("mkdir d" + "; echo old >d/f" * existed)
    work = mount("memory=8M", SHORT_CACHE).at(guest)
    content = random_bytes(size)
    with open(work / "d/f", "wb", buffering=0) as file:
        file.write(content[: size * 3 // 4])
        with noticed(work / "d") if seen else nullcontext():
            guest.sh("sleep 0.2; mv d e; mkdir d; touch -d @5 d")
        file.write(content[size * 3 // 4:])
    settle()
    assert guest.sh("find . -type f ! -name '.e2bfs-*'") == "./e/f\n"
    assert_same(guest.read("e/f"), content)
    assert_no_staging_file(guest)


@pytest.mark.parametrize("flags", [os.O_APPEND, os.O_TRUNC], ids=["append", "overwrite"])
@pytest.mark.parametrize("change", ["mv d/f d/g", "mv d/f g; : >d/f", "mv d e", "mv d e; mkdir d"])
def test_a_write_by_a_name_that_has_just_moved_is_not_lost(rig, change, flags):
    r = rig("cache_timeout=3600,no_events", rtt=0.1)
    r.guest.write("d/f", "old\n")
    (r.work / "d/f").read_bytes()
    r.guest.sh(change)
    try:
        file = os.open(r.work / "d/f", os.O_WRONLY | os.O_CREAT | flags)
    except FileNotFoundError:
        assert change == "mv d e"
        return
    # A shell would not hear of a failure from here on.
    os.write(file, b"ours\n")
    os.close(file)
    r.mnt.settle()
    assert r.guest.sh("find . -type f -exec cat {} +").split().count("ours") == 1
    assert_no_staging_file(r.guest)


def test_closing_a_removed_file_frees_its_space(small_disk, mount):
    server = small_disk(16 * MIB)
    guest = server.guest()
    guest.sh("head -c 10M /dev/urandom >f")
    with open(mount(server=server).at(guest) / "f", "rb") as file:
        file.read(100)
        guest.sh("rm f")
    wait_until(
        lambda: guest.run("head -c 10M /dev/zero >g", check=False).returncode == 0, "the space"
    )


@pytest.mark.also_writeback
def test_a_copy_is_of_the_file_that_was_opened_from_the_cache(rig):
    r = rig("cache_timeout=3600", rtt=0.1)
    old = random_bytes(5000)
    r.guest.write("f", old)
    (r.work / "f").read_bytes()
    with opened(r.work / "f", os.O_RDONLY) as source:
        r.guest.sh("echo new >t; mv t f")
        with opened(r.work / "copy", os.O_WRONLY | os.O_CREAT) as target:
            os.copy_file_range(source, target, MIB)
            os.fsync(target)
    assert_same(r.guest.read("copy"), old)
