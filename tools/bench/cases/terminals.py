"""From a key to its echo, through `e2bctl shell`."""

import os
import select
import subprocess
import termios
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from ..case import Case
from ..links import FAR
from ..mounts import E2bfs
from ..system import MIB, Failed, background, run
from ..targets import Within
from ..trial import Trial

PATIENCE_SECONDS = 10
BETWEEN_KEYS = 0.02
KILL_LINE = b"\x15"


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def type(self, keys: bytes, until: bytes = b"") -> None:
        os.write(self._descriptor, keys)
        shown = b""
        with suppress(OSError):
            while until not in shown:
                if not select.select([self._descriptor], [], [], PATIENCE_SECONDS)[0]:
                    break
                shown += os.read(self._descriptor, 4096)
        if until not in shown:
            raise Failed(f"the terminal shows {shown[-200:]!r} and not {until!r}")

    def time_key(self) -> float:
        time.sleep(BETWEEN_KEYS)
        start = time.perf_counter()
        self.type(b"@", until=b"@")
        return time.perf_counter() - start


@contextmanager
def shell(mount: E2bfs) -> Iterator[Terminal]:
    ours, theirs = os.openpty()
    mount.trial.cleanup.callback(os.close, ours)
    # Wide, so that the shell never draws the line again.
    termios.tcsetwinsize(theirs, (24, 2000))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = {**mount.env, "TERM": "dumb"}
    with background(*mount.e2bctl, "shell", env=env, **streams) as process:
        os.close(theirs)
        terminal = Terminal(ours)
        # Until e2bctl has made the terminal raw, keys would be echoed here.
        terminal.type(b"", until=b"$ ")
        terminal.type(b"PS1='ready''>'\r", until=b"ready>")
        yield terminal
        terminal.type(KILL_LINE + b"exit\r")
        try:
            process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failed("the shell did not end")


def echo(trial: Trial) -> None:
    mount = E2bfs(trial)
    with shell(mount) as terminal:
        trial.take_delays(mount.pid, [terminal.time_key() for _ in range(trial.amount)])


def echo_during_upload(trial: Trial) -> None:
    mount, source = E2bfs(trial), trial.inputs.file(trial.amount)
    with shell(mount) as terminal, ThreadPoolExecutor(1) as pool:
        upload = pool.submit(run, "cp", source, mount.work / "file")
        delays = [terminal.time_key()]
        while not upload.done():
            delays.append(terminal.time_key())
        upload.result()
        trial.take_delays(mount.pid, delays)
    mount.check(source, "file")


CASES = [
    Case(
        "key",
        "from a key to its echo in `e2bctl shell`, nine in ten",
        30,
        "times",
        {FAR: {"e2bfs": echo}},
        [Within(0.05, link=FAR)],
    ),
    Case(
        "key-upload",
        "the same, during an upload",
        256 * MIB,
        "bytes",
        {FAR: {"e2bfs": echo_during_upload}},
        [Within(0.15, link=FAR)],
    ),
]
