"""Figures as a page of Markdown: one table of times, and one of targets."""

from collections.abc import Iterable, Iterator, Sequence

from .case import Case
from .links import RTT, TITLES
from .results import Figure, Figures
from .system import MB, MIB
from .targets import CEILINGS

COLUMNS = ("e2bfs", "e2bfs-writeback", "sshfs", "rclone", "rsync", "sdk")
# Runs that differ by more than this share of their median are shown with their range.
STEADY = 0.2


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def quantity(amount: int, unit: str) -> str:
    if amount == 1 and unit == "times":
        return "once"
    if unit != "bytes":
        return f"{amount:,} {unit}"
    return f"{amount // MIB:,} MiB" if amount % MIB == 0 else f"{amount / MB:,.3g} MB"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (" ".join(cell.replace("|", "\\|").split()) for cell in cells)
        return "| " + " | ".join(escaped) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def entries(case: Case, link: str, figures: Figures) -> list[tuple[str, Figure]]:
    """The contestants that were measured, if one of ours is among them."""
    names = [who for who in case.contestants[link] if (case.name, link, who) in figures]
    if not any(who.startswith("e2bfs") for who in names):
        return []
    return [(who, figures[case.name, link, who]) for who in names]


def time_cell(figure: Figure | None, repeats: int) -> str:
    if not figure:
        return ""
    if figure.error:
        return "failed"
    cell = duration(figure.seconds) + " \\*" * (figure.amount != figure.full_amount)
    cell += " †" * (len(figure.times) < repeats)
    if figure.times[-1] - figure.times[0] > STEADY * figure.seconds:
        cell += f" ({duration(figure.times[0])} to {duration(figure.times[-1])})"
    return cell


def time_rows(cases: Sequence[Case], figures: Figures, repeats: int) -> Iterator[list[str]]:
    for case in cases:
        measured = {link: dict(entries(case, link, figures)) for link in case.contestants}
        for number, link in enumerate(filter(measured.get, measured)):
            amount = quantity(next(iter(measured[link].values())).full_amount, case.unit)
            head = ["", ""] if number else [case.name, f"{case.title}: {amount}"]
            cells = (time_cell(measured[link].get(who), repeats) for who in COLUMNS)
            yield [*head, TITLES[link], *cells]


def verdict_cells(verdict: tuple[str, bool] | None) -> list[str]:
    if not verdict:
        return ["not measured", ""]
    return [verdict[0], "yes" if verdict[1] else "**no**"]


def target_rows(cases: Sequence[Case], figures: Figures) -> Iterator[list[str]]:
    for ceiling in CEILINGS:
        wish = f"{ceiling.program} under {ceiling.mebibytes} MiB"
        yield ["all", "", wish, *verdict_cells(ceiling.judge(figures))]
    for case in cases:
        for target in case.targets:
            wish = f"{target.who}: " * (target.who != "e2bfs") + target.wish()
            if (case.name, target.link, target.who) in figures:
                verdict = target.judge(case.name, figures)
                yield [case.name, TITLES[target.link], wish, *verdict_cells(verdict)]


def provenance(figures: Figures) -> str:
    """Names the server of most cases, and the cases that had another."""
    cases_of: dict[str, dict[str, None]] = {}
    for (case, _, who), figure in figures.items():
        if who.startswith("e2bfs"):
            cases_of.setdefault(figure.server, {})[case] = None
    servers = sorted(cases_of, key=lambda server: -len(cases_of[server]))
    others = "".join(f"; {', '.join(cases_of[server])} against {server}" for server in servers[1:])
    machines = " and ".join(dict.fromkeys(figure.machine for figure in figures.values()))
    return f"Measured on {machines}" + (f", against {servers[0]}{others}." if servers else ".")


def markdown(cases: Sequence[Case], figures: Figures) -> str:
    repeats = max((len(figure.times) for figure in figures.values()), default=0)
    return f"""# Figures

The output of [the benchmark](performance.md). Each link but loopback has a round trip of \
{RTT * 1000:g} ms.
{provenance(figures)}

## Times

Medians of {repeats}, with the range where that is wide. \\* Scaled up from a sample. † Fewer runs.

{table(("Case", "Work", "Link", *COLUMNS), time_rows(cases, figures, repeats))}
## Targets

{table(("Case", "Link", "Target", "Reached", "Met"), target_rows(cases, figures))}"""
