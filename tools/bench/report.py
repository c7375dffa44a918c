"""Figures as Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence

from .case import Case
from .results import Figure, Figures
from .system import MIB


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def quantity(amount: int, unit: str) -> str:
    if unit != "bytes":
        return f"{amount:,} {unit}"
    return f"{amount // MIB:,} MiB" if amount % MIB == 0 else f"{amount / 1e6:,.1f} MB"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (" ".join(cell.replace("|", "\\|").split()) for cell in cells)
        return "| " + " | ".join(escaped) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def entries(case: Case, link: str, figures: Figures) -> list[tuple[str, Figure]]:
    """The contestants that were measured, if one of ours is among them."""
    names = [who for who in case.contestants if (case.name, link, who) in figures]
    if not any(who.startswith("e2bfs") for who in names):
        return []
    return [(who, figures[case.name, link, who]) for who in names]


def figure_cells(case: Case, figure: Figure, ours: Figure) -> list[str]:
    if figure.error:
        return [f"failed: {figure.error[:80]!a}", "", "", "", "", ""]
    spread = f"{duration(figure.times[0])} to {duration(figure.times[-1])} ({len(figure.times)})"
    return [
        duration(figure.seconds),
        spread if len(figure.times) > 1 else "one run",
        "" if ours.error else f"{figure.seconds / ours.seconds:.2f}",
        f"{figure.rss / MIB:.0f} MiB",
        duration(figure.cpu),
        quantity(figure.amount, case.unit) if figure.amount != figure.full_amount else "",
    ]


def case_sections(cases: Sequence[Case], figures: Figures) -> Iterator[str]:
    header = ("Link", "Contestant", "Median", "Range (runs)", "Ratio", "Peak RSS", "CPU", "Sample")
    for case in cases:
        rows = []
        for link in case.links:
            measured = entries(case, link, figures)
            for who, figure in measured:
                rows.append([link, who, *figure_cells(case, figure, measured[0][1])])
                amount = quantity(figure.full_amount, case.unit)
        if rows:
            yield f"#### {case.name}: {case.title} ({amount})\n\n{table(header, rows)}"


def markdown(cases: Sequence[Case], server: str, figures: Figures) -> str:
    verdicts = [
        (case.name, wish, outcome, "yes" if met else "**no**")
        for case in cases
        for wish, outcome, met in case.verdicts(figures)
    ]
    summary = table(("Case", "Target", "Reached", "Met"), verdicts)
    return "\n".join([f"### Against {server}\n", summary, *case_sections(cases, figures)])
