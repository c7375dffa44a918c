"""What compresses crosses a slow link in fewer bytes, and nothing crosses it in more."""

import functools
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from harness import program, run, wait_until
from harness.rig import assert_same
from harness.trees import MIB, describe, random_bytes

SLOW = {"rtt": 0.01, "rate": 5e6}
# Any method does better than this on the table, even if it first has to measure the link.
PACKED = 0.65
DIRECTIONS = ["up", "down"]


@functools.cache
def table(size, seed=0):
    pick = Random(seed)
    places = ["Lisbon,Portugal,Europe", "Nairobi,Kenya,Africa", "Lima,Peru,South America"]
    states = ["delivered,paid by card", "returned,refund pending", "in transit,paid on account"]
    rows = (
        f"{n},2026-03-{pick.randint(1, 28):02},{pick.choice(places)},{pick.choice(states)}\n"
        for n in range(size // 50)
    )
    return "".join(rows).encode()[:size]


def carry(r, direction, content):
    """Copies a file and checks it. Returns the bytes on the link for each of its own."""
    ends = [r.source(content), r.work / "file"]
    if direction == "down":
        r.guest.write("file", content)
        ends = [r.work / "file", r.local / "copy"]
    with r.wire.measure() as moved:
        r.finish(r.spawn("cp", *ends))
    assert_same(r.guest.read("file") if direction == "up" else ends[1].read_bytes(), content)
    return (moved.bytes_up + moved.bytes_down) / len(content)


@pytest.mark.also_writeback
@pytest.mark.also_dormice
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_table_is_compressed(rig, direction):
    assert carry(rig(**SLOW), direction, table(10 * MIB)) < PACKED


@pytest.mark.also_old_envd
def test_a_table_arrives_whether_or_not_the_server_inflates(rig, mode):
    assert (carry(rig(**SLOW), "up", table(2 * MIB)) < PACKED) != mode.old_envd


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_compressed_transfer_outlives_the_guest(rig, private_server, direction):
    r = rig("memory=8M", server=private_server(), rtt=0.01, rate=1e6)
    content = table(12 * MIB)
    with ThreadPoolExecutor() as pool:
        carried = pool.submit(carry, r, direction, content)
        wait_until(lambda: (r.transfer("file") or {}).get("bytes", 0) > MIB, "some to be moved")
        program.send_signal(r.guest, "KILL")
        r.wire.set(rate=5e6)
        assert carried.result() < PACKED


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_compress_never_sends_every_byte(rig, direction):
    assert carry(rig("compress=never", **SLOW), direction, table(4 * MIB)) >= 1


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_what_does_not_compress_does_not_grow(rig, direction):
    # Headers and framing take 1.8%. News of other tests on the same server would take more.
    r = rig("compress=auto,no_events", **SLOW)
    assert carry(r, direction, random_bytes(6 * MIB)) < 1.02


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_choice_is_made_for_each_part(rig, direction):
    content = random_bytes(3 * MIB) + table(20 * MIB) + random_bytes(MIB + 1, 1)
    assert carry(rig(**SLOW), direction, content) < 0.75


@pytest.mark.also_writeback
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_compressed_transfer_resumes_after_cuts(rig, direction):
    r = rig(**SLOW)
    r.wire.set(cut_every=0.4)
    assert carry(r, direction, table(20 * MIB)) < 1
    assert r.wire.counters().cuts > 0


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_what_compresses_without_end_stays_within_the_budget(rig, direction):
    r = rig("memory=8M", **SLOW)
    assert carry(r, direction, b"x" * (40 * MIB)) < 0.2
    memory = r.mnt.status()["memory"]
    assert memory["peak"] <= memory["limit"]


def test_a_compressed_file_can_be_read_and_patched_anywhere(rig):
    r = rig(**SLOW)
    content, pick = bytearray(table(10 * MIB)), Random(1)
    r.guest.write("file", bytes(content))
    with open(r.work / "file", "r+b") as file:
        for _ in range(6):
            offset, size = pick.randrange(9 * MIB), pick.randrange(1, 700_000)
            file.seek(offset)
            assert_same(file.read(size), content[offset:offset + size])
            file.seek(offset + 7)
            file.write(table(size, 1))
            content[offset + 7:offset + 7 + len(table(size, 1))] = table(size, 1)
    r.mnt.settle()
    r.assert_holds("file", content)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_small_files_are_compressed(rig, direction):
    r = rig(**SLOW)
    (r.local / "tree").mkdir()
    for number in range(300):
        (r.local / f"tree/{number}.csv").write_bytes(table(20_000, number))
    ends = [r.local / "tree", r.work / "tree"]
    if direction == "down":
        r.guest.write("tar", run("tar", "-cC", r.local, "tree", text=False).stdout)
        r.guest.sh("tar -xf tar")
        ends = [r.work / "tree", r.local / "copy"]
    with r.wire.measure() as moved:
        r.mnt.ctl("batch", "cp", "-a", *ends)
    assert describe(ends[1]) == describe(r.guest, "tree") == describe(r.local / "tree")
    assert moved.bytes_up + moved.bytes_down < PACKED * 300 * 20_000


def test_a_listing_is_compressed(rig):
    r = rig(**SLOW)
    stem = "a-rather-long-name-" * 10
    r.guest.sh(f"mkdir d; cd d; seq -f {stem}%g 15000 | xargs touch")
    with r.wire.measure() as moved:
        assert len(list((r.work / "d").iterdir())) == 15000
    assert moved.bytes_down < PACKED * 15000 * len(stem)


def test_the_output_of_a_command_is_compressed(rig):
    r = rig(**SLOW)
    content = table(10 * MIB)
    r.guest.write("file", content)
    with r.wire.measure() as moved:
        assert_same(r.mnt.ctl("run", "cat", r.guest.path("file"), text=False).stdout, content)
    assert moved.bytes_down < PACKED * len(content)


def test_compressed_output_is_exact_after_cuts(rig):
    r = rig(**SLOW)
    content = table(10 * MIB) + random_bytes(MIB) + table(3 * MIB, 1)
    r.guest.write("file", content)
    r.wire.set(cut_every=0.4)
    assert_same(r.mnt.ctl("run", "cat", r.guest.path("file"), text=False).stdout, content)
    assert r.wire.counters().cuts > 0


def test_content_that_misleads_the_samples_is_read(rig):
    r = rig(rate=5e6, rtt=0.01)
    # The period is too long for deflate, and evenly spaced samples find the same bytes.
    content = random_bytes(MIB // 16) * 64
    r.guest.write("f", content)
    assert_same((r.work / "f").read_bytes(), content)
    assert r.mnt.status()["errors"] == []
