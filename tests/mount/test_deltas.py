"""When new content replaces a file, only what changed crosses a slow link."""

import errno
import os

import pytest

from harness import program
from harness.rig import KIB
from harness.sides import shell
from harness.trees import MIB, random_bytes

SLOW = {"rtt": 0.01, "rate": 4e6}
SIZE = 16 * MIB
# Hashing runs beside the upload, so a loaded machine sends a little that it need not.
LITTLE = SIZE // 4

OLD = random_bytes(SIZE)
FRESH = random_bytes(100 * KIB + 1, 1)


def splice(content, offset, removed, added):
    return content[:offset] + added + content[offset + removed:]


def patched(content):
    for offset in (0, 5 * MIB + 3, len(content) - len(FRESH)):
        content = splice(content, offset, len(FRESH), FRESH)
    return content


EDITS = {
    "nothing": lambda: OLD,
    "patches": lambda: patched(OLD),
    "an insertion": lambda: splice(OLD, 2 * MIB + 1, 0, FRESH),
    "a byte in front": lambda: b"x" + OLD,
    "a deletion": lambda: splice(OLD, MIB + 1, 777_777, b""),
    "an append": lambda: OLD + FRESH,
    "halves swapped": lambda: OLD[SIZE // 2 + 1:] + OLD[: SIZE // 2 + 1],
    "several": lambda: splice(patched(OLD), 3 * MIB, 0, b"inserted"),
}
SAVES = {
    "cp": "cp {new} data.bin",
    "rsync": "rsync -I {new} data.bin",
    "a temporary name": "cp {new} data.bin.tmp; mv data.bin.tmp data.bin",
    "a backup first": "mv data.bin data.bin~; cp {new} data.bin; rm data.bin~",
    "an unrelated name": "ls -l >/dev/null; cp {new} tmp8kq2x; mv tmp8kq2x data.bin",
    "while reading it": "exec 3<data.bin; cp {new} sedAb12Cd; mv sedAb12Cd data.bin",
}


def replace(r, new, save="cp"):
    """Saves new content over OLD and checks it. Returns the bytes on the link, both ways."""
    r.guest.write("data.bin", OLD)
    with r.wire.measure() as moved:
        shell(r.work, "set -e; " + SAVES[save].format(new=r.source(new)))
        r.mnt.settle()
    r.assert_holds("data.bin", new)
    r.assert_left_with("data.bin")
    return moved.bytes_up + moved.bytes_down


@pytest.mark.parametrize("edit", EDITS)
def test_each_kind_of_edit_costs_little(rig, edit):
    assert replace(rig(**SLOW), EDITS[edit]()) < LITTLE


@pytest.mark.also_writeback
@pytest.mark.also_dormice
@pytest.mark.parametrize("save", SAVES)
def test_each_way_of_saving_costs_little(rig, save):
    assert replace(rig(**SLOW), EDITS["several"](), save) < LITTLE


def test_delta_never_sends_every_byte(rig):
    assert replace(rig("delta=never", rtt=0.01, rate=20e6), EDITS["patches"]()) >= SIZE


def test_an_unrelated_old_file_costs_next_to_nothing(rig):
    assert replace(rig("delta=auto", rtt=0.01, rate=20e6), random_bytes(SIZE, 2)) < 1.03 * SIZE


@pytest.mark.also_writeback
@pytest.mark.parametrize("save", ["cp", "rsync"])
def test_a_delta_resumes_after_cuts(rig, save):
    r = rig(**SLOW)
    r.wire.inject("cut", when="after", every=3)
    r.wire.set(cut_every=0.4)
    assert replace(r, EDITS["several"](), save) < 2 * LITTLE
    assert r.wire.counters().cuts + r.wire.counters().injected > 0


# Each keeps the old file's time, so that only its bytes can give it away.
MEDDLING = {
    "patched": "for mib in 1 7 9 15; do printf XX | dd of=$f bs=1M seek=$mib conv=notrunc; done",
    "rewritten": f"head -c {SIZE} /dev/urandom | dd of=$f bs=1M conv=notrunc",
    "shortened": "truncate -s 10000000 $f",
    "emptied": ": >$f",
    "replaced": f"head -c {SIZE} /dev/urandom >other; mv other $f",
    "removed": "rm $f",
}


@pytest.mark.also_writeback
@pytest.mark.parametrize(
    "name, meddling",
    [("data.bin", how) for how in ("patched", "rewritten", "emptied")]
    + [(".data.bin.Ab12Cd", how) for how in MEDDLING],
)
def test_the_old_file_may_change_meanwhile(rig, name, meddling):
    r = rig("memory=8M", **SLOW)
    r.guest.write("data.bin", OLD)
    new = EDITS["several"]()
    with r.wire.measure() as moved, open(r.work / name, "wb", buffering=0) as file:
        file.write(new[: 12 * MIB])
        r.guest.sh(f"f=data.bin; touch -r $f was; {MEDDLING[meddling]}; touch -cr was $f; rm was")
        file.write(new[12 * MIB:])
    os.rename(r.work / name, r.work / "data.bin")
    r.mnt.settle()
    r.assert_holds("data.bin", new)
    r.assert_left_with("data.bin")
    assert moved.bytes_up < (SIZE * 0.6 if meddling == "patched" else SIZE * 1.1)


def test_an_old_file_that_cannot_be_read_is_simply_replaced(rig):
    r = rig(rtt=0.01, rate=20e6)
    r.guest.write("data.bin", OLD)
    r.guest.sh("chmod 200 data.bin")
    r.finish(r.spawn("cp", r.source(EDITS["patches"]()), r.work / "data.bin"))
    r.assert_holds("data.bin", EDITS["patches"]())


def test_scattered_edits_and_holes_are_exact(rig):
    r = rig(**SLOW)
    new = bytearray(OLD)
    for offset in range(0, SIZE, 150_000):
        new[offset] ^= 1
    new[3 * MIB:5 * MIB] = bytes(2 * MIB)
    r.guest.write("data.bin", OLD)
    with r.wire.measure() as moved:
        r.finish(r.spawn("cp", "--sparse=always", r.source(new), r.work / "data.bin"))
    r.assert_holds("data.bin", new)
    assert moved.bytes_up < LITTLE


def test_what_is_written_twice_ends_as_it_was_written_last(rig):
    r = rig(**SLOW)
    r.guest.write("data.bin", OLD)
    new = bytearray(OLD)
    with open(r.work / "data.bin", "wb", buffering=0) as file:
        for offset in range(0, SIZE, MIB):
            first, last = (FRESH, OLD[offset:offset + MIB])[:: 1 if offset % (4 * MIB) else -1]
            for content in (first, last):
                os.pwrite(file.fileno(), content, offset)
                new[offset:offset + len(content)] = content
    r.mnt.settle()
    r.assert_holds("data.bin", new)


@pytest.mark.also_writeback
def test_a_delta_outlives_the_guest(rig, private_server):
    r = rig("memory=8M", server=private_server(), **SLOW)
    r.guest.write("data.bin", OLD)
    new = EDITS["several"]()
    with r.wire.measure() as moved, open(r.work / "data.bin", "wb", buffering=0) as file:
        file.write(new[: 10 * MIB])
        program.send_signal(r.guest, "KILL")
        file.write(new[10 * MIB:])
    r.mnt.settle()
    r.assert_holds("data.bin", new)
    r.assert_left_with("data.bin")
    assert moved.bytes_up < LITTLE


@pytest.mark.also_writeback
def test_a_delta_that_does_not_fit_fails_and_leaves_the_old_file(rig, small_disk):
    r = rig(server=small_disk(SIZE * 3 // 2), **SLOW)
    r.guest.write("data.bin", OLD)
    copy = r.spawn("cp", r.source(EDITS["several"]()), r.work / "data.bin")
    assert os.strerror(errno.ENOSPC) in r.complaint(copy)
    r.assert_left_with("data.bin")
    r.assert_holds("data.bin", OLD)
