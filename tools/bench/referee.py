"""Puts the contestants of a case through their trials."""

import os
import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .case import Case
from .inputs import Inputs
from .links import LOOPBACK
from .report import duration, quantity
from .results import Measurement
from .servers import Envd
from .system import Failed, Unavailable, time_limit
from .trial import Trial


@dataclass(frozen=True)
class Rules:
    repeat: int
    scale: float
    limit: float
    brief: bool
    samples: bool


def fixed_seconds(small: Measurement, large: Measurement) -> float:
    """Where the line through two samples meets zero work."""
    slope = (large.seconds - small.seconds) / (large.amount - small.amount)
    return min(max(small.seconds - slope * small.amount, 0), large.seconds)


@dataclass(frozen=True)
class Referee:
    envd: Envd
    inputs: Inputs
    root: Path
    rules: Rules

    def measure(self, case: Case, entrants: list[tuple[str, str]]) -> Iterator[Measurement]:
        """Entrants are pairs of a link and a contestant."""
        amount = self._scaled(case.amount)
        preparation = Trial(self.envd, self.inputs, self.root, LOOPBACK, amount)
        try:
            with preparation.cleanup:
                if case.prepare:
                    with time_limit(self.rules.limit):
                        case.prepare(preparation)
                yield from self._take_turns(case, entrants)
        except (Failed, OSError) as failure:
            print(f"{case.name}: its preparation failed: {str(failure)!a}", file=sys.stderr)
            yield self._measurement(case, entrants[0][1], preparation, str(failure), entrants[0][0])

    def _take_turns(self, case: Case, entrants: list[tuple[str, str]]) -> Iterator[Measurement]:
        """So that a slow minute of the machine's is not one contestant's alone."""
        for _ in range(self.rules.repeat):
            staying = []
            for link, who in entrants:
                print(f"{case.name}, {link}, {who}: ", end="", file=sys.stderr, flush=True)
                try:
                    done = self._turn(case, link, who)
                except Unavailable as reason:
                    print(f"skipped, as {reason}", file=sys.stderr)
                    continue
                outcome = f"{duration(done.seconds)} ({quantity(done.amount, case.unit)})"
                print(f"failed: {done.error!a}" if done.error else outcome, file=sys.stderr)
                yield done
                if not done.error and not (self.rules.brief and who in case.once.get(link, ())):
                    staying.append((link, who))
            entrants = staying

    def _turn(self, case: Case, link: str, who: str) -> Measurement:
        sample = case.samples.get(link, {}).get(who)
        if not sample or not self.rules.samples:
            return self._attempt(case, link, who, self._scaled(case.amount))

        done = self._attempt(case, link, who, self._scaled(sample))
        if who.startswith("e2bfs") or done.error or done.amount < 4:
            return done
        # A peer's fixed costs, such as opening connections, must not be scaled up with the work.
        small = self._attempt(case, link, who, done.amount // 4)
        return replace(done, error=small.error, fixed_seconds=fixed_seconds(small, done))

    def _attempt(self, case: Case, link: str, who: str, amount: int) -> Measurement:
        trial, error = Trial(self.envd, self.inputs, self.root, link, amount), None
        try:
            with time_limit(self.rules.limit), trial.cleanup:
                case.contestants[link][who](trial)
        except (Failed, OSError) as failure:
            error = str(failure)
        return self._measurement(case, who, trial, error, link)

    def _measurement(
        self, case: Case, who: str, trial: Trial, error: str | None, link: str
    ) -> Measurement:
        return Measurement(
            machine=f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}",
            server="an external envd" if trial.envd.external else "e2bfs-sandbox",
            case=case.name,
            link=link,
            who=who,
            full_amount=self._scaled(case.amount),
            amount=trial.amount,
            seconds=round(trial.seconds, 6),
            cpu=round(trial.cpu, 3),
            rss=trial.rss,
            error=error,
            stored=trial.stored,
            guest_rss=trial.guest_rss,
            sent=trial.sent,
            received=trial.received,
            requests=trial.requests,
        )

    def _scaled(self, amount: int) -> int:
        return max(1, round(amount * self.rules.scale))
