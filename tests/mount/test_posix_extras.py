"""Extended attributes, ACLs, holes, exchanges and the set-user-ID bit."""

import ctypes
import errno
import os

import pytest

from harness import require_program, run, wait_until
from harness.sides import shell
from harness.trees import MIB, fails_with, opened, permissions

pytestmark = pytest.mark.also_writeback

AT_FDCWD = -100
RENAME_EXCHANGE = 2


@pytest.fixture(autouse=True)
def attribute_tools():
    require_program("setfattr")
    require_program("setfacl")


@pytest.mark.also_dormice
@pytest.mark.parametrize("name", ["file", "directory"])
def test_attributes_cross_both_ways(work, guest, settle, name):
    guest.sh(f"touch file; mkdir directory; setfattr -n user.theirs -v 0x00ff0a {name}")
    path, ours = work / name, bytes(range(256))
    assert os.getxattr(path, "user.theirs") == b"\0\xff\n"
    os.setxattr(path, "user.our $name", ours)
    os.setxattr(path, "user.empty", b"")
    os.removexattr(path, "user.theirs")
    assert sorted(os.listxattr(path)) == ["user.empty", "user.our $name"]
    assert os.getxattr(path, "user.empty") == b""
    settle()
    assert guest.run(f"getfattr --only-values -n 'user.our $name' {name}").stdout == ours
    assert "theirs" not in guest.sh(f"getfattr -d {name}")

    guest.sh(f"setfattr -n user.empty -v full {name}")
    wait_until(lambda: os.getxattr(path, "user.empty") == b"full", "the sandbox's change")


def test_attributes_are_refused_as_on_a_local_disk(work, guest):
    guest.sh("touch f; setfattr -n user.there -v 1 f")
    with fails_with(errno.ENODATA):
        os.getxattr(work / "f", "user.absent")
    with fails_with(errno.ENODATA):
        os.removexattr(work / "f", "user.absent")
    with fails_with(errno.ENODATA):
        os.setxattr(work / "f", "user.absent", b"", os.XATTR_REPLACE)
    with fails_with(errno.EEXIST):
        os.setxattr(work / "f", "user.there", b"", os.XATTR_CREATE)


@pytest.mark.parametrize("copy", ["rsync -aXA", "cp -a", "cp -r --preserve=mode,xattr"])
def test_copies_keep_attributes_and_acls_in_and_out(work, guest, settle, tmp_path, copy):
    shell(tmp_path, """
        set -e; mkdir -p tree/sub out; cd tree; echo small >small; head -c 3M /dev/urandom >large
        setfattr -n user.tag -v value small large sub
        setfacl -m u:$(id -u):r,g:$(id -g):rw small large; setfacl -d -m u:$(id -u):rx sub
    """)
    describe = "cd tree; getfattr -d small large sub; getfacl -cn small large sub"
    wanted = shell(tmp_path, describe).stdout
    shell(tmp_path, f"{copy} tree {work}")
    assert shell(work, describe).stdout == wanted
    settle()
    assert guest.sh("getfattr --only-values -n user.tag tree/*") == "value" * 3
    assert guest.sh("getfacl -c tree/small tree/large").count("user:user:r--") == 2
    shell(tmp_path, f"{copy} {work}/tree out")
    assert shell(tmp_path / "out", describe).stdout == wanted


def test_an_acl_shows_in_ls_and_a_default_one_is_inherited(work, guest, settle):
    guest.sh("mkdir d; touch plain marked; setfacl -m u:user:r marked; setfacl -d -m u:user:rw d")
    marks = [line[10:11] for line in shell(work, "ls -l marked plain").stdout.splitlines()]
    assert marks == [b"+", b" "]
    shell(work, "umask 022; echo new >d/ours")
    settle()
    guest.sh("umask 022; echo new >d/theirs")
    assert guest.sh("getfacl -c d/ours") == guest.sh("getfacl -c d/theirs")


def test_ls_and_writes_pay_no_round_trips_for_attributes(rig):
    r = rig("cache_timeout=3600")
    r.guest.sh("touch {1..200}; setfattr -n user.tag -v value {1..100}")
    assert os.getxattr(r.work / "1", "user.tag") == b"value"
    with r.wire.measure() as moved:
        shell(r.work, "ls -l; dd if=/dev/urandom of=2 bs=100 count=200 conv=notrunc,fsync")
    assert moved.requests < 20


def extents(file):
    found, size, end = [], os.fstat(file).st_size, 0
    while end < size:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError as error:
            assert error.errno == errno.ENXIO
            break
        end = os.lseek(file, start, os.SEEK_HOLE)
        found.append((start // MIB, end // MIB))
    return found


@pytest.mark.also_dormice
def test_holes_are_found_where_they_are(work, guest):
    fill = "dd if=/dev/urandom of=f bs=1M count=1 iflag=fullblock conv=notrunc seek="
    guest.sh(f"truncate -s 64M f; {fill}8; {fill}32")
    with opened(work / "f", os.O_RDWR) as file:
        assert extents(file) == [(8, 9), (32, 33)]
        os.pwrite(file, b"x" * MIB, 16 * MIB)
        assert extents(file) == [(8, 9), (16, 17), (32, 33)]
        guest.sh(f"{fill}48")
        wait_until(lambda: (48, 49) in extents(file), "the sandbox's write")
        with fails_with(errno.ENXIO):
            os.lseek(file, 64 * MIB, os.SEEK_HOLE)


def test_a_sparse_file_is_copied_out_without_its_holes(rig):
    r = rig("compress=never")
    r.guest.sh("echo head >f; truncate -s 200M f; echo tail >>f")
    with r.wire.measure() as moved:
        run("cp", r.work / "f", r.local)
    assert moved.bytes_down < 8 * MIB
    assert shell(r.local, "cksum f").stdout == r.guest.run("cksum f").stdout


def exchange(one, other):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@pytest.mark.also_dormice
def test_names_are_exchanged(work, guest, settle):
    guest.sh("mkdir -p sub/dir; echo inner >sub/dir/inner; echo old >old")
    (work / "new").write_text("new\n")
    numbers = [(work / name).stat().st_ino for name in ("old", "new")]
    with open(work / "old", "a") as log:
        exchange(work / "old", work / "new")
        log.write("more\n")
    assert [(work / name).stat().st_ino for name in ("new", "old")] == numbers
    exchange(work / "old", work / "sub/dir")
    with fails_with(errno.ENOENT):
        exchange(work / "new", work / "absent")
    settle()
    for side in (work, guest):
        assert shell(side, "cat new old/inner sub/dir").stdout == b"old\nmore\ninner\nnew\n"


def test_an_exchange_is_applied_once_when_its_reply_is_lost(rig):
    r = rig()
    r.guest.sh("echo a >a; echo b >b")
    os.listdir(r.work)
    r.wire.inject("cut", when="after", count=1)
    exchange(r.work / "a", r.work / "b")
    r.mnt.settle()
    assert r.guest.sh("cat a b") == "b\na\n"


@pytest.mark.parametrize("user", ["user", "root"])
def test_a_write_clears_the_set_id_bits(private_server, mount, user):
    server = private_server()
    guest = server.guest(user)
    writes = {
        "append": "echo x >>append",
        "patch": "echo x | dd of=patch conv=notrunc",
        "read-write": "echo x 1<>read-write",
        "overwrite": "echo x >overwrite",
        "truncate": "truncate -s 1 truncate",
    }
    guest.sh(f"for name in {' '.join(writes)}; do echo old >$name; chmod 6755 $name; done")
    mnt = mount(f"user={user}", server=server)
    # A caller that has CAP_FSETID keeps the bits, on any disk.
    unprivileged = ["setpriv", "--bounding-set=-fsetid"] * (os.geteuid() == 0)
    run(*unprivileged, "bash", "-ec", "; ".join(writes.values()), cwd=mnt.at(guest))
    mnt.settle()
    assert {name: guest.stat(name, "%a") for name in writes} == dict.fromkeys(writes, "755")
    wait_until(lambda: {permissions(mnt.at(guest) / name) for name in writes} == {0o755})
