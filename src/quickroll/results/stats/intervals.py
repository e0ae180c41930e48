"""95% intervals for a fixed number of episodes."""

import math
from statistics import NormalDist

import numpy as np

from quickroll.core.records import Array

type Interval = tuple[float, float]

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
UNBOUNDED: Interval = (-math.inf, math.inf)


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

    Bounded values get Wald's interval after `padding` made-up values are added at each bound, which keeps it honest
    when nearly all real ones are alike. Unbounded values get Student's interval.
    """
    if not len(values):
        return bounds
    mean, (low, high) = float(weights @ values), bounds
    if math.isinf(high - low):
        worth = 1 / float(weights @ weights)
        variance = float(weights**2 @ (values - mean) ** 2) * worth / (worth - 1) if len(values) > 1 else math.inf
        return student_interval(mean, variance, worth - 1)
    heaviest = float(weights.max())
    whole = 1 + 2 * padding * heaviest
    centre = (mean + padding * heaviest * (low + high)) / whole
    made_up = padding * heaviest**2 * ((low - centre) ** 2 + (high - centre) ** 2)
    half = Z * math.sqrt(float(weights**2 @ (values - centre) ** 2) + made_up) / whole
    return max(low, min(mean, centre - half)), min(high, max(mean, centre + half))


def student_interval(mean: float, variance: float, freedom: float) -> Interval:
    from scipy.special import stdtrit

    half = float(stdtrit(freedom, 1 - ALPHA / 2)) * math.sqrt(variance) if math.isfinite(variance) else math.inf
    return mean - half, mean + half


def widest(one: Interval, other: Interval, bounds: Interval) -> Interval:
    """The smallest interval within `bounds` that holds both."""
    low, high = np.clip([min(one[0], other[0]), max(one[1], other[1])], *bounds)
    return float(low), float(high)
