"""Measurements, the file that keeps them, and their medians."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

VERSION = 2


@dataclass(frozen=True)
class Measurement:
    machine: str
    server: str
    case: str
    link: str
    who: str
    full_amount: int
    amount: int
    seconds: float
    cpu: float
    rss: int
    error: str | None
    stored: int = 0
    guest_rss: int = 0
    sent: int = 0
    received: int = 0
    requests: int = 0
    fixed_seconds: float = 0  # Of a sample: the part of its time that does not grow with the work.

    @property
    def full_seconds(self) -> float:
        growing = self.seconds - self.fixed_seconds
        return self.fixed_seconds + growing * self.full_amount / self.amount


def load(path: Path) -> list[Measurement]:
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["version"] not in (1, VERSION):
            raise SystemExit(f"{path} is of version {stored['version']}, and we read {VERSION}")
        return [Measurement(**fields) for fields in stored["measurements"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"{path} cannot be read as results of this benchmark: {error}")


def save(path: Path, measurements: Iterable[Measurement]) -> None:
    lines = ",\n".join(json.dumps(asdict(measurement)) for measurement in measurements)
    draft = path.with_name(path.name + ".new")
    draft.write_text(f'{{"version": {VERSION}, "measurements": [\n{lines}\n]}}\n')
    draft.replace(path)


class Figure:
    """One contestant's repeats. Times are scaled to the full amount. One failure fails it all."""

    def __init__(self, repeats: list[Measurement]) -> None:
        self.machine, self.server = repeats[-1].machine, repeats[-1].server
        self.full_amount = repeats[0].full_amount
        self.amount = min(repeat.amount for repeat in repeats)
        self.error = next((repeat.error for repeat in repeats if repeat.error), None)
        self.times = sorted(repeat.full_seconds for repeat in repeats)
        self.seconds = statistics.median(self.times)
        self.stored = max(repeat.stored for repeat in repeats)
        self.rss = max(repeat.rss for repeat in repeats)
        self.guest_rss = max(repeat.guest_rss for repeat in repeats)
        self.sent = statistics.median_high(repeat.sent for repeat in repeats)
        self.received = statistics.median_high(repeat.received for repeat in repeats)
        self.requests = statistics.median_high(repeat.requests for repeat in repeats)


# By case, link and contestant.
Figures = dict[tuple[str, str, str], Figure]


def figures_of(measurements: list[Measurement], repeats: int) -> Figures:
    """The last measurements count, so that a case can be run again into the same file.

    Those of another size than the last of their case do not, nor those of another server than
    the last of their contestant.
    """
    size = {m.case: m.full_amount for m in measurements}
    server = {(m.case, m.link, m.who): m.server for m in measurements}
    found = defaultdict(list)
    for m in measurements:
        key = m.case, m.link, m.who
        if m.full_amount == size[m.case] and m.server == server[key]:
            found[key].append(m)
    return {key: Figure(found[key][-repeats:]) for key in found}
