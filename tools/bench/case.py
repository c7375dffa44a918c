"""What a case is: some work, those who do it, and what e2bfs should reach."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .results import Figures
from .targets import Target
from .trial import Trial

Contestant = Callable[[Trial], None]


@dataclass(frozen=True)
class Case:
    """Each contestant does trial.amount of the work, once per link and repeat.

    A contestant that would take too long does only samples[link][contestant] of it, and its time
    is scaled up. Names that begin with "e2bfs" are ours.
    """

    name: str
    title: str
    amount: int
    unit: Literal["bytes", "files", "lines"]
    links: Sequence[str]
    contestants: Mapping[str, Contestant]
    targets: Sequence[Target] = ()
    samples: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    def verdicts(self, figures: Figures) -> list[tuple[str, str, bool]]:
        """The wish, the outcome and whether it was met, for each target with figures to judge."""
        judged = (target.judge(self.name, figures) for target in self.targets)
        return [verdict for verdict in judged if verdict]
