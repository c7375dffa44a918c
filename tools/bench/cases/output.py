"""The output of commands and cells: one huge line, a flood, and a line's delay."""

import os
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from ..case import Case
from ..links import FAR, LOOPBACK, RTT
from ..mounts import E2bfs
from ..system import MB, MIB, Failed, Unavailable, expect
from ..targets import AtMost, Faster, Within
from ..trial import Trial

POLL_SECONDS = 0.01
ROW = "x" * 99 + "\n"
POLLED = "e2bfs-polled"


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


def sdk_flood(trial: Trial) -> None:
    length = trial.measure_sdk("output.mjs", "command", flood_script(trial))
    expect(length, trial.amount, "characters")


def line_delay(trial: Trial) -> None:
    """Each line is the time at which it was printed, so the server must share our clock."""
    mount = E2bfs(trial)
    job = make_job(trial, mount, "commands")
    script = f"sleep 0.5; for _ in {{1..{trial.amount}}}; do echo $EPOCHREALTIME; sleep 0.02; done"
    with (job / "stdout.follow").open() as output:
        (job / "cmd").write_text(script)
        delays = [time.time() - float(line) for line in output]
    finish(job)
    expect(len(delays), trial.amount, "lines")
    trial.take_delays(mount.pid, delays)


CASES = [
    Case(
        "cell",
        "a cell prints one line",
        220 * MB,
        "bytes",
        {LOOPBACK: {"e2bfs": long_line, "sdk": sdk_long_line}},
        [Faster(2, ("sdk",))],
    ),
    Case(
        "output",
        "a command's output",
        100 * MB,
        "bytes",
        {
            LOOPBACK: {
                "e2bfs": partial(flood, polled=False),
                POLLED: partial(flood, polled=True),
                "sdk": sdk_flood,
            }
        },
        [Faster(2, ("sdk",)), AtMost(1.2, rival="e2bfs", who=POLLED)],
        once={LOOPBACK: ("sdk",)},
    ).no_worse(LOOPBACK),
    Case(
        "follow",
        "from `echo` to a reader of `stdout.follow`, nine in ten",
        50,
        "lines",
        {FAR: {"e2bfs": line_delay}},
        [Within(RTT / 2 + 0.01, link=FAR)],
    ),
]
