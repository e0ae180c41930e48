"""Intervals and tests that hold at every moment of a run at once, so that it may be looked at and stopped at will.

They take episodes by index, each index with all its tasks, and never as they finish: short ones are mostly successes.
Each is a bet on the outcomes, which cannot multiply its stake by 1 / alpha with a chance above alpha if it is fair
(Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting"). Tasks may differ: the product
of one index's equal bets is then worth less, by the inequality of arithmetic and geometric means.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from quickroll.stats.fixed import ALPHA

TOO_WIDE = 0.7
STAKES = np.linspace(0.05, 0.95, 10)  # Shares of what could be lost on one pair.
RESOLUTION = 10_000
WORST_EPISODES = 2.4  # Times 1 / half-width squared: what a rate of a half takes.


class Estimate(NamedTuple):
    percent: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"about {self.percent:.0f}% ({math.floor(self.low)}–{math.ceil(self.high)}%)"


class FairSample:
    """The episodes of the first indices, as far as every task has finished them."""

    def __init__(self, tasks: int) -> None:
        self.tasks = tasks
        self.indices = self.successes = 0
        self._finished: Counter[int] = Counter()
        self._won: Counter[int] = Counter()

    @property
    def n(self) -> int:
        return self.indices * self.tasks

    def add(self, index: int, success: bool) -> None:
        self._finished[index] += 1
        self._won[index] += success

    def grow(self) -> Iterator[None]:
        """Takes in one more index at a time, for as long as they are whole."""
        while self.tasks and self._finished[self.indices] == self.tasks:
            del self._finished[self.indices]
            self.successes += self._won.pop(self.indices)
            self.indices += 1
            yield


def final_score(sample: FairSample, successes: int, finished: int, total: int) -> Estimate | None:
    """What the run will end at. None while it is too early to say."""
    low, high = successes, successes + total - finished
    rate = successes / finished if finished else 0
    if sample.n:
        rate = sample.successes / sample.n
        plausible = _plausible_totals(sample.successes, sample.n, total)
        if plausible[0] <= high and low <= plausible[1]:
            low, high = max(low, plausible[0]), min(high, plausible[1])
    if not total or high - low > TOO_WIDE * total or not (sample.n or high - low < total / 4):
        return None
    return Estimate(*(100 * value / total for value in (min(max(rate * total, low), high), low, high)))


def _plausible_totals(successes: int, n: int, total: int) -> tuple[int, int]:
    """Those that drawing without replacement has not made 1 / alpha times less likely than they were."""

    def kept(count: int) -> bool:
        ways = _log_choose(count, successes) + _log_choose(total - count, n - successes)
        return ways - _log_choose(total + 1, n + 1) + math.log(total + 1) > math.log(ALPHA)

    likeliest = min(successes * (total + 1) // n, total - n + successes)
    return _reach(kept, successes, likeliest, total - n + successes)


def rate_interval(successes: int, n: int, half_width: float) -> tuple[float, float]:
    """For the rate on episodes to come. It is narrowest, for its size, about when it reaches `half_width`."""
    weight = max(2, WORST_EPISODES / half_width**2 / 10)

    def kept(point: int) -> bool:
        rate = min(max(point / RESOLUTION, 1e-9), 1 - 1e-9)
        wins, losses = weight * rate, weight * (1 - rate)
        mixed = _log_beta(wins + successes, losses + n - successes) - _log_beta(wins, losses)
        return mixed - successes * math.log(rate) - (n - successes) * math.log1p(-rate) < -math.log(ALPHA)

    low, high = _reach(kept, 0, round(RESOLUTION * successes / n), RESOLUTION)
    return max(0, low - 1) / RESOLUTION, min(RESOLUTION, high + 1) / RESOLUTION


def shown_above(gained: int, lost: int, n: int, floor: float, alpha: float) -> bool:
    """Whether these pairs show that the second's rate minus the first's is above `floor`."""
    counts = np.array([lost, n - gained - lost, gained])
    wealth = np.log1p(np.outer(STAKES, (np.array([-1, 0, 1]) - floor) / (1 + floor))) @ counts
    return bool(np.logaddexp.reduce(wealth) - math.log(len(STAKES)) >= -math.log(alpha))


def _reach(kept: Callable[[int], bool], least: int, centre: int, most: int) -> tuple[int, int]:
    """The ends of the run of kept numbers around `centre`."""
    low = least + bisect_left(range(least, centre), True, key=kept)
    return low, centre + bisect_left(range(centre + 1, most + 1), True, key=lambda value: not kept(value))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
