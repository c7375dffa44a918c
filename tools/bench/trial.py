"""One contestant's one attempt at a case, and the means to measure it."""

import json
import math
import mmap
import os
import secrets
import shlex
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from .inputs import Inputs
from .links import LOOPBACK, Simulator, simulate
from .servers import Envd
from .system import (
    BUILD,
    GIB,
    KIB,
    MIB,
    REPO,
    Unavailable,
    Word,
    cpu_seconds,
    environment,
    peak_rss,
    require,
    run,
)

SDK_SCRIPTS = Path(__file__).parent / "sdk"
MOST_WARMED = 4 * GIB
# What was asked for and never used is still on its way when the work ends.
LINGER_SECONDS = 0.3


class Trial:
    """A contestant sets up, does `amount` of the work under one of the measure methods, and
    raises Failed unless the outcome is right. Whatever it puts on `cleanup` ends with the trial.
    """

    def __init__(self, envd: Envd, inputs: Inputs, root: Path, link: str, amount: int) -> None:
        self.envd = envd
        self.inputs = inputs
        self.scratch = Path(tempfile.mkdtemp(dir=root))  # An empty local directory.
        self.link = link
        self.amount = amount
        self.build = BUILD
        self.cleanup = ExitStack()
        self.seconds = self.cpu = 0.0
        self.rss = self.guest_rss = 0
        self.sent = self.received = self.requests = 0
        self._simulator: Simulator | None = None
        self.stored = 0  # Bytes on the server, where a case compares those.
        self.cleanup.callback(shutil.rmtree, self.scratch)

    def reach(self, url: str) -> str:
        """The URL of a server over this trial's link."""
        if self.link == LOOPBACK:
            return url
        self._simulator = self.cleanup.enter_context(simulate(self.link, url))
        return self._simulator.url

    @cached_property
    def url(self) -> str:
        """Of the envd, over this trial's link."""
        return self.reach(self.envd.url)

    @cached_property
    def directory(self) -> str:
        """An empty directory in the sandbox."""
        name = f"bench-{secrets.token_hex(6)}"
        path = self.envd.shell(f"cd; mkdir {name}; cd {name}; pwd").rstrip("\n")
        self.cleanup.callback(self.envd.shell, f"rm -rf {shlex.quote(path)}")
        return path

    def warm_up(self) -> None:
        """A virtual machine may hand free memory back to its host, and pays dearly to touch it
        again. Whoever went first would pay for the others, so it is touched before every run.
        """
        if self.amount >= MIB:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
            mmap.mmap(-1, min(3 * self.amount, MOST_WARMED), flags).close()

    @contextmanager
    def measure(self, pid: int) -> Iterator[None]:
        """Adds the time of a block, and the CPU time and peak RSS of the filesystem serving it."""
        self.warm_up()
        cpu, start = cpu_seconds(pid), time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
        self.cpu += cpu_seconds(pid) - cpu
        self.rss = max(self.rss, peak_rss(pid))

    def measure_each(self, pid: int, step: Callable[[int], object], count: int) -> None:
        """Takes the median time of a step. A first one, not timed, opens the connections."""
        times = []
        for number in range(count + 1):
            start = time.perf_counter()
            step(number)
            times.append(time.perf_counter() - start)
        self.seconds = statistics.median(times[1:])
        self.rss = peak_rss(pid)

    def take_delays(self, pid: int, delays: list[float]) -> None:
        """Takes the time that nine in ten of some delays stayed within."""
        self.seconds = sorted(delays)[math.ceil(0.9 * len(delays)) - 1]
        self.rss = peak_rss(pid)

    @contextmanager
    def count_traffic(self) -> Iterator[None]:
        """Takes what crosses the link because of a block."""
        assert self._simulator
        before = self._simulator.counters()
        yield
        time.sleep(LINGER_SECONDS)
        after = self._simulator.counters()
        self.sent, self.received, self.requests = (
            after[name] - before[name] for name in ("bytes_up", "bytes_down", "requests")
        )

    def measure_program(self, *command: Word, stdin: str = "", **variables: str) -> str:
        """Adds the time, CPU time and peak RSS of a program. Returns its output."""
        # A child of ours would start with our own peak RSS, so a small program is put in between.
        usage = self.scratch / "usage"
        meter = (require("time", "the time package"), "-f", "%U %S %M", "-o", usage)
        self.warm_up()
        start = time.perf_counter()
        output = run(*meter, *command, env=environment(**variables), stdin=stdin)
        self.seconds += time.perf_counter() - start
        user, system, rss = usage.read_text().split()
        self.cpu += float(user) + float(system)
        self.rss = max(self.rss, int(rss) * KIB)
        return output

    def measure_sdk(self, script: str, *arguments: Word, **variables: str) -> object:
        """Runs a script of sdk/, which calls measure() of common.mjs, and returns its result.

        The time is the script's own, so that Node's start is not held against the SDK.
        """
        node = require(os.environ.get("E2BFS_NODE", "node"), "Node 22.19 or later")
        if tuple(map(int, run(node, "--version").lstrip("v").split(".")[:2])) < (22, 19):
            raise Unavailable("the SDK needs Node 22.19 or later: name one in E2BFS_NODE")
        if not (REPO / "tests/node_modules/e2b").exists():
            raise Unavailable("the SDK is missing: tools/check installs it")

        before = self.seconds
        variables = {"E2BFS_URL": self.url, "E2BFS_TOKEN": self.envd.token, **variables}
        output = self.measure_program(node, SDK_SCRIPTS / script, *arguments, **variables)
        report = json.loads(output.splitlines()[-1])
        self.seconds = before + report["seconds"]
        return report.get("result")
