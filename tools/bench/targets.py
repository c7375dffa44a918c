"""What e2bfs should reach, and whether it did."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from .links import LOOPBACK, RATES
from .results import Figure, Figures
from .system import MB, MIB


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    link: str = LOOPBACK
    who: str = "e2bfs"

    def judge(self, case: str, figures: Figures) -> tuple[str, bool] | None:
        """The outcome and whether it is enough. None if something was not measured."""
        ours = figures.get((case, self.link, self.who))
        if not ours:
            return None
        return ("failed", False) if ours.error else self.outcome(ours, case, figures)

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
        finished = [rival.seconds for rival in rivals if rival and not rival.error]
        if len(finished) < len(rivals):
            return None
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
    """At least this share of the link."""

    share: float

    def wish(self) -> str:
        return f"{self.share:.0%} of the link"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        share = ours.full_amount / ours.seconds / RATES[self.link]
        return f"{share:.1%}", share >= self.share


@dataclass(frozen=True)
class Within(Target):
    """At most so many seconds, or so many more than another contestant takes."""

    seconds: float
    rival: str | None = None

    def wish(self) -> str:
        limit = f"at most {self.seconds * 1000:,g} ms"
        return f"{limit} more than {self.rival}" if self.rival else limit

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool] | None:
        seconds = ours.seconds
        if self.rival:
            other = figures.get((case, self.link, self.rival))
            if not other or other.error:
                return None
            seconds -= other.seconds
        return f"{seconds * 1000:,.1f} ms", seconds <= self.seconds


@dataclass(frozen=True)
class Rate(Target):
    bytes_a_second: float

    def wish(self) -> str:
        return f"{self.bytes_a_second / MB:g} MB/s"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        rate = ours.full_amount / ours.seconds
        return f"{rate / MB:.1f} MB/s", rate >= self.bytes_a_second


@dataclass(frozen=True)
class Moves(Target):
    """At most this share of the work's bytes on the link, in one direction."""

    direction: Literal["sent", "received"]
    share: float

    def wish(self) -> str:
        return f"at most {self.share:.0%} of its size {self.direction}"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        share = getattr(ours, self.direction) / ours.full_amount
        return f"{share:.1%}", share <= self.share


@dataclass(frozen=True)
class Requests(Target):
    most: int

    def wish(self) -> str:
        return f"at most {self.most} requests"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        return str(ours.requests), ours.requests <= self.most


@dataclass(frozen=True)
class Silent(Target):
    def wish(self) -> str:
        return "nothing sent"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool]:
        return f"{ours.sent} bytes", ours.sent == 0


@dataclass(frozen=True)
class SameMemory(Target):
    """Within a tenth of the peak RSS of another case."""

    case: str

    def wish(self) -> str:
        return f"the memory of {self.case}, within a tenth"

    def outcome(self, ours: Figure, case: str, figures: Figures) -> tuple[str, bool] | None:
        other = figures.get((self.case, self.link, self.who))
        if not other or other.error:
            return None
        return f"{ours.rss / MIB:.0f} and {other.rss / MIB:.0f} MiB", ours.rss <= 1.1 * other.rss


@dataclass(frozen=True)
class Ceiling:
    """A limit on memory that holds in every case."""

    program: str
    field: Literal["rss", "guest_rss"]
    mebibytes: int

    def judge(self, figures: Figures) -> tuple[str, bool] | None:
        peaks = [
            (getattr(figure, self.field), case)
            for (case, _, who), figure in figures.items()
            if who.startswith("e2bfs") and getattr(figure, self.field)
        ]
        if not peaks:
            return None
        peak, case = max(peaks)
        return f"{peak / MIB:.1f} MiB, in {case}", peak < self.mebibytes * MIB


CEILINGS = (Ceiling("e2bfs", "rss", 96), Ceiling("e2bfs-guest", "guest_rss", 16))
