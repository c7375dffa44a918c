"""Measurements, the file that keeps them, and their medians."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

VERSION = 1
# These never talk to an envd, so their figures stand beside those for any envd.
SFTP_PEERS = ("sshfs", "rclone")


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


def load(path: Path) -> list[Measurement]:
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["version"] != VERSION:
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
        self.full_amount = repeats[0].full_amount
        self.amount = min(repeat.amount for repeat in repeats)
        self.error = next((repeat.error for repeat in repeats if repeat.error), None)
        self.times = sorted(r.seconds * r.full_amount / r.amount for r in repeats)
        self.seconds = statistics.median(self.times)
        self.cpu = statistics.median(r.cpu * r.full_amount / r.amount for r in repeats)
        self.stored = max(repeat.stored for repeat in repeats)
        self.rss = max(repeat.rss for repeat in repeats)


# By case, link and contestant.
Figures = dict[tuple[str, str, str], Figure]


def figures_by_server(measurements: list[Measurement]) -> dict[str, Figures]:
    """Where a case was run at several sizes, only the largest counts."""
    largest: dict[str, int] = defaultdict(int)
    for m in measurements:
        largest[m.case] = max(largest[m.case], m.full_amount)

    by_server = {}
    for server in dict.fromkeys(m.server for m in measurements):
        repeats = defaultdict(list)
        for m in measurements:
            if m.full_amount == largest[m.case] and (m.server == server or m.who in SFTP_PEERS):
                repeats[m.case, m.link, m.who].append(m)
        by_server[server] = {key: Figure(found) for key, found in repeats.items()}
    return by_server
