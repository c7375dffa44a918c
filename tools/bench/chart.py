"""Figures as an SVG chart: a panel of bars for each case and link, each to its own scale."""

from collections.abc import Iterator, Sequence
from html import escape

from .case import Case
from .links import TITLES
from .report import duration, entries, quantity
from .results import Figure, Figures

COLUMNS = 2
PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR = 440, 130, 210
ROW, MARGIN = 18, 16
OURS, THEIRS = "#0969da", "#afb8c1"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def panel(x: int, y: int, title: str, bars: list[tuple[str, Figure]]) -> Iterator[str]:
    yield text(x, y, title, 'font-weight="bold"')
    longest = max((figure.seconds for _, figure in bars if not figure.error), default=1)
    for who, figure in bars:
        y += ROW
        width = 0 if figure.error else max(1, LONGEST_BAR * figure.seconds / longest)
        colour = OURS if who.startswith("e2bfs") else THEIRS
        label = duration(figure.seconds) + " *" * (figure.amount != figure.full_amount)
        left = x + LABEL_WIDTH
        yield text(left - 6, y, who, 'text-anchor="end"')
        yield f'<rect x="{left}" y="{y - 11}" width="{width:.1f}" height="13" fill="{colour}"/>'
        yield text(left + width + 6, y, "failed" if figure.error else label)


def svg(cases: Sequence[Case], figures: Figures) -> str:
    panels = [
        (f"{case.name}, {quantity(bars[0][1].full_amount, case.unit)}, {TITLES[link]}", bars)
        for case in cases
        for link in case.contestants
        if len(bars := entries(case, link, figures)) > 1
    ]
    y = MARGIN + ROW
    shapes = [text(MARGIN, y, "Median time: shorter is better. * Scaled up from a sample.")]
    for first in range(0, len(panels), COLUMNS):
        row = panels[first:first + COLUMNS]
        y += 2 * ROW
        for column, (title, bars) in enumerate(row):
            shapes += panel(MARGIN + column * PANEL_WIDTH, y, title, bars)
        y += ROW * max(len(bars) for _, bars in row)

    size = f'width="{COLUMNS * PANEL_WIDTH + MARGIN}" height="{y + MARGIN}"'
    style = 'font-family="sans-serif" font-size="12" fill="#1f2328"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
