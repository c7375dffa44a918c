"""What stat shows is true, and does not move afterwards."""

import os
import time
from contextlib import contextmanager

import pytest

from harness import require, run, sh, wait_until
from harness.rig import assert_same
from harness.trees import MIB, make_tree, opened, random_bytes

CACHE_SECONDS = 0.2
SHORT_CACHE = f"cache_timeout={CACHE_SECONDS}"


def outlast_the_cache():
    time.sleep(2 * CACHE_SECONDS)


def shown(root):
    """What tar, git, make and rsync compare, for each name."""
    fields = {}
    for path in [root, *root.rglob("*")]:
        found = path.lstat()
        for field in ("ino", "mode", "nlink", "uid", "gid", "mtime_ns", "ctime_ns"):
            fields[str(path.relative_to(root)), field] = getattr(found, f"st_{field}")
        if not path.is_dir():
            fields[str(path.relative_to(root)), "size"] = found.st_size
    return fields


@pytest.mark.also_writeback
@pytest.mark.parametrize(
    "before, write",
    [
        ("touch f", "cat $0 >>f"),
        ("touch f", "cat $0 >f"),
        ("touch f", "dd if=$0 of=f conv=notrunc"),
        ("truncate -s 1M f", "dd if=$0 of=f bs=4k seek=100 conv=notrunc"),
        ("truncate -s 1M f", "cat $0 >>f"),
        ("true", "dd if=$0 of=f bs=4k seek=100"),
        ("cp $0 g", "cp g f"),
    ],
)
def test_tools_that_skip_holes_find_what_was_just_written(rig, tmp_path, before, write):
    r = rig(rtt=0.04)
    data = r.source(random_bytes(5000))
    (tmp_path / "model").mkdir()
    script = f"""
        {before}; sync .; stat f >/dev/null 2>&1 || true; {write}
        tar -Scf $0.tar f; cp --sparse=auto f $0.copy; stat -c %b f
    """
    run("bash", "-ec", f"{before}; {write}", data, cwd=tmp_path / "model")
    blocks = int(run("bash", "-ec", script, data, cwd=r.work).stdout)
    wanted = (tmp_path / "model/f").read_bytes()
    assert_same(run("tar", "-xOf", f"{data}.tar", text=False).stdout, wanted)
    assert_same((tmp_path / "source.copy").read_bytes(), wanted)
    assert blocks * 512 >= 5000


@pytest.mark.also_writeback
@pytest.mark.parametrize("flags", [0, os.O_APPEND, os.O_TRUNC], ids=["in place", "append", "anew"])
def test_a_file_that_is_still_open_has_blocks_and_data(work, guest, flags):
    guest.write("f", "")
    with opened(work / "f", os.O_WRONLY | flags) as file:
        os.write(file, random_bytes(5000))
        found = os.stat(work / "f")
        assert found.st_size == 5000 and found.st_blocks * 512 >= 5000
        assert os.lseek(file, 0, os.SEEK_DATA) == 0
        assert os.lseek(file, 0, os.SEEK_HOLE) == 5000


def test_tar_sees_no_change_in_a_tree_that_arrives_while_it_reads(rig, tmp_path):
    r = rig(SHORT_CACHE, writeback=True, rtt=0.1)
    make_tree(tmp_path / "s")
    (tmp_path / "s/src/deep/er/blob").write_bytes(random_bytes(100_000))
    arrive = f"[ $TAR_CHECKPOINT != 3 ] || {{ sync {r.mnt.path}; sleep {2 * CACHE_SECONDS}; }}"
    script = 'cp -r "$1/s" .; tar -cf "$1/x.tar" --checkpoint=1 --checkpoint-action=exec="$2" s'
    sh(script, tmp_path, arrive, cwd=r.work)


@pytest.mark.parametrize("writeback", [False, True], ids=["default", "writeback"])
@pytest.mark.parametrize(
    "script",
    [
        'cp -r "$1" copy',
        'cp -a "$1" copy',
        'rsync -a "$1" .',
        "echo new >old; echo more >>log; printf x | dd of=dir/f conv=notrunc; truncate -s 1 other",
        "mv old dir/moved; ln log hard; ln -s log soft; chmod 600 other; rm dir/f; mkdir dir/sub",
    ],
    ids=["cp -r", "cp -a", "rsync", "writes", "names"],
)
def test_attributes_stay_as_they_first_showed(mount, guest, tmp_path, script, writeback):
    guest.sh("mkdir dir; for name in old log other dir/f; do echo content >$name; done")
    mnt = mount(SHORT_CACHE, writeback=writeback)
    work = mnt.at(guest)
    sh(script, make_tree(tmp_path / "tree"), cwd=work)
    first = shown(work)
    mnt.settle()
    outlast_the_cache()
    assert shown(work) == first


@pytest.mark.also_writeback
def test_a_change_in_the_sandbox_still_moves_the_times_that_were_kept(mount, guest):
    mnt = mount(SHORT_CACHE)
    work = mnt.at(guest)
    sh("mkdir d; echo one >d/f", cwd=work)
    mnt.settle()
    first = shown(work / "d")
    guest.sh("sleep 0.02; echo two >d/f; touch d/g")
    times = [(name, field) for name in (".", "f") for field in ("mtime_ns", "ctime_ns")]
    wait_until(lambda: all(shown(work / "d")[key] != first[key] for key in times), "new times")


@contextmanager
def full_disk(path):
    require(os.geteuid() == 0, "only root can mount a small disk")
    path.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=64k", "full", path)
    try:
        run("cp", "/dev/zero", path / "filler", check=False)
        yield path
    finally:
        run("umount", "--lazy", path)


@pytest.mark.also_writeback
def test_inode_numbers_are_distinct_and_steady_with_a_full_cache_disk(mount, guest, tmp_path):
    def inode_numbers():
        return {name: (work / name).stat().st_ino for name in os.listdir(work)}

    guest.sh("for n in {1..8}; do echo old >saved$n; done")
    with full_disk(tmp_path / "cache") as cache:
        mnt = mount(SHORT_CACHE, env={"XDG_CACHE_HOME": cache})
        work = mnt.at(guest)
        inode_numbers()
        for n in range(1, 9):
            (work / f"saved{n}").write_bytes(random_bytes(2 * MIB if n % 2 else 10))
            (work / f"ours{n}").write_text("new")
            mnt.settle()
            # This takes the number that the save may have freed.
            guest.sh(f"echo new >theirs{n}")
        wait_until(lambda: len(os.listdir(work)) == 24, "the sandbox's files")
        first = inode_numbers()
        assert len(set(first.values())) == len(first)

        guest.sh("mv saved1 moved; echo new >saved1")
        wait_until(lambda: (work / "moved").exists(), "the move")
        outlast_the_cache()
        later = inode_numbers()
        assert len(set(later.values())) == len(later)
        assert later["moved"] == first.pop("saved1")
        assert first.items() <= later.items()
        mnt.unmount()


def test_an_earlier_size_does_not_come_back_behind_a_truncation(rig):
    r = rig(writeback=True, rtt=0.2)
    path = r.work / "f"
    path.write_bytes(random_bytes(100_000))
    time.sleep(0.1)  # So that this leaves alone, and is answered first.
    os.truncate(path, 10)
    with open(path, "ab", buffering=0) as log:
        log.write(b"more")
        sizes = set()
        while r.mnt.status()["pending_changes"]:
            sizes.add(os.fstat(log.fileno()).st_size)
    assert sizes <= {14} and path.stat().st_size == 14


def test_holding_a_file_open_does_not_move_the_times_that_were_kept(rig):
    r = rig(writeback=True, rtt=0.1)
    (r.work / "f").write_text("new")
    shown = (r.work / "f").stat().st_ctime_ns
    sh('sync "$1"', r.mnt.path)
    with opened(r.work / "f", os.O_RDONLY) as file:
        time.sleep(2)
        assert os.fstat(file).st_ctime_ns == shown
