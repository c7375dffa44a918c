"""What a case is: some work, those who do it, and what e2bfs should reach."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from .system import Unavailable
from .targets import AtMost, Target
from .trial import Trial

Contestant = Callable[[Trial], None]
BASELINE = "baseline"


def as_baseline(contestant: Contestant) -> Contestant:
    """The same, with the programs of an earlier release."""

    def attempt(trial: Trial) -> None:
        if not (build := os.environ.get("E2BFS_BASELINE")):
            raise Unavailable("E2BFS_BASELINE names no build of an earlier release")
        trial.build = Path(build).resolve()
        contestant(trial)

    return attempt


@dataclass(frozen=True)
class Case:
    """On each link, each of its contestants does trial.amount of the work, once per repeat.

    A contestant that would take too long does only samples[link][contestant] of it, and its time
    is scaled up. Those in once[link] are not repeated in a brief run. Names that begin with "e2bfs"
    are ours. prepare runs first, on loopback, and what it puts on its trial's cleanup lasts for the
    whole case.
    """

    name: str
    title: str
    amount: int
    unit: Literal["bytes", "files", "lines", "commands", "steps", "times", "seconds"]
    contestants: Mapping[str, Mapping[str, Contestant]]
    targets: Sequence[Target] = ()
    samples: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    once: Mapping[str, Sequence[str]] = field(default_factory=dict)
    prepare: Contestant | None = None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(who for on_link in self.contestants.values() for who in on_link))

    def tenfold(self, link: str, *targets: Target, who: str = "e2bfs") -> "Case":
        """Ten times the work, for one contestant on one link."""
        return replace(
            self,
            name=f"{self.name}-10x",
            title="the same",
            amount=10 * self.amount,
            contestants={link: {who: self.contestants[link][who]}},
            targets=(AtMost(11, case=self.name, link=link, who=who), *targets),
            samples={},
            once={},
        )

    def no_worse(self, link: str) -> "Case":
        """With an earlier release as one more contestant, which e2bfs must match."""
        on_link = self.contestants[link]
        return replace(
            self,
            contestants={
                **self.contestants,
                link: {**on_link, BASELINE: as_baseline(on_link["e2bfs"])},
            },
            targets=(*self.targets, AtMost(1, rival=BASELINE, link=link)),
        )
