"""What e2bfs should reach, and whether it did."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from .results import Figure, Figures
from .servers import FAR_RATE, LOOPBACK
from .system import MIB


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    link: str = LOOPBACK
    who: str = "e2bfs"

    def judge(self, case: str, figures: Figures) -> tuple[str, str, bool] | None:
        """The wish, the outcome and whether it was met. None if it was not measured."""
        ours = figures.get((case, self.link, self.who))
        if not ours:
            return None
        outcome = ("failed", False) if ours.error else self.outcome(ours, case, figures)
        return (f"{self.who}, {self.link}: {self.wish()}", *outcome) if outcome else None

    @abstractmethod
    def wish(self) -> str:
        """The target in words."""

    @abstractmethod
    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool] | None:
        """What was reached, and whether that is enough. None if other figures are missing."""


@dataclass(frozen=True)
class Faster(Target):
    """At least so many times the speed of the best of some other contestants."""

    times: float
    than: tuple[str, ...]

    def wish(self) -> str:
        rival = " and ".join(self.than)
        return f"{self.times:g}× the speed of {'the better of ' * (len(self.than) > 1)}{rival}"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool] | None:
        rivals = [figures.get((case, self.link, name)) for name in self.than]
        if not all(rivals):
            return None
        finished = [rival.seconds for rival in rivals if rival and not rival.error]
        if not finished:
            return "only e2bfs finished", True
        ratio = min(finished) / ours.seconds
        return f"{ratio:.2f}×", ratio >= self.times


@dataclass(frozen=True)
class AtMost(Target):
    """At most so many times as long as in another case, or as another contestant in this one."""

    times: float
    case: str | None = None
    rival: str | None = None

    def wish(self) -> str:
        return f"at most {self.times:g}× the time of {self.rival or self.case}"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool] | None:
        other = figures.get((self.case or case, self.link, self.rival or self.who))
        if not other or other.error:
            return None
        ratio = ours.seconds / other.seconds
        return f"{ratio:.2f}×", ratio <= self.times


@dataclass(frozen=True)
class FillsLink(Target):
    """At least this share of the far link."""

    share: float

    def wish(self) -> str:
        return f"{self.share:.0%} of the link"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        share = ours.full_amount / ours.seconds / FAR_RATE
        return f"{share:.1%}", share >= self.share


@dataclass(frozen=True)
class Latency(Target):
    """At most so many seconds for each unit of the work."""

    seconds: float

    def wish(self) -> str:
        return f"at most {self.seconds * 1000:g} ms each"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        each = ours.seconds / ours.full_amount
        return f"{each * 1000:.1f} ms", each <= self.seconds


@dataclass(frozen=True)
class Memory(Target):
    mebibytes: int = 96

    def wish(self) -> str:
        return f"under {self.mebibytes} MiB"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        return f"{ours.rss / MIB:.0f} MiB", ours.rss < self.mebibytes * MIB
