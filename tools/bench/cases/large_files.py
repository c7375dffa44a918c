"""Large files, in and out: whole, compressed, as a delta, and in pieces."""

import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

from ..case import Case, Contestant
from ..inputs import Inputs, digest, digest_script
from ..links import FAR, LOOPBACK, SLOW
from ..mounts import E2bfs, Mount, on_mounts
from ..rsync import Daemon
from ..system import GIB, MB, MIB, expect, require, run
from ..targets import AtMost, Faster, FillsLink, Moves, SameMemory, Within
from ..trial import Trial

COPIES = 64
UNCOMPRESSED = "e2bfs-uncompressed"

# Makes a local file of some size.
Content = Callable[[Inputs, int], Path]


def write(trial: Trial, mount: Mount, content: Content = Inputs.file) -> None:
    source = content(trial.inputs, trial.amount)
    with trial.measure(mount.pid):
        run("cp", source, mount.work / "file")
        mount.settle(source, "file")
    mount.check(source, "file")


def read(trial: Trial, mount: Mount, content: Content = Inputs.file) -> None:
    source, copy = content(trial.inputs, trial.amount), trial.scratch / "copy"
    mount.place(source, "file")
    with trial.measure(mount.pid):
        mount.copy_out("file", copy)
    expect(digest(copy), digest(source), "bytes")


def overwrite(trial: Trial, mount: Mount) -> None:
    mount.place(trial.inputs.file(trial.amount, seed=1), "file")
    write(trial, mount)


def round_trip(trial: Trial, mount: Mount) -> None:
    source, copy = trial.inputs.file(trial.amount), trial.scratch / "copy"
    write(trial, mount)
    # Or the kernel might answer from the pages that it has just written.
    run("dd", f"if={mount.work / 'file'}", "iflag=nocache", "count=0")
    with trial.measure(mount.pid):
        mount.copy_out("file", copy)
    expect(digest(copy), digest(source), "bytes")


def write_many(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.file(trial.amount // COPIES)
    names = [f"file{number}" for number in range(COPIES)]
    with ThreadPoolExecutor(COPIES) as pool, trial.measure(mount.pid):
        list(pool.map(lambda name: run("cp", source, mount.work / name), names))
    expect({mount.digest(name) for name in names}, {digest(source)}, "bytes on the server")


def update(trial: Trial, mount: Mount) -> None:
    new = trial.inputs.edited(trial.amount)
    mount.place(trial.inputs.file(trial.amount), "file")
    with trial.count_traffic(), trial.measure(mount.pid):
        run(require("rsync", "rsync"), new, mount.work / "file")
    mount.check(new, "file")


def daemon_update(trial: Trial) -> None:
    new, daemon = trial.inputs.edited(trial.amount), Daemon(trial)
    daemon.place(trial.inputs.file(trial.amount), "file")
    with trial.count_traffic():
        daemon.measure(new, daemon.url("file"))
    expect(digest(daemon.served / "file"), digest(new), "bytes on the server")


def daemon_write(trial: Trial, flags: str = "-W", content: Content = Inputs.file) -> None:
    source, daemon = content(trial.inputs, trial.amount), Daemon(trial)
    daemon.measure(flags, source, daemon.url("file"))
    expect(digest(daemon.served / "file"), digest(source), "bytes on the server")


def daemon_read(trial: Trial, flags: str = "-W", content: Content = Inputs.file) -> None:
    source, daemon = content(trial.inputs, trial.amount), Daemon(trial)
    daemon.place(source, "file")
    daemon.measure(flags, daemon.url("file"), trial.scratch / "copy")
    expect(digest(trial.scratch / "copy"), digest(source), "bytes")


def sdk_write(trial: Trial) -> None:
    source, target = trial.inputs.file(trial.amount), f"{trial.directory}/file"
    trial.measure_sdk("files.mjs", "write", source, target)
    expect(trial.envd.shell(digest_script(target)), digest(source), "bytes on the server")


def sdk_read(trial: Trial) -> None:
    source, copy = trial.inputs.file(trial.amount), trial.scratch / "copy"
    trial.envd.place(source, f"{trial.directory}/file")
    trial.measure_sdk("files.mjs", "read", copy, f"{trial.directory}/file")
    expect(digest(copy), digest(source), "bytes")


def checksum(path: Path, offsets: list[int], size: int) -> int:
    total = 0
    with path.open("rb", buffering=0) as file:
        for offset in offsets:
            total = zlib.crc32(os.pread(file.fileno(), size, offset), total)
    return total


def read_pieces(trial: Trial, pieces: int, spread: int) -> None:
    """trial.amount in so many reads, from a file that is `spread` times as large."""
    size, mount = trial.amount // pieces, E2bfs(trial)
    source = trial.inputs.file(trial.amount * spread)
    offsets = [size * place for place in Random(0).sample(range(pieces * spread), pieces)]
    mount.place(source, "file")
    with trial.count_traffic(), trial.measure(mount.pid):
        found = checksum(mount.work / "file", offsets, size)
    expect(found, checksum(source, offsets, size), "bytes")


def whole_case(
    name: str, title: str, work: Callable[..., None], daemon: Contestant, sdk: Contestant
) -> Case:
    return Case(
        name,
        title,
        512 * MIB,
        "bytes",
        {
            FAR: {**on_mounts(work, "e2bfs", "sshfs", "rclone"), "rsync": daemon, "sdk": sdk},
            LOOPBACK: on_mounts(work, "e2bfs", "sshfs"),
        },
        [Faster(1, ("sshfs",))],
        samples={FAR: {"sdk": 128 * MIB}} if sdk is sdk_read else {},
        once={FAR: ("e2bfs", "sshfs", "rclone", "rsync", "sdk")},
    )


def full_link_case(name: str, title: str, work: Callable[[Trial, Mount], None]) -> Case:
    contestants = {FAR: on_mounts(work, "e2bfs")}
    return Case(name, title, GIB, "bytes", contestants, [FillsLink(0.95, link=FAR)])


def table_case(
    name: str, title: str, work: Callable[..., None], daemon: Callable[..., None]
) -> Case:
    copy = partial(work, content=Inputs.table)
    rsync = partial(daemon, flags="-z", content=Inputs.table)
    return Case(
        name,
        title,
        27 * MB,
        "bytes",
        {
            SLOW: {**on_mounts(copy, "e2bfs"), "rsync": rsync},
            FAR: on_mounts(copy, "e2bfs", UNCOMPRESSED),
        },
        [AtMost(1.2, rival="rsync", link=SLOW), AtMost(1, rival=UNCOMPRESSED, link=FAR)],
    )


def pieces_case(name: str, title: str, amount: int, pieces: int, spread: int) -> Case:
    contestants = {FAR: {"e2bfs": partial(read_pieces, pieces=pieces, spread=spread)}}
    return Case(name, title, amount, "bytes", contestants, [Moves("received", 2, link=FAR)])


CSV_WRITE = table_case("csv-write", "a CSV file to the server", write, daemon_write)
DELTA = Case(
    "delta",
    "`rsync` of a file with three patches and an insertion of 100 kB",
    64 * MIB,
    "bytes",
    {SLOW: {**on_mounts(update, "e2bfs"), "rsync": daemon_update}},
    [Within(1.5, link=SLOW), Moves("sent", 0.03, link=SLOW)],
)
ROUND_TRIP = Case(
    "round-trip",
    "one file to the server and back",
    100 * MIB,
    "bytes",
    {LOOPBACK: on_mounts(round_trip, "e2bfs")},
)

CASES = [
    whole_case("write", "one file to the server", write, daemon_write, sdk_write),
    whole_case("read", "one file from the server", read, daemon_read, sdk_read).no_worse(LOOPBACK),
    full_link_case("write-1g", "one file to the server", write),
    full_link_case("overwrite-1g", "the same, over an unrelated one", overwrite),
    full_link_case("read-1g", "one file from the server", read),
    CSV_WRITE,
    CSV_WRITE.tenfold(FAR),
    table_case("csv-read", "a CSV file from the server", read, daemon_read),
    DELTA,
    DELTA.tenfold(SLOW),
    pieces_case("scattered", "twenty reads at random places", 10 * MB, pieces=20, spread=25),
    pieces_case("column", "one stretch of a larger file", 23 * MIB, pieces=1, spread=10),
    ROUND_TRIP,
    ROUND_TRIP.tenfold(LOOPBACK, SameMemory(ROUND_TRIP.name)),
    Case(
        "many-copies",
        f"{COPIES} `cp` at once",
        COPIES * 8 * MIB,
        "bytes",
        {LOOPBACK: on_mounts(write_many, "e2bfs")},
    ).no_worse(LOOPBACK),
]
