"""News and answers reach the cache in either order."""

import os
from contextlib import contextmanager, suppress
from itertools import count

import pytest

from harness import require_program, wait_until
from harness.sides import inotifywait, shell
from harness.tampering import Said, guest_frame
from harness.trees import opened

TREE = "find top -printf '%p %m %n %T@\n' | sort"


@pytest.fixture
def work(proxy, mount, guest):
    return mount("cache_timeout=3600", url=proxy.url).at(guest)


@contextmanager
def answers_overtaken(proxy, guest, change):
    """After each answer the sandbox makes a change, with $n, and the news of that comes first.
    The guest's directory must have been listed."""
    held, numbers, awaited = [], count(), None

    def rule(kind, request, content):
        nonlocal awaited
        frame = guest_frame(kind, request, content)
        if kind == Said.REPLY:
            n = next(numbers)
            awaited = f"done-{n}-".encode()
            held.append(frame)
            guest.sh(f"n={n}; {change}; mkdir done-{n}-")
            return []
        if awaited and awaited in content:
            frames, held[:], awaited = [frame, *held], [], None
            return frames
        return [frame]

    proxy.guest_rule = rule
    yield
    change = ":"
    wait_until(lambda: not held, "the last answer")
    proxy.guest_rule = None
    assert next(numbers) > 0


def wait_for_the_same_tree(work, guest):
    wanted = shell(guest, TREE).stdout
    with suppress(pytest.fail.Exception):
        wait_until(lambda: shell(work, TREE, check=False).stdout == wanted, timeout=5)
    assert shell(work, TREE).stdout.splitlines() == wanted.splitlines()


@pytest.mark.parametrize("change", ["mkdir $d/new$n", "rm -f $d/f", "touch -d @$n $d/f"])
def test_news_of_a_directory_counts_when_it_comes_before_the_directory(proxy, work, guest, change):
    guest.sh("mkdir -p top/a/b top/c; touch top/{.,a,a/b,c}/f")
    os.listdir(work)
    with answers_overtaken(proxy, guest, f"for d in top/a/b top/c; do {change}; done"):
        shell(work, "ls top", check=False)
    wait_for_the_same_tree(work, guest)


@pytest.mark.parametrize("name, change", [("new", "touch"), ("7", "rm -f")])
def test_news_of_a_name_counts_when_it_comes_before_the_name(proxy, work, guest, name, change):
    guest.sh("mkdir unlisted; cd unlisted; touch {1..5100}")
    os.listdir(work)
    assert (work / "unlisted/1").exists()
    with answers_overtaken(proxy, guest, f"{change} unlisted/{name}"):
        (work / "unlisted" / name).exists()
    wait_until(lambda: (work / "unlisted" / name).exists() == (name == "new"), name, timeout=5)


@pytest.mark.also_writeback
@pytest.mark.parametrize(
    "ours, theirs",
    [
        ("mkdir top/d", "mkdir top/d/new$n"),
        ("mkdir top/d", "mkdir top/new$n"),
        ("echo x >top/g", "rm -f top/g"),
        ("chmod 600 top/f", "touch -d @$n top/f"),
        ("mv top/f top/g", "rm -f top/g"),
        ("rm top/f", "touch top/f"),
    ],
)
def test_news_counts_when_it_comes_before_our_outcome(proxy, work, guest, ours, theirs):
    guest.sh("mkdir top; touch top/f")
    shell(work, "ls -lR")
    with answers_overtaken(proxy, guest, theirs):
        shell(work, f"{ours}; sync .")
    wait_for_the_same_tree(work, guest)


@pytest.mark.parametrize("removal", ["rmdir d", "mv -T other d"])
def test_a_directory_that_is_made_again_works_while_the_old_is_open(proxy, work, guest, removal):
    require_program("inotifywait")
    held = []

    def hold_news(*said):
        if said[0] != Said.NEWS:
            return [guest_frame(*said)]
        held.append(guest_frame(*said))
        return []

    def release(*said):
        frames, held[:] = [*held, guest_frame(*said)], []
        return frames

    guest.sh("mkdir d other")
    with opened(work / "d", os.O_RDONLY) as old:
        with inotifywait(work, ".") as heard:
            guest.sh(removal)
            wait_until(lambda: {("DELETE", "d"), ("MOVED_TO", "d")} & set(heard()), "the removal")
            proxy.guest_rule = hold_news
            guest.sh("rm -rf d; mkdir d; touch d/f")
            with suppress(OSError):
                os.fstat(old)
            proxy.guest_rule = release
            guest.sh("mkdir last")
            wait_until(lambda: ("CREATE", "last") in heard(), "the news")
        assert os.listdir(work / "d") == ["f"]
        (work / "d/g").mkdir()


@pytest.mark.also_writeback
def test_a_file_that_is_finished_in_a_directorys_successor_shows_there(mount, guest):
    mnt = mount("cache_timeout=3600")
    work = mnt.at(guest)
    guest.sh("mkdir -p top/d")
    with open(work / "top/d/ours", "w") as file:
        guest.sh("rm -r top/d; mkdir top/d; touch top/d/theirs")
        wait_until((work / "top/d/theirs").exists)
        os.listdir(work / "top/d")
        file.write("ours")
    mnt.settle()
    assert guest.read("top/d/ours") == b"ours"
    wait_for_the_same_tree(work, guest)
