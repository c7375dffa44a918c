"""Changes in the sandbox arrive as events: for the cache, for local watchers and for e2bctl."""

import json
import math
import os
import select
import threading
import time
from contextlib import contextmanager

import pytest

from harness import E2BCTL, quote, require_program, wait_until
from harness.sides import background, conversing, inotifywait, python, shell
from harness.support import pages_reclaimed

LONG_CACHE = "cache_timeout=3600"
STORM = """
import os
for package in range(100):
    os.makedirs(f"modules/{package}")
    for number in range(200):
        open(f"modules/{package}/{number}.js", "w").close()
"""


@pytest.fixture(autouse=True)
def inotify_tools():
    require_program("inotifywait")


def wait_to_hear(heard, *events):
    __tracebackhide__ = True
    wait_until(lambda: set(events) <= set(heard()), events, timeout=10)


@pytest.mark.also_writeback
@pytest.mark.also_dormice
def test_a_local_watcher_hears_every_kind_of_change(work, guest):
    guest.sh("mkdir sub; for name in edited removed moved mode sub/deep; do echo old >$name; done")
    shell(work, "ls -lR")
    with inotifywait(work, "-r", ".") as heard:
        for change, *events in [
            ("echo new >added", ("CREATE", "added")),
            ("echo more >>edited", ("MODIFY", "edited"), ("CLOSE_WRITE", "edited")),
            ("echo new >sub/deep", ("MODIFY", "sub/deep")),
            ("chmod 600 mode", ("ATTRIB", "mode")),
            ("mv moved sub/there", ("MOVED_FROM", "moved"), ("MOVED_TO", "sub/there")),
            ("rm removed", ("DELETE", "removed")),
            ("ln -s added link", ("CREATE", "link")),
            ("mkdir made", ("CREATE", "made"), ("ISDIR", "made")),
            ("rmdir made", ("DELETE", "made")),
        ]:
            guest.sh(change)
            wait_to_hear(heard, *events)


@pytest.mark.also_writeback
def test_a_watcher_of_one_file_hears_each_write_and_then_reads_it(work, guest):
    guest.write("a.js", "0")
    (work / "a.js").read_text()
    with inotifywait(work, "-e", "modify", "a.js") as heard:
        for version in "123":
            count = len(heard())
            guest.sh(f"printf {version} | dd of=a.js conv=notrunc")
            wait_until(lambda: len(heard()) > count, "the write to be heard", timeout=10)
            assert (work / "a.js").read_text() == version


@pytest.mark.also_writeback
def test_telling_local_watchers_changes_nothing_in_the_sandbox(work, guest, settle):
    guest.sh("touch removed moved")
    os.listdir(work)
    changes = ["-e", "create,delete,move,modify,attrib,close_write"]
    with inotifywait(work, ".") as heard_here, inotifywait(guest, *changes, ".") as heard_there:
        guest.sh("mkdir made; rm removed; mkdir removed; mv moved there; mkdir moved last")
        wait_to_hear(heard_here, ("CREATE", "last"))
        settle()
        guest.sh("mkdir end")
        wait_to_hear(heard_there, ("CREATE", "end"))
        assert len([kind for kind, _ in heard_there() if kind != "ISDIR"]) == 8
    assert sorted(os.listdir(work)) == ["end", "last", "made", "moved", "removed", "there"]


@pytest.mark.also_writeback
def test_a_change_of_our_own_is_heard_once(work, guest, settle):
    os.listdir(work)
    with inotifywait(work, "-e", "create,delete,move", ".") as heard:
        shell(work, "echo x >a; mv a b; rm b")
        settle()
        guest.sh("touch last")
        wait_to_hear(heard, ("CREATE", "last"))
        ours = [("CREATE", "a"), ("MOVED_FROM", "a"), ("MOVED_TO", "b"), ("DELETE", "b")]
        assert heard() == [*ours, ("CREATE", "last")]


@pytest.mark.also_dormice
@pytest.mark.parametrize("outage", [False, True], ids=["live", "during an outage"])
def test_the_cache_is_renewed_by_what_changed(rig, outage):
    r = rig(LONG_CACHE)
    r.guest.sh("mkdir -p d/e; cd d/e; echo old >edited; touch removed")
    look = "cd d/e; ls; cat edited"
    assert shell(r.work, look).stdout == b"edited\nremoved\nold\n"
    if outage:
        r.wire.down()
    r.guest.sh("cd d/e; echo new >edited; rm removed; touch added")
    r.wire.heal()
    wait_until(
        lambda: shell(r.work, look, check=False).stdout == b"added\nedited\nnew\n", timeout=10
    )


def test_what_has_not_changed_is_not_fetched_again(rig):
    require_program("git")
    r = rig()
    r.guest.sh("""
        for d in {1..20}; do mkdir -p $d/sub; for f in {1..25}; do echo $f >$d/sub/$f; done; done
        touch -d @1500000000 */sub/*
        git init -q .; git add .; git -c user.name=a -c user.email=a@example.com commit -qm all
    """)
    status = "git --no-optional-locks -c core.checkStat=minimal status --porcelain"
    reclaimed = pages_reclaimed()
    assert shell(r.work, status).stdout == b""
    r.guest.sh("echo changed >7/sub/7")
    time.sleep(1.5)
    fetched, began = r.mnt.counter("files_downloaded"), time.monotonic()
    with r.wire.measure() as moved:
        assert shell(r.work, status).stdout == b" M 7/sub/7\n"
    again = r.mnt.counter("files_downloaded") - fetched
    assert again <= pages_reclaimed() - reclaimed
    # A busy machine has to renew the directories again for each cache_timeout that it takes.
    rounds = math.ceil(time.monotonic() - began) + again
    assert moved.requests <= 4 * rounds and moved.bytes_down < 20_000 * rounds


WRITE_MAPPED = """
import mmap, os, time
mapping = mmap.mmap(os.open("d/f", os.O_RDWR), 0)
mapping[:3] = b"new"
print("written")
while not os.path.exists(os.environ["STOP"]):
    time.sleep(0.05)
"""


@pytest.mark.parametrize(
    "change",
    ["printf new >elsewhere/hard; echo written", python(WRITE_MAPPED)],
    ids=["through a hard link", "through a mapping"],
)
def test_a_change_that_raises_no_event_still_shows(work, guest, change):
    guest.sh("mkdir d elsewhere; printf old >d/f; ln d/f elsewhere/hard; touch -d @5 d/f")
    assert (work / "d/f").read_text() == "old"
    with background(guest, change) as writer:
        writer.wait_for("written")
        wait_until(lambda: (work / "d/f").read_text() == "new", "the change", timeout=10)


@pytest.mark.parametrize("start", [": >f", "rm f; : >f"])
def test_a_file_is_not_taken_for_empty_on_the_word_of_an_event(rig, start):
    far = rig(LONG_CACHE, rtt=0.3)
    far.guest.write("f", "old")
    shell(far.work, "ls -l")
    far.guest.sh(f"sleep 0.5; {start}; sleep 0.5; echo newer >>f")
    assert (far.work / "f").stat().st_size != 0


def test_a_storm_costs_little_and_leaves_the_cache_right(rig):
    r = rig(LONG_CACHE, "memory=8M")
    r.guest.sh("mkdir modules; echo old >busy")
    shell(r.work, "ls -lR; cat busy")
    with r.wire.measure() as moved:
        r.guest.sh(python(STORM) + "; for n in {1..20000}; do echo $n >>busy; done; touch last")
        wait_until((r.work / "last").exists, "the end of the storm", timeout=10)
    assert moved.bytes_up + moved.bytes_down < 1_000_000
    assert len(os.listdir(r.work / "modules")) == 100
    assert (r.work / "busy").read_bytes() == r.guest.read("busy")


@pytest.mark.timeout(150)
def test_an_unused_mount_sends_and_hears_nothing(rig):
    r = rig()
    shell(r.work, "echo x >f; ls -l; cat f; flock f true")
    r.mnt.settle()

    def silent_while_the_sandbox_works():
        with r.wire.measure() as moved:
            r.guest.sh("for n in 1 2 3 4 5 6; do echo $n >f; sleep 0.5; done")
            r.mnt.status()
        return moved.bytes_up + moved.bytes_down + moved.connections == 0

    wait_until(silent_while_the_sandbox_works, "the mount to fall silent", timeout=120)
    assert (r.work / "f").read_text() == "6\n"


@contextmanager
def watching(mnt, guest, *flags, path="."):
    """Yields the list of lines that e2bctl watch prints, once it is listening."""
    lines, enough = [], threading.Event()

    def collect():
        for line in watch.stdout:
            lines.append(line)
            if enough.is_set():
                break
        watch.stdout.close()

    def poke():
        guest.sh(f"cd {path}; mkdir poke; rmdir poke")
        return watch.poll() is not None

    command = [E2BCTL, "watch", *flags, mnt.at(guest) / path]
    with conversing(*command, env=mnt.env, errors="surrogateescape") as watch:
        collector = threading.Thread(target=collect)
        collector.start()
        try:
            wait_until(lambda: poke() or lines, "e2bctl watch to listen", interval=0.1)
            assert watch.poll() is None, watch.stderr.read()
            yield lines
        finally:
            # As under `| head`, it ends at the first line that nobody reads.
            enough.set()
            wait_until(poke, "e2bctl watch to end", interval=0.1)
            collector.join()


def events_in(lines, guest):
    """(event, path[, from]), with paths from the guest's directory, however they are spelled."""
    events = []
    for record in map(json.loads, list(lines)):
        paths = [record[key] for key in ("path", "from") if key in record]
        events.append((record["event"], *(p.split(f"{guest.name}/")[-1] for p in paths)))
    return events


@pytest.mark.also_dormice
def test_watch_reports_each_kind_of_change_at_any_depth(mnt, guest):
    guest.sh("mkdir -p old/deep; touch old/deep/f")
    with watching(mnt, guest, "--json") as lines:
        for change, event in [
            ("touch a", ("create", "a")),
            ("echo more >>old/deep/f", ("write", "old/deep/f")),
            ("chmod 600 old/deep/f", ("attrib", "old/deep/f")),
            ("mv a old/b", ("rename", "old/b", "a")),
            ("rm old/b", ("remove", "old/b")),
            ("mkdir -p x/y/z; touch x/y/z/born", ("create", "x/y/z/born")),
            ("mv x moved", ("rename", "moved", "x")),
            ("echo more >>moved/y/z/born", ("write", "moved/y/z/born")),
        ]:
            guest.sh(change)
            wait_to_hear(lambda: events_in(lines, guest), event)


def test_watch_keeps_to_its_path(mnt, guest):
    guest.sh("mkdir in in-not")
    with watching(mnt, guest, path="in") as lines:
        guest.sh("touch outside in-not/outside in/inside")
        wait_until(lambda: any("inside" in line for line in lines), "the line")
    assert "outside" not in "".join(lines)


def last_words_of_watch(r, path, change, outage):
    """All that a watch of the path reports of a change that ends it."""
    with open(r.mnt.path / "watch", "r+b", buffering=0) as file:
        file.write(f"{r.guest.path(path)}\n".encode())
        if outage:
            r.wire.down()
            time.sleep(0.2)
        r.guest.sh(change)
        r.wire.heal()
        text = b""
        while True:
            assert select.select([file], [], [], 10)[0], f"it goes on after {text}"
            if not (more := file.read(1 << 16)):
                return events_in(text.splitlines(), r.guest)
            text += more


@pytest.mark.parametrize("outage", [False, True], ids=["live", "during an outage"])
@pytest.mark.parametrize(
    "change",
    [
        "mv up/d up/d2; touch up/d2/x up/d2/before/x; mkdir up/d; touch up/d/y",
        "mv up up2; touch up2/d/x up2/d/before/x; mkdir -p up/d; touch up/d/y",
        "mv up/d d2; touch d2/x; rm -r d2",
        "mv up up2; touch up2/d/x; mv up2 up",
    ],
    ids=["itself", "an ancestor", "and removed", "and back"],
)
def test_watch_ends_when_its_directory_is_moved(rig, change, outage):
    r = rig()
    r.guest.sh("mkdir -p up/d")
    events = last_words_of_watch(r, "up/d", f"mkdir up/d/before; {change}", outage)
    assert events == [("create", "up/d/before"), ("remove", "up/d")]


@pytest.mark.parametrize("change", ["mv d d2; echo x >d2/f", "rm d/f; mv d d2", "rm -r d"])
def test_watch_of_a_file_ends_with_its_directory(rig, change):
    r = rig()
    r.guest.sh("mkdir d; touch d/f")
    assert last_words_of_watch(r, "d/f", change, outage=False) == [("remove", "d/f")]


def test_watch_ends_when_an_overflow_hides_the_move(rig):
    r = rig()
    r.guest.sh("mkdir d; touch d/a d/b")
    storm = """
import os
for n in range(int(open("/proc/sys/fs/inotify/max_queued_events").read()) + 1):
    os.utime("d/" + "ab"[n % 2])
"""
    events = last_words_of_watch(r, "d", f"{python(storm)}; mv d d2; mkdir d", outage=True)
    assert events[-1] == ("remove", "d")


def test_watch_goes_on_when_others_are_moved(mnt, guest):
    guest.sh("mkdir -p up/d/sub up/beside")
    with watching(mnt, guest, "--json", path="up/d") as lines:
        guest.sh("mv up/beside aside; mv up/d/sub out; mkdir up/d/last")
        wait_to_hear(lambda: events_in(lines, guest), ("create", "up/d/last"))


def test_watch_prints_any_name_as_text(mnt, guest):
    name = 'a "b"\n\x1b[2J\\ é'
    with watching(mnt, guest, "--json") as records, watching(mnt, guest) as lines:
        guest.sh(f"touch {quote(name)} $'\\xff' last")
        wait_to_hear(lambda: events_in(records, guest), ("create", "last"))
        wait_until(lambda: any("last" in line for line in lines), "the last line")
    for printed in (records, lines):
        assert "\x1b" not in "".join(printed) and "\udcff" not in "".join(printed)
        assert any("[2J" in line and "b" in line.split("[2J")[0] for line in printed)


def test_watch_names_a_path_that_is_not_there(mnt, work):
    failed = mnt.ctl("watch", work / "missing", check=False)
    assert failed.returncode == 1 and "missing" in failed.stderr


def test_watch_misses_and_repeats_nothing_across_cuts(rig):
    r = rig()
    with watching(r.mnt, r.guest, "--json") as lines:
        for n in range(5):
            r.wire.down()
            r.guest.sh(f"mkdir {n}-down")
            r.wire.heal()
            r.guest.sh(f"mkdir {n}-up")
            wait_until(lambda: ("create", f"{n}-up") in events_in(lines, r.guest), "the event")
    created = [event[1] for event in events_in(lines, r.guest) if event[0] == "create"]
    assert [name for name in created if name != "poke"] == r.guest.listdir()


def test_watch_reports_all_of_a_storm_or_an_overflow(rig):
    r = rig()
    with watching(r.mnt, r.guest, "--json") as lines:
        r.wire.set(silent=True)
        r.guest.sh(python(STORM))
        r.wire.heal()

        def heard_a_later_change():
            r.guest.sh("mkdir later; rmdir later")
            return any("later" in line for line in lines)

        wait_until(heard_a_later_change, "events to go on", interval=0.2)
    events = events_in(lines, r.guest)
    files = {event[1] for event in events if event[0] == "create" and event[1].endswith(".js")}
    assert len(files) == 20_000 or "overflow" in {event[0] for event in events}
