"""Intervals and tests for success rates."""

import math
from collections.abc import Sequence
from statistics import NormalDist

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
Z_POWER = NormalDist().inv_cdf(0.8)


def wilson(successes: float, n: float) -> tuple[float, float]:
    if n == 0:
        return 0.0, 1.0
    centre = (successes + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(successes * (n - successes) / n + Z**2 / 4) / (n + Z**2)
    return 0.0 if successes == 0 else centre - half, 1.0 if successes == n else centre + half


def sample_interval(successes: int, n: int, population: int) -> tuple[float, float]:
    """For the rate of the whole from which these were drawn without replacement."""
    worth = n * (population - 1) / (population - n)
    low, high = wilson(successes / n * worth, worth)
    return max(low, successes / population), min(high, 1 - (n - successes) / population)


def paired_interval(gained: int, lost: int, n: int) -> tuple[float, float]:
    """Bonett and Price's interval for a difference of paired rates: Wald's, with one more flip each way."""
    up, down = (gained + 1) / (n + 2), (lost + 1) / (n + 2)
    half = Z * math.sqrt((up + down - (up - down) ** 2) / (n + 2))
    return max(-1.0, up - down - half), min(1.0, up - down + half)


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


def episodes_to_detect(difference: float, flip_rate: float) -> int:
    """Pairs that find `difference` four times in five: Connor's formula, corrected for the exact test's steps."""
    difference = abs(difference)
    flip_rate = max(flip_rate, difference)
    normal = ((Z * math.sqrt(flip_rate) + Z_POWER * math.sqrt(flip_rate - difference**2)) / difference) ** 2
    return math.ceil(normal + 2 / difference)
