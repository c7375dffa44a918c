"""Template builds, from the first look at the context to the server's "ready"."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random

from ..case import Case, Contestant
from ..inputs import digest
from ..links import LOOPBACK
from ..results import Figure, Figures
from ..system import (
    E2BCTL,
    GIB,
    KIB,
    MIB,
    REPO,
    background,
    environment,
    expect,
    first_line,
    require,
)
from ..targets import Faster, Target
from ..trial import Trial

# The distribution's Python is the one that has pytest, which the double imports.
DOUBLE = ("/usr/bin/python3", "-B", "-m", "harness.serve_builds")


@dataclass(frozen=True)
class Stores(Target):
    """At most so many times the bytes that another contestant stores."""

    times: float
    rival: str

    def wish(self) -> str:
        return f"an archive at most {self.times:g}× the size of {self.rival}'s"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool] | None:
        other = figures.get((case, self.link, self.rival))
        if not other or not other.stored:
            return None
        return f"{ours.stored / other.stored:.2f}×", ours.stored <= self.times * other.stored


def large_file(trial: Trial, data: Path) -> None:
    data.mkdir(parents=True)
    os.link(trial.inputs.file(trial.amount), data / "weights")


def source_tree(trial: Trial, data: Path) -> None:
    """Pieces of this project's own code, 4 KiB long on average."""
    sources = sorted([*REPO.glob("fs/**/*.c"), *REPO.glob("tools/**/*.py")])
    code, random = b"".join(map(Path.read_bytes, sources)), Random(0)
    for number in range(trial.amount):
        path = data / f"package{number // 1000}/module{number // 20}/file{number}.c"
        if number % 20 == 0:
            path.parent.mkdir(parents=True)
        start = random.randrange(len(code))
        end = start + int(random.expovariate(1 / (4 * KIB)))
        path.write_bytes(code[start:end])


@contextmanager
def control_plane(trial: Trial, context: Path) -> Iterator[dict[str, str]]:
    """Yields the variables for a build, and afterwards checks what it stored."""
    require("minio", "minio-server from conda-forge, as tools/check does")
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = environment(PYTHONPATH=str(REPO / "tests"))
    with background(*DOUBLE, trial.scratch, env=env, **options) as double:
        try:
            yield json.loads(first_line(double))
        finally:
            sizes = double.communicate()[0]
    trial.stored = sum(map(int, sizes.split()))
    expect(digest(trial.scratch / "unpacked/data"), digest(context / "data"), "archive")


def e2bctl(trial: Trial, context: Path, variables: dict[str, str]) -> None:
    """With 256 MiB of address space, and unable to write a byte to any file."""
    limits = (require("prlimit", "util-linux"), f"--as={256 * MIB}", "--fsize=0")
    trial.measure_program(*limits, E2BCTL, "build", "bench", context, **variables)


def sdk(trial: Trial, context: Path, variables: dict[str, str]) -> None:
    trial.measure_sdk("template.mjs", context, **variables)


def contestants(fill: Callable[[Trial, Path], None]) -> dict[str, Contestant]:
    def contestant(build: Callable[[Trial, Path, dict[str, str]], None]) -> Contestant:
        def attempt(trial: Trial) -> None:
            context = trial.inputs.root / f"{fill.__name__}-{trial.amount}"
            if not context.exists():
                fill(trial, context / "data")
                (context / "Dockerfile").write_text("FROM debian:12\nCOPY data /data\n")
            with control_plane(trial, context) as variables:
                build(trial, context, variables)

        return attempt

    return {"e2bfs": contestant(e2bctl), "sdk": contestant(sdk)}


CASES = [
    Case(
        "template-large",
        "build a template from one file",
        GIB // 2,
        "bytes",
        {LOOPBACK: contestants(large_file)},
        [Faster(8, ("sdk",))],
        once={LOOPBACK: ("sdk",)},
    ),
    Case(
        "template-sources",
        "build a template from a source tree",
        20_000,
        "files",
        {LOOPBACK: contestants(source_tree)},
        [Faster(3, ("sdk",)), Stores(1.3, "sdk")],
        once={LOOPBACK: ("sdk",)},
    ),
]
