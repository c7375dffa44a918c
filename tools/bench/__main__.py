"""The command line, and the loop over cases, links, contestants and repeats."""

import argparse
import fnmatch
import itertools
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import chart, report, results, servers
from .case import Case
from .cases import CASES
from .inputs import Inputs
from .results import Measurement
from .system import BUILD, Failed, Unavailable
from .trial import Trial


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description="Measures e2bfs beside its peers, and prints Markdown tables.",
        epilog="E2BFS_BUILD names the build directory, E2BFS_NODE a Node for the SDK, and "
        "E2BFS_TEST_URL with E2BFS_TEST_TOKEN an envd to use instead of e2bfs-sandbox.",
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names or patterns (default: all)")
    add("--list", action="store_true", help="list the cases")
    add("--repeat", type=int, default=3, metavar="N", help="runs of each (default: 3)")
    add("--link", choices=(servers.FAR, servers.LOOPBACK), help="only this link")
    add("--who", default="*", metavar="PATTERN,...", help="only these contestants")
    add("--scale", type=float, default=1, metavar="FACTOR", help="shrink the work, for a check")
    add("--no-samples", action="store_true", help="have slow contestants do all of the work")
    add("--directory", default="/var/tmp", help="for up to 20 GiB of files (default: /var/tmp)")
    add("--save", type=Path, metavar="FILE", help="add the measurements to this JSON file")
    add("--load", type=Path, nargs="+", metavar="FILE", help="run nothing: report on these files")
    add("--chart", type=Path, metavar="FILE", help="draw the first server's figures as SVG")
    arguments = parser.parse_args()

    if arguments.repeat < 1 or not 0 < arguments.scale <= 1:
        parser.error("--repeat must be at least 1, and --scale above 0 and at most 1")
    if not os.access(arguments.directory, os.W_OK):
        parser.error(f"{arguments.directory} cannot be written: choose another --directory")
    for pattern in arguments.cases:
        if not fnmatch.filter((case.name for case in CASES), pattern):
            parser.error(f"no case is named {pattern}: see --list")
    for pattern in arguments.who.split(","):
        if not any(fnmatch.filter(case.contestants, pattern) for case in CASES):
            parser.error(f"no contestant is named {pattern}: see --list")
    return arguments


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def attempt(case: Case, who: str, trial: Trial, full_amount: int) -> Measurement:
    error = None
    with trial.cleanup:
        try:
            case.contestants[who](trial)
        except (Failed, OSError) as failure:
            error = str(failure)
    return Measurement(
        machine=f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}",
        server="an external envd" if os.environ.get("E2BFS_TEST_URL") else "e2bfs-sandbox",
        case=case.name,
        link=trial.link,
        who=who,
        full_amount=full_amount,
        amount=trial.amount,
        seconds=round(trial.seconds, 6),
        cpu=round(trial.cpu, 3),
        rss=trial.rss,
        error=error,
        stored=trial.stored,
    )


def measure_case(
    case: Case, envd: servers.Envd, root: Path, arguments: argparse.Namespace
) -> Iterator[Measurement]:
    """Contestants take turns, so that a slow minute of the machine's is not one's alone."""
    inputs = Inputs(root / "inputs")
    links = [link for link in case.links if arguments.link in (None, link)]
    names = [who for who in case.contestants if matches(who, arguments.who.split(","))]
    full_amount = max(1, round(case.amount * arguments.scale))

    for _, link, who in itertools.product(range(arguments.repeat), links, names):
        sample = None if arguments.no_samples else case.samples.get(link, {}).get(who)
        amount = max(1, round(sample * arguments.scale)) if sample else full_amount
        print(f"{case.name}, {link}, {who}: ", end="", file=sys.stderr, flush=True)
        try:
            done = attempt(case, who, Trial(envd, inputs, root / who, link, amount), full_amount)
        except Unavailable as reason:
            print(f"skipped, as {reason}", file=sys.stderr)
            continue
        outcome = f"{report.quantity(amount, case.unit)} in {report.duration(done.seconds)}"
        print(f"failed: {done.error!a}" if done.error else outcome, file=sys.stderr)
        yield done


def measure(cases: list[Case], arguments: argparse.Namespace) -> Iterator[Measurement]:
    if not (BUILD / "build.ninja").exists():
        raise SystemExit(f"{BUILD} has no build: run `meson setup build && ninja -C build`")
    with tempfile.TemporaryDirectory(prefix="e2bfs-bench-", dir=arguments.directory) as root:
        with servers.envd(Path(root).resolve()) as envd:
            for case in cases:
                with tempfile.TemporaryDirectory(dir=root) as case_root:
                    yield from measure_case(case, envd, Path(case_root).resolve(), arguments)


def main() -> int:
    """Fails if e2bfs did. A missed target is only reported."""
    arguments = parse_arguments()
    cases = [case for case in CASES if matches(case.name, arguments.cases or ["*"])]
    if arguments.list:
        for case in cases:
            print(f"{case.name:20} {case.title} ({', '.join(case.contestants)})")
        return 0

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    saved = results.load(arguments.save) if arguments.save and arguments.save.exists() else []
    loaded = [measurement for path in arguments.load or () for measurement in results.load(path)]
    new = []
    for measurement in loaded if arguments.load else measure(cases, arguments):
        new.append(measurement)
        if arguments.save:
            results.save(arguments.save, saved + new)

    by_server = results.figures_by_server(saved + new)
    for machine in dict.fromkeys(measurement.machine for measurement in saved + new):
        print(f"Measured on {machine}.\n")
    for server, figures in by_server.items():
        print(report.markdown(cases, server, figures))
    if arguments.chart and by_server:
        arguments.chart.write_text(chart.svg(cases, next(iter(by_server.values()))))
    return any(m.error and m.who.startswith("e2bfs") for m in new)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
