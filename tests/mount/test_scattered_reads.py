"""Reading ahead is in proportion to what was used."""

import os
import sqlite3
from contextlib import closing
from random import Random

import pytest

from harness import require_program, run
from harness.link import FAR
from harness.rig import assert_same
from harness.trees import MIB, opened

SIZE = 96 * MIB


def places(count, size):
    return [(offset * size, size) for offset in Random(1).sample(range(SIZE // size), count)]


def in_order(start, length, size=65536):
    return [(offset, size) for offset in range(start, start + length, size)]


PATTERNS = {
    "twenty of 500 kB": places(20, 500_000),
    "twenty runs of small reads": [read for run in places(20, MIB // 2) for read in in_order(*run)],
    "a footer and one column": [(SIZE - 65536, 65536), *in_order(30 * MIB, 23 * MIB, MIB)],
    "a column in row groups": [(group * 12 * MIB, 2 * MIB) for group in range(8)],
    "backwards": in_order(80 * MIB, 8 * MIB, MIB // 2)[::-1],
    "two places in turn": [
        read for pair in zip(in_order(0, 6 * MIB), in_order(50 * MIB, 6 * MIB)) for read in pair
    ],
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_at_most_twice_what_was_asked_is_downloaded(rig, pattern):
    r = rig(**FAR)
    r.guest.sh(f"head -c {SIZE} /dev/urandom >file")
    content, reads = r.guest.read("file"), PATTERNS[pattern]
    with r.wire.measure() as moved, opened(r.work / "file", os.O_RDONLY) as file:
        for offset, size in reads:
            assert_same(os.pread(file, size, offset), content[offset:offset + size])
    assert moved.bytes_down <= 2 * sum(size for _, size in reads)


@pytest.mark.also_dormice
def test_a_sequential_read_fetches_each_byte_once_in_large_pieces(rig):
    r = rig(**FAR)
    r.guest.sh(f"head -c {SIZE} /dev/urandom >file")
    with r.wire.measure() as moved:
        assert run("cksum", r.work / "file").stdout.split()[:2] == r.guest.sh("cksum <file").split()
    assert moved.bytes_down < 1.02 * SIZE and moved.requests < SIZE / MIB


def query_by_index(r, found=100):
    """Returns what has moved, and the size of the database."""
    require_program("sqlite3")
    r.guest.sh(f"""sqlite3 db '
        create table rows (kind, padding);
        insert into rows select value % {50000 // found}, randomblob(900)
            from generate_series(1, 50000);
        create index by_kind on rows (kind)'
    """)
    with r.wire.measure() as moved, closing(sqlite3.connect(r.work / "db")) as database:
        rows = database.execute("select padding from rows where kind = 7").fetchall()
    assert len(rows) == found
    return moved, int(r.guest.stat("db", "%s"))


@pytest.mark.parametrize("settings", [{"rtt": 0.005}, {"rtt": 0.02, "rate": 2e6}], ids=str)
def test_an_indexed_query_moves_less_than_a_scan(rig, settings):
    moved, size = query_by_index(rig(**settings))
    assert moved.bytes_down < size / 2


def test_an_indexed_query_reads_through_its_gaps_where_round_trips_cost_more(rig):
    moved, size = query_by_index(rig(rtt=0.1, rate=125e6), found=400)
    assert moved.requests < 200 and moved.bytes_down < 1.05 * size
