"""What crosses the link, what is held in memory, and what status.json says of both."""

import errno
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import run, wait_until
from harness.rig import GIB, KIB, MIB, assert_same, noise


def on_disk(guest, name):
    return int(guest.stat(name, "%b")) * 512


def wait_until_quiet(wire):
    def quiet():
        with wire.measure() as moved:
            time.sleep(0.3)
        return moved.bytes_up + moved.bytes_down == 0

    wait_until(quiet, "the link to fall quiet")


def assert_within_budget(mnt, limit):
    memory = mnt.status()["memory"]
    assert 0 < memory["peak"] <= memory["limit"] <= limit


@pytest.mark.also_writeback
def test_changing_a_huge_file_moves_about_the_changed_bytes(rig):
    r = rig()
    r.guest.sh("echo head >huge; truncate -s 1G huge")
    change = noise(100 * KIB)
    with r.wire.measure() as moved:
        with open(r.work / "huge", "ab") as file:
            file.write(change)
        with open(r.work / "huge", "r+b") as file:
            file.seek(GIB // 2 + 1)
            file.write(change)
        os.truncate(r.work / "huge", GIB + 50 * KIB)
        r.mnt.settle()
    assert moved.bytes_up + moved.bytes_down < 4 * len(change)

    assert r.guest.stat("huge", "%s") == str(GIB + 50 * KIB)
    assert r.guest.sh("head -n 1 huge") == "head\n"
    assert_same(r.guest.run(f"tail -c {50 * KIB} huge").stdout, change[: 50 * KIB])
    middle = r.guest.run("dd if=huge bs=1M skip=512 count=1").stdout
    assert_same(middle, (b"\0" + change).ljust(MIB, b"\0"))
    assert on_disk(r.guest, "huge") < MIB


@pytest.mark.also_writeback
def test_holes_stay_holes(rig):
    r = rig()
    with open(r.local / "sparse", "wb") as file:
        for offset in (0, 300 * MIB):
            file.seek(offset)
            file.write(b"data")
        file.truncate(GIB)
    with r.wire.measure() as moved:
        r.finish(r.spawn("cp", r.local / "sparse", r.work / "sparse"))
    assert moved.bytes_up < MIB
    assert r.guest.stat("sparse", "%s") == str(GIB)
    assert r.guest.run("dd if=sparse bs=1M skip=300 count=1").stdout == b"data".ljust(MIB, b"\0")
    assert on_disk(r.guest, "sparse") < MIB


@pytest.mark.parametrize(
    "replacement",
    [
        "touch -r file new; mv new file",
        "cat new >file; touch -d @1700000000.75 file",
    ],
    ids=["renamed over", "rewritten"],
)
def test_a_file_replaced_during_a_download_gives_one_version_or_an_error(rig, replacement):
    r = rig("memory=8M")
    old, new = noise(16 * MIB, 1), noise(16 * MIB, 2)
    r.guest.write("file", old)
    r.guest.write("new", new)
    r.guest.sh("touch -d @1700000000.25 file")
    with open(r.work / "file", "rb", buffering=0) as file:
        content = file.read(MIB)
        wait_until_quiet(r.wire)
        r.guest.sh(replacement)
        try:
            while block := file.read(MIB):
                content += block
        except OSError as error:
            assert error.errno == errno.ESTALE
            old = old[: len(content)]
    assert_same(content, old)


def test_a_file_that_grows_during_a_download_reads_fine(rig):
    r = rig("memory=8M")
    content = noise(12 * MIB)
    r.guest.write("file", content)
    with open(r.work / "file", "rb", buffering=0) as file:
        blocks = []
        while block := file.read(2 * MIB):
            blocks.append(block)
            if len(blocks) < 5:
                r.guest.sh("echo more >>file")
    read = b"".join(blocks)
    assert_same(read, (content + b"more\n" * 4)[: max(len(read), len(content))])


def test_read_ahead_starts_small_and_stops_when_its_reader_goes(rig):
    r = rig(rate=40e6)
    r.guest.sh("truncate -s 1G huge")
    with r.wire.measure() as moved:
        run("head", "-c1", r.work / "huge")
        wait_until_quiet(r.wire)
    assert moved.bytes_down < 3 * MIB

    with r.wire.measure() as moved:
        run("dd", f"if={r.work / 'huge'}", "of=/dev/null", "bs=1M", "count=16")
        wait_until_quiet(r.wire)
    assert moved.bytes_down < 48 * MIB
    assert r.transfer("huge") is None
    wait_until(lambda: r.mnt.status()["memory"]["used"] < MIB, "the buffers to be given back")


@pytest.mark.timeout(120)
def test_64_copies_at_once_share_the_budget(rig):
    r = rig("memory=16M")
    source = r.source(noise(3 * MIB))
    r.finish(*[r.spawn("cp", source, r.work / str(n)) for n in range(64)])
    assert r.guest.sh("cksum * | cut -d' ' -f1,2 | uniq -c").split() == [
        "64",
        *run("cksum", source).stdout.split()[:2],
    ]
    r.finish(*[r.spawn("cmp", source, r.work / str(n)) for n in range(64)])
    assert_within_budget(r.mnt, 16 * MIB)


def test_1000_files_can_be_open_for_writing(rig):
    ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(ceiling, 4096), ceiling))
    r = rig("memory=8M")
    files = [open(r.work / f"{n:04}", "wb", buffering=0) for n in range(1000)]
    for n, file in enumerate(files):
        file.write(b"%d\n" % n)
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda file: file.close(), files))
    r.mnt.settle()
    assert r.guest.sh("cat *").split() == [str(n) for n in range(1000)]
    assert_within_budget(r.mnt, 8 * MIB)


def test_idle_readers_and_writers_starve_nobody(rig):
    r = rig("memory=8M")
    r.guest.sh("truncate -s 64M {1..12}")
    idle = []
    for n in range(1, 13):
        idle += [open(r.work / str(n), "rb"), open(r.work / f"new{n}", "wb", buffering=0)]
        idle[-2].read(2 * MIB)
        idle[-1].write(noise(900 * KIB))
    content = noise(12 * MIB)
    r.finish(r.spawn("cp", r.source(content), r.work / "file"))
    assert_same((r.work / "file").read_bytes(), content)
    for file in idle:
        file.close()
    assert_within_budget(r.mnt, 8 * MIB)


def test_a_big_copy_holds_up_neither_a_listing_nor_a_small_copy(rig):
    r = rig("memory=8M", rate=1e6)
    r.guest.sh("mkdir dir; touch dir/entry")
    big = r.spawn("cp", r.source(noise(32 * MIB)), r.work / "big")
    r.wait_for_progress("big")
    assert os.listdir(r.work / "dir") == ["entry"]
    (r.work / "small").write_bytes(noise(100 * KIB))
    wait_until(lambda: r.guest.exists("small"), "the small file", interval=0.1)
    assert r.wire.counters().bytes_up < 16 * MIB
    assert big.poll() is None, "the writer should be held back by the budget"
    r.wire.set(rate=0)
    r.finish(big)


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_status_shows_the_progress_of_a_transfer(rig, direction):
    r = rig(rate=1e6)
    size = 8 * MIB
    ends = [r.source(noise(size)), r.work / "file"]
    if direction == "download":
        r.guest.write("file", noise(size))
        ends.reverse()
    copy = r.spawn("cp", *ends)

    r.wait_for_progress("file")
    first = r.transfer("file")
    assert (first["direction"], first["retries"]) == (direction, 0)
    wait_until(lambda: r.transfer("file")["bytes"] > first["bytes"] + MIB, "more progress")
    later = r.transfer("file")
    assert later["bytes"] < size
    # The size of an upload is unknown until its writer has closed.
    assert later["total"] in ([size] if direction == "download" else [size, None])
    assert 0 < later["rate"] < 10e6
    r.wire.cut()
    wait_until(lambda: r.transfer("file")["retries"] > 0, "the retry to be counted")

    r.wire.set(rate=0)
    r.finish(copy)
    wait_until(lambda: r.transfer("file") is None, "the entry to go")
    assert r.mnt.counter(f"bytes_{direction}ed") >= size
    assert r.mnt.status()["errors"] == []
