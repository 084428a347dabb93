"""A rate or a mean over turns with its 95% interval, allowing for correlation within a conversation."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from typing import Self

_Z = 1.96
_FEWEST_FOR_A_MEAN = 20
"""The fewest conversations for a mean's interval. With fewer, a normal interval is too narrow."""
_LEAST_CORRELATION = 0.05
"""Assumed between turns of one conversation, since small or unanimous samples cannot estimate it."""


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    total: int
    low: float
    high: float

    @property
    def percent(self) -> float:
        return 100 * self.count / self.total

    def __str__(self) -> str:
        """Never rounds to 100% or 0% unless that is exact."""
        shown = min(max(round(self.percent), self.count > 0), 100 - (self.count < self.total))
        return f"{shown}% ({int(self.low)}–{100 - int(100 - self.high)})"

    @classmethod
    def of(cls, outcomes: Iterable[tuple[str, bool]]) -> Self | None:
        """From each turn's conversation and outcome. None if there are no turns."""
        groups: dict[str, list[bool]] = defaultdict(list)
        for conversation, outcome in outcomes:
            groups[conversation].append(outcome)
        return cls.of_counts([(sum(group), len(group)) for group in groups.values()])

    @classmethod
    def of_counts(cls, groups: list[tuple[int, int]]) -> Self | None:
        """Wilson's interval, at the sample size that is left after the design effect."""
        count, total = sum(hits for hits, _ in groups), sum(size for _, size in groups)
        if not total:
            return None
        share = count / total
        effect = 1 + (sum(size**2 for _, size in groups) / total - 1) * _LEAST_CORRELATION
        if len(groups) > 1 and 0 < count < total:
            spread = (
                sum((hits - share * size) ** 2 for hits, size in groups) * len(groups) / (len(groups) - 1)
            )
            effect = max(effect, spread / (total * share * (1 - share)))
        size = total / effect
        centre = share + _Z**2 / (2 * size)
        margin = _Z * sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
        low, high = (100 * (centre + sign * margin) / (1 + _Z**2 / size) for sign in (-1, 1))
        return cls(count, total, abs(round(low, 1)), round(high, 1))


@dataclass(frozen=True, slots=True)
class Mean:
    value: float
    low: float | None = None
    high: float | None = None


def mean_of(values: Iterable[tuple[str, float]]) -> Mean | None:
    """From each turn's conversation and value, which is never negative."""
    groups: dict[str, list[float]] = defaultdict(list)
    for conversation, value in values:
        groups[conversation].append(value)
    if not (total := sum(map(len, groups.values()))):
        return None
    mean = sum(map(sum, groups.values())) / total
    if len(groups) < _FEWEST_FOR_A_MEAN:
        return Mean(mean)
    spread = sum((sum(group) - mean * len(group)) ** 2 for group in groups.values())
    margin = _Z * sqrt(spread * len(groups) / (len(groups) - 1)) / total
    return Mean(mean, max(mean - margin, 0), mean + margin)
