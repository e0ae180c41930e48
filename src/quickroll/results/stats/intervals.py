"""How uncertain a mean of a fixed number of episodes is."""

import math
from statistics import NormalDist
from typing import NamedTuple

from quickroll.interfaces.records import Array

type Interval = tuple[float, float]

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
UNBOUNDED: Interval = (-math.inf, math.inf)


class Uncertainty(NamedTuple):
    """A bounded score has a 95% interval. Any other has a standard deviation and a standard error instead.

    Without bounds, an episode too rare to have been seen can move the mean by any amount, so no interval keeps a level.
    """

    interval: Interval | None = None
    sd: float | None = None
    se: float | None = None

    def error_bar(self, mean: float) -> Interval | None:
        return self.interval if self.se is None else (mean - self.se, mean + self.se)


def standard_deviation(weights: Array, values: Array) -> float | None:
    """The weights add up to 1."""
    if len(values) < 2:
        return None
    return math.sqrt(weights @ (values - weights @ values) ** 2 / (1 - weights @ weights))


def standard_error(weights: Array, values: Array) -> float | None:
    """Of a mean of independent values, whose weights add up to 1."""
    if len(values) < 2:
        return None
    return math.sqrt(weights**2 @ (values - weights @ values) ** 2 / (1 - weights @ weights))


def wilson(successes: float, n: float) -> Interval:
    if n == 0:
        return 0.0, 1.0
    centre = (successes + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(max(0, successes * (n - successes) / n) + Z**2 / 4) / (n + Z**2)
    return 0.0 if successes <= 0 else centre - half, 1.0 if successes >= n else centre + half


def sample_interval(successes: float, n: int, population: int) -> Interval:
    """For the rate of the population from which these episodes were drawn without replacement."""
    worth = n * (population - 1) / (population - n)
    low, high = wilson(successes / n * worth, worth)
    return max(low, successes / population), min(high, 1 - (n - successes) / population)


def mean_interval(weights: Array, values: Array, bounds: Interval, padding: float) -> Interval:
    """For a mean of independent values, whose weights add up to 1.

    It is Wald's interval after `padding` made-up values are added at each bound, which keeps it honest when nearly all
    real ones are alike.
    """
    low, high = bounds
    if not len(values) or math.isinf(high - low):
        return bounds
    mean = float(weights @ values)
    heaviest = float(weights.max())
    whole = 1 + 2 * padding * heaviest
    centre = (mean + padding * heaviest * (low + high)) / whole
    made_up = padding * heaviest**2 * ((low - centre) ** 2 + (high - centre) ** 2)
    half = Z * math.sqrt(float(weights**2 @ (values - centre) ** 2) + made_up) / whole
    return max(low, min(mean, centre - half)), min(high, max(mean, centre + half))


def student_interval(mean: float, variance: float, freedom: float) -> Interval:
    from scipy.special import stdtrit

    half = float(stdtrit(freedom, 1 - ALPHA / 2)) * math.sqrt(variance)
    return mean - half, mean + half


def joint_interval(mean: float, one: Interval, other: Interval) -> Interval:
    """For a mean with two independent errors, from the interval that each would give alone. This is Newcombe's rule."""
    return mean - math.hypot(mean - one[0], mean - other[0]), mean + math.hypot(one[1] - mean, other[1] - mean)
