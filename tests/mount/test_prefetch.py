"""Guessing ahead saves round trips on a walk, and costs little otherwise."""

import os

import pytest

from harness import sh
from harness.trees import MIB, describe, opened

DIRECTORIES = 30
FILES_EACH = 10
FILE_SIZE = 4096


@pytest.fixture
def mnt(mount, guest):
    guest.sh(
        f"mkdir -p tree/{{1..{DIRECTORIES}}}/sub; for f in tree/*/sub; do"
        f" for n in {{1..{FILES_EACH}}}; do printf %{FILE_SIZE}s $f/$n >$f/$n; done; done"
    )
    return mount("cache_timeout=3600")


def test_a_walk_lists_many_directories_at_once_and_fetches_no_file(mnt, work):
    assert len(sh("find tree -type f", cwd=work).split()) == DIRECTORIES * FILES_EACH
    assert mnt.counter("requests") < DIRECTORIES
    assert mnt.counter("files_downloaded") == 0


@pytest.mark.also_busybox
@pytest.mark.also_dormice
def test_reading_a_tree_fetches_many_files_at_once(mnt, work, guest, tmp_path):
    sh('tar -c tree | tar -x -C "$1"', tmp_path, cwd=work)
    assert describe(tmp_path) == describe(guest)
    assert mnt.counter("requests") < DIRECTORIES * FILES_EACH / 2


def test_one_file_does_not_pull_its_tree(mnt, work):
    assert (work / "tree/1/sub/1").read_text().strip() == "tree/1/sub/1"
    assert mnt.counter("files_downloaded") == 1


def test_ls_of_the_root_does_not_pull_a_tree(mnt):
    before = mnt.status()["counters"]
    sh("ls -l", cwd=mnt.files)
    after = mnt.status()["counters"]
    assert after["requests"] - before["requests"] < 10  # Some are the mount's own start.
    assert after["bytes_downloaded"] - before["bytes_downloaded"] < 100_000
    assert after["files_downloaded"] == 0


def test_a_glance_at_a_large_file_does_not_pull_it(mnt, work, guest):
    guest.sh("truncate -s 1G large")
    with opened(work / "large", os.O_RDONLY) as f:
        assert os.pread(f, 1, 0) + os.pread(f, 1, 500 * MIB) == b"\0\0"
    assert mnt.counter("bytes_downloaded") < 4 * MIB


def test_what_was_fetched_ahead_does_not_hide_a_later_write(mnt, work):
    files = sorted((work / "tree/1/sub").iterdir())
    for path in files[:-1]:
        path.read_bytes()
    files[-1].write_text("new")
    assert files[-1].read_text() == "new"
