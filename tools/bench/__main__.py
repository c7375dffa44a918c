"""The command line, and the loop over cases."""

import argparse
import fnmatch
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import chart, links, report, results, servers
from .case import Case
from .cases import CASES
from .inputs import Inputs
from .referee import Referee, Rules
from .results import Measurement
from .system import BUILD


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description="Measures e2bfs beside its peers, and prints a page of Markdown.",
        epilog="E2BFS_BUILD names the build directory, E2BFS_BASELINE an earlier release's, "
        "E2BFS_NODE a Node for the SDK, and "
        "E2BFS_TEST_URL with E2BFS_TEST_TOKEN an envd to use instead of e2bfs-sandbox.",
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names or patterns (default: all)")
    add("--list", action="store_true", help="list the cases")
    add("--repeat", type=int, default=3, metavar="N", help="runs of each that count (default: 3)")
    add("--link", choices=links.TITLES, help="only this link")
    add("--who", default="*", metavar="PATTERN,...", help="only these contestants")
    add("--without", default="", metavar="PATTERN,...", help="not these cases or contestants")
    add("--scale", type=float, default=1, metavar="FACTOR", help="shrink the work, for a check")
    add("--brief", action="store_true", help="run long contestants that barely vary only once")
    add("--limit", type=float, default=300, metavar="SECONDS", help="for one run (default: 300)")
    add("--no-samples", dest="samples", action="store_false", help="all do all of the work")
    add("--directory", default="/var/tmp", help="for up to 15 GiB of files (default: /var/tmp)")
    add("--save", type=Path, metavar="FILE", help="add the measurements to this JSON file")
    add("--load", type=Path, nargs="+", metavar="FILE", help="run nothing: report on these files")
    add("--chart", type=Path, metavar="FILE", help="draw the figures as SVG")
    arguments = parser.parse_args()

    if arguments.repeat < 1 or not 0 < arguments.scale <= 1:
        parser.error("--repeat must be at least 1, and --scale above 0 and at most 1")
    if not os.access(arguments.directory, os.W_OK):
        parser.error(f"{arguments.directory} cannot be written: choose another --directory")
    for pattern in arguments.cases:
        if not fnmatch.filter((case.name for case in CASES), pattern):
            parser.error(f"no case is named {pattern}: see --list")
    for pattern in arguments.who.split(","):
        if not any(fnmatch.filter(case.names, pattern) for case in CASES):
            parser.error(f"no contestant is named {pattern}: see --list")
    for pattern in filter(None, arguments.without.split(",")):
        if not any(fnmatch.filter([case.name, *case.names], pattern) for case in CASES):
            parser.error(f"no case or contestant is named {pattern}: see --list")
    return arguments


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def chosen(case: Case, arguments: argparse.Namespace) -> list[tuple[str, str]]:
    """Pairs of a link and a contestant."""
    return [
        (link, who)
        for link, contestants in case.contestants.items()
        for who in contestants
        if arguments.link in (None, link) and matches(who, arguments.who.split(","))
        if not any(matches(name, arguments.without.split(",")) for name in (case.name, who))
    ]


def measure(cases: list[Case], arguments: argparse.Namespace) -> Iterator[Measurement]:
    if not (BUILD / "build.ninja").exists():
        raise SystemExit(f"{BUILD} has no build: run `meson setup build && ninja -C build`")
    with tempfile.TemporaryDirectory(prefix="e2bfs-bench-", dir=arguments.directory) as name:
        root = Path(name).resolve()
        rules = Rules(
            arguments.repeat, arguments.scale, arguments.limit, arguments.brief, arguments.samples
        )
        with servers.envd(root) as envd:
            referee = Referee(envd, Inputs(root / "inputs"), root, rules)
            for case in filter(lambda case: chosen(case, arguments), cases):
                start = time.monotonic()
                yield from referee.measure(case, chosen(case, arguments))
                print(f"{case.name} took {time.monotonic() - start:.0f} s in all", file=sys.stderr)


def main() -> int:
    """Fails if e2bfs did. A missed target is only reported."""
    arguments = parse_arguments()
    cases = [case for case in CASES if matches(case.name, arguments.cases or ["*"])]
    if arguments.list:
        for case in cases:
            print(f"{case.name:20} {case.title} ({', '.join(case.names)})")
        return 0

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    saved = results.load(arguments.save) if arguments.save and arguments.save.exists() else []
    loaded = [measurement for path in arguments.load or () for measurement in results.load(path)]
    new = []
    for measurement in loaded if arguments.load else measure(cases, arguments):
        new.append(measurement)
        if arguments.save:
            results.save(arguments.save, saved + new)

    figures = results.figures_of(saved + new, arguments.repeat)
    print(report.markdown(cases, figures), end="")
    if arguments.chart:
        arguments.chart.write_text(chart.svg(cases, figures))
    return not arguments.load and any(m.error and m.who.startswith("e2bfs") for m in new)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
