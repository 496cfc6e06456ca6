"""Taking turns, and saying what came out as medians and ratios."""

import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


def interleaved(contestants: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Each round reverses the order of the last, so that a drift of the machine favours nobody."""
    results: dict[str, list[T]] = {name: [] for name in contestants}
    order = list(contestants)
    for number in range(1, rounds + 1):
        for name in order:
            results[name].append(contestants[name]())
            shown = _rounded(last) if isinstance(last := results[name][-1], float) else last
            print(f"  round {number}, {name}: {shown}", file=sys.stderr, flush=True)
        order.reverse()
    return results


@dataclass(frozen=True)
class Figure:
    """One value for each round. A target applies to their median."""

    name: str
    values: Sequence[float]
    unit: str
    least: float | None = None
    most: float | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def is_missed(self) -> bool:
        is_low = self.least is not None and self.median < self.least
        return is_low or (self.most is not None and self.median > self.most)

    def __str__(self) -> str:
        value = f"{_rounded(self.median)} {self.unit}"
        spread = f"{_rounded(min(self.values))} to {_rounded(max(self.values))}"
        bounds = {"at least": self.least, "at most": self.most}
        target = " and ".join(f"{k} {_rounded(v)}" for k, v in bounds.items() if v is not None)
        verdict = target and f"{'MISSED' if self.is_missed else 'met'}: {target}"
        return f"{self.name:56} {value:>14}  {spread:16} {verdict}".rstrip()


def ratios(these: Sequence[float], those: Sequence[float]) -> list[float]:
    """Round by round, since the runs of one round are the closest in time."""
    return [this / that for this, that in zip(these, those, strict=True)]


def leads(
    seconds: Mapping[str, Sequence[float]], targets: Mapping[str, float | None]
) -> Iterator[Figure]:
    """Each tool's seconds, and how many times ours each peer takes. Targets are for the first."""
    for tool, each in seconds.items():
        yield Figure(tool, each, "s")
    for number, ours in enumerate(tool for tool in seconds if tool not in targets):
        for peer, target in targets.items():
            lead = ratios(seconds[peer], seconds[ours])
            yield Figure(f"{peer} / {ours}", lead, "x", least=None if number else target)


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"
