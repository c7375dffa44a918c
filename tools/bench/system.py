"""Programs, processes and units."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MB = 1000 * 1000

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("E2BFS_BUILD", REPO / "build")).resolve()
E2BCTL = BUILD / "tools/e2bctl/e2bctl"
SANDBOX = BUILD / "tools/sandbox/e2bfs-sandbox"
LINKSIM = BUILD / "tools/linksim/e2bfs-linksim"

Word = str | Path


class Failed(Exception):
    """The contestant did not do the work, or did it wrong. This is a result."""


class Unavailable(Exception):
    """The contestant is not installed. The message says how to get it."""


def require(program: str, source: str) -> str:
    path = shutil.which(program)
    if not path:
        raise Unavailable(f"{program} is missing: install {source}")
    return path


def environment(**variables: str) -> dict[str, str]:
    """The caller's, with no account and no proxy, so that nothing leaves for a real service."""
    foreign = re.compile(r"E2B_.*|.*_proxy", re.IGNORECASE)
    kept = {key: value for key, value in os.environ.items() if not foreign.fullmatch(key)}
    return {**kept, "E2B_API_URL": "http://127.0.0.1:1", **variables}


def run(*command: Word, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    """Returns the output of a command that must succeed."""
    done = subprocess.run(
        command, input=stdin, env=env or environment(), capture_output=True, errors="replace"
    )
    if done.returncode != 0:
        # Node ends with a stack trace, and names the cause above it.
        thrown = re.search(r"^\w*Error\b.*", done.stderr, re.MULTILINE)
        cause = thrown[0] if thrown else done.stderr.strip()
        raise Failed(f"exit status {done.returncode}: {cause[-300:]}")
    return done.stdout


def shell(script: str, *arguments: Word) -> str:
    return run("bash", "-euo", "pipefail", "-c", script, "bash", *arguments)


@contextmanager
def background(*command: Word, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Runs a program for the length of a block. The options are those of Popen."""
    options.setdefault("env", environment())
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


def first_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    line = process.stdout.readline()
    if not line:
        raise Failed(f"{process.args!r} did not start")
    return str(line)


def wait_until(condition: Callable[[], bool], what: str, timeout: float = 600) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise Failed(f"waited {timeout} s for {what}")
        time.sleep(0.005)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises Failed in the block, and again now and then in case its tidying up hangs too."""

    def give_up(*_: object) -> None:
        raise Failed(f"took over {seconds:g} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds, 15)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_rss(pid: int) -> int:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not peak:
        raise Failed("the filesystem has died")
    return int(peak[1]) * KIB


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise Failed(f"wrong {what}: {found!r:.80} instead of {wanted!r:.80}")
