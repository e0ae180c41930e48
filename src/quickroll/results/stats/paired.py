"""Comparing two candidates on the starts that both have finished."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from quickroll.interfaces.records import Array
from quickroll.results.stats.intervals import (
    ALPHA,
    Interval,
    Uncertainty,
    Z,
    joint_interval,
    mean_interval,
    standard_deviation,
    standard_error,
    student_interval,
)
from quickroll.results.stats.outcomes import Outcomes

Z_POWER = NormalDist().inv_cdf(0.8)
ROUNDING = 1e-12
MOST_EXACT = 1000  # Unequal differences. With more, their sum is as good as normal.
DEVIATION, GRID = 1000, 2**15  # The exact test's sum has this standard deviation, on a grid of this many points.


@dataclass(frozen=True, eq=False)
class Pairs:
    weights: Array  # They add up to 1.
    first: Array
    second: Array
    bounds: Interval = (0, 1)  # Of one score.
    repeats: tuple[Array, Array] | None = None  # The mean of each policy of the two methods.

    @property
    def means(self) -> tuple[float, float]:
        return float(self.weights @ self.first), float(self.weights @ self.second)

    @cached_property
    def difference(self) -> float:
        """The second's mean minus the first's."""
        difference = float(self.weights @ (self.second - self.first))
        return difference if abs(difference) > ROUNDING else 0.0

    @property
    def interval(self) -> Interval:
        """For successes of equal weight, this is Bonett and Price's interval."""
        span = self.bounds[1] - self.bounds[0]
        interval = mean_interval(self.weights, self.second - self.first, (-span, span), padding=1)
        if self.repeats is None:
            return interval
        # The policies share their starts, so their spread holds none of the luck of those. The two errors add.
        across = student_interval(self.difference, *_welch(*self.repeats))
        low, high = joint_interval(self.difference, interval, across)
        return max(low, -span), min(high, span)

    @property
    def uncertainty(self) -> Uncertainty:
        if not len(self.weights):
            return Uncertainty()
        if math.isfinite(self.bounds[1] - self.bounds[0]):
            return Uncertainty(self.interval)
        differences = self.second - self.first
        error = standard_error(self.weights, differences)
        if self.repeats:
            error = math.hypot(error or 0, math.sqrt(_welch(*self.repeats)[0]))
        return Uncertainty(None, standard_deviation(self.weights, differences), error)

    def is_shown_below(self, difference: float) -> bool:
        """Whether the true difference is shown to be less than this: by the interval, or without one by the test."""
        if interval := self.uncertainty.interval:
            return interval[1] < difference
        repeats = self.repeats and (self.repeats[0], self.repeats[1] - difference)
        shifted = replace(self, second=self.second - difference, repeats=repeats)
        return shifted.difference < 0 and shifted.p_value() < ALPHA

    def p_value(self, of_interest: float = 1) -> float:
        """Two-sided. A p-value above `of_interest` may be given as any value above it, which is quicker."""
        paired = sign_flip(self.weights * (self.second - self.first), of_interest)
        if self.repeats is None or paired > of_interest:
            return paired
        variance, freedom = _welch(*self.repeats)
        error = standard_error(self.weights, self.second - self.first) or 0
        return max(paired, _joint_p_value(self.difference, error, variance, freedom)) if variance else paired


def pair(first: Outcomes, second: Outcomes) -> Pairs:
    first, second = first.finished, second.finished
    if not np.array_equal(first.asked, second.asked):
        shared = np.intersect1d(first.asked, second.asked, assume_unique=True)
        first, second = first.on(shared), second.on(shared)
    repeats = None
    if first.across_policies or second.across_policies:
        one, other = (side.repeat_means if side.across_policies else np.array([side.mean]) for side in (first, second))
        repeats = (one, other) if len(one) * len(other) > 1 else None
    weights = (first.by_start.weights + second.by_start.weights) / 2
    return Pairs(weights, first.by_start.scores, second.by_start.scores, first.bounds, repeats)


def _welch(one: Array, other: Array) -> tuple[float, float]:
    """The variance of the difference of two means, and its degrees of freedom.

    A method with one policy is taken to vary as much as the other one.
    """
    several = [side for side in (one, other) if len(side) > 1]
    if len(several) == 1:
        return float(several[0].var(ddof=1)) * (1 + 1 / len(several[0])), len(several[0]) - 1
    shares = np.array([side.var(ddof=1) / len(side) for side in several])
    spread = float(shares**2 @ [1 / (len(side) - 1) for side in several])
    return float(shares.sum()), float(shares.sum()) ** 2 / spread if spread else 1


def _joint_p_value(difference: float, error: float, variance: float, freedom: float) -> float:
    """The level at which the starts' normal interval and Student's across policies, in quadrature, reach zero."""
    from scipy.special import ndtri, stdtr

    low, high = 0.0, abs(difference) / math.sqrt(variance)  # Student's quantile at that level.
    for _ in range(60):
        middle = (low + high) / 2
        normal = -float(ndtri(max(stdtr(freedom, -middle), 1e-300)))
        is_short = math.hypot(normal * error, middle * math.sqrt(variance)) < abs(difference)
        low, high = (middle, high) if is_short else (low, middle)
    return 2 * float(stdtr(freedom, -low))


def sign_flip(differences: Array, of_interest: float = 1) -> float:
    """How often the sum would be this far from zero if each difference were as likely to have the other sign.

    For differences of one size this is McNemar's exact test.
    """
    differences = differences[np.abs(differences) > ROUNDING]
    sizes = np.abs(differences)
    if not len(sizes) or np.ptp(sizes) <= 1e-9 * sizes[0]:
        return mcnemar(int((differences > 0).sum()), int((differences < 0).sum()))
    scaled = differences / math.sqrt(sizes @ sizes)
    normal = math.erfc(abs(scaled.sum()) / math.sqrt(2))
    if normal > of_interest or len(sizes) > MOST_EXACT:
        return normal
    steps = np.rint(DEVIATION * scaled).astype(int)
    angles = 2 * np.pi * np.arange(GRID // 2 + 1) / GRID
    spectrum = np.ones(len(angles))
    for size, times in zip(*np.unique(np.abs(steps), return_counts=True), strict=True):
        spectrum *= np.cos(size * angles) ** times
    exact = 2 * float(np.fft.irfft(spectrum)[abs(steps.sum()) : GRID // 2].sum())
    return min(1.0, max(normal, exact))


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(gained, lost), gained + lost, 0.5))) if gained + lost else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted = [1.0] * len(p_values)
    floor = 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[place] = max(floor, min(1.0, (len(p_values) - rank) * p_values[place]))
    return adjusted


def pairs_to_detect(difference: float, mean_square: float, flips: bool = True) -> int:
    """How many pairs find `difference` four times in five, by Connor's formula.

    `mean_square` is the mean squared difference of a pair. `flips` says that the scores are successes, for which
    that is the share of pairs that differ, and the exact test needs a few more.
    """
    difference = abs(difference)
    mean_square = max(mean_square, difference if flips else difference**2)
    normal = ((Z * math.sqrt(mean_square) + Z_POWER * math.sqrt(mean_square - difference**2)) / difference) ** 2
    return math.ceil(normal + flips * 2 / difference)
