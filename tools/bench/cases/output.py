"""The output of commands and cells: one huge line, a flood that is polled, and a line's delay."""

import os
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from ..case import Case
from ..mounts import E2bfs
from ..servers import FAR, FAR_RTT, LOOPBACK
from ..system import MIB, Failed, Unavailable, expect
from ..targets import AtMost, Faster, Latency, Memory, Target
from ..trial import Trial

MB = 1000 * 1000
POLL_SECONDS = 0.01
ROW = "x" * 99 + "\n"
LINES = 100


def make_job(trial: Trial, mount: E2bfs, kind: str) -> Path:
    job = mount.path / kind / Path(trial.directory).name
    job.mkdir()
    trial.cleanup.callback(job.rmdir)
    return job


def finish(job: Path) -> None:
    if (job / "wait").read_text() == "0\n":
        return
    error = (job / "error").read_text().strip()
    raise (Unavailable if "no code interpreter" in error else Failed)(error)


def check_log(log: Path, row: str, size: int) -> None:
    """It must be that row, over and over."""
    block = row.encode() * (MB // len(row))
    expected = got = 0
    for _ in range(size // MB):
        expected = zlib.crc32(block, expected)
    with log.open("rb", buffering=0) as file:
        while piece := file.read(MIB):
            got = zlib.crc32(piece, got)
    expect(got, expected, "checksum of the output")


def line_source(trial: Trial) -> str:
    return f"print('x' * {trial.amount}, end='')"


def long_line(trial: Trial) -> None:
    mount = E2bfs(trial, "log_cache=4G")
    job = make_job(trial, mount, "code")
    (job / "source").write_text("'the kernel has started'")
    finish(job)
    with trial.measure(mount.pid):
        (job / "source").write_text(line_source(trial))
        finish(job)
    check_log(job / "stdout", "x", trial.amount)


def sdk_long_line(trial: Trial) -> None:
    expect(trial.measure_sdk("output.mjs", "cell", line_source(trial)), trial.amount, "characters")


def flood_script(trial: Trial) -> str:
    return f"yes {ROW.strip()} | head -c {trial.amount}"


@contextmanager
def polling(log: Path) -> Iterator[None]:
    """Looks at the log's size and its last lines again and again, as a progress display would."""
    over = threading.Event()

    def poll() -> None:
        with log.open("rb", buffering=0) as file:
            while not over.wait(POLL_SECONDS):
                size = os.fstat(file.fileno()).st_size
                os.pread(file.fileno(), 4096, max(size - 4096, 0))

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        yield
    finally:
        over.set()
        poller.join()


def flood(trial: Trial, polled: bool) -> None:
    # With less, e2bfs would leave some of the output in the sandbox until it is read.
    mount = E2bfs(trial, "log_cache=4G")
    job = make_job(trial, mount, "commands")
    with polling(job / "stdout") if polled else nullcontext(), trial.measure(mount.pid):
        (job / "cmd").write_text(flood_script(trial))
        finish(job)
    check_log(job / "stdout", ROW, trial.amount)


def sdk_flood(trial: Trial, action: str) -> None:
    expect(trial.measure_sdk("output.mjs", action, flood_script(trial)), trial.amount, "characters")


def line_delay(trial: Trial) -> None:
    """Each line is the time at which it was printed, so the server must share our clock."""
    mount = E2bfs(trial)
    job = make_job(trial, mount, "commands")
    script = f"sleep 0.5; for _ in {{1..{trial.amount}}}; do echo $EPOCHREALTIME; sleep 0.02; done"
    with (job / "stdout.follow").open() as output, trial.measure(mount.pid):
        (job / "cmd").write_text(script)
        delays = [time.time() - float(line) for line in output]
    finish(job)
    expect(len(delays), trial.amount, "lines")
    trial.seconds = sum(delays)


def targets(tenth: str | None) -> list[Target]:
    linear = [AtMost(12, case=tenth)] if tenth else []
    return [Memory(), Faster(2, ("sdk",)), *linear]


def line_case(name: str, megabytes: int, tenth: str | None = None) -> Case:
    title = "a cell prints one line"
    contestants = {"e2bfs": long_line, "sdk": sdk_long_line}
    return Case(name, title, megabytes * MB, "bytes", (LOOPBACK,), contestants, targets(tenth))


def flood_case(name: str, megabytes: int, tenth: str | None = None) -> Case:
    polled = "e2bfs polled"
    return Case(
        name,
        "a command's output, alone or polled every 10 ms",
        megabytes * MB,
        "bytes",
        (LOOPBACK,),
        {
            "e2bfs": partial(flood, polled=False),
            polled: partial(flood, polled=True),
            "sdk": partial(sdk_flood, action="command"),
            "sdk polled": partial(sdk_flood, action="polledCommand"),
        },
        [
            *targets(tenth),
            Memory(who=polled),
            Faster(2, ("sdk polled",), who=polled),
            AtMost(1.2, rival="e2bfs", who=polled),
        ],
    )


CASES = [
    line_case("line-22m", 22),
    line_case("line-220m", 220, tenth="line-22m"),
    line_case("line-2200m", 2200, tenth="line-220m"),
    flood_case("output-200m", 200),
    flood_case("output-2g", 2000, tenth="output-200m"),
    Case(
        "follow",
        "from a command's `echo` to a reader of `stdout.follow`",
        LINES,
        "lines",
        (FAR, LOOPBACK),
        {"e2bfs": line_delay},
        (Latency(FAR_RTT / 2 + 0.01, link=FAR), Latency(0.01)),
    ),
]
