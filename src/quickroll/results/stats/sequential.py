"""Intervals that hold at every moment of a run at once, so that it may be looked at and stopped at will.

They take episodes in a fixed order, and never as they finish, since the short ones are mostly successes. Each is a bet
on the scores, which cannot multiply its stake by 1 / alpha with a chance above alpha if it is fair (Waudby-Smith and
Ramdas, "Estimating means of bounded random variables by betting"). Tasks may differ: the product of equal bets on one
episode of each is then worth less, by the inequality of arithmetic and geometric means. Scores are shares of their
range, from 0 to 1.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from quickroll.results.stats.intervals import ALPHA, Interval

TOO_WIDE = 0.7
RESOLUTION = 10_000
WORST_EPISODES = 2.4  # Times 1 / half-width squared: what a rate of a half takes.


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class FairSample:
    """Takes episodes as they end, and counts those of the first blocks that have ended altogether.

    An episode that ended in an error holds nothing up. It could have had any score, and the intervals allow for that.
    """

    def __init__(self, blocks: Iterable[int]) -> None:
        """`blocks` has the block of every episode that is asked for."""
        self._due = deque(sorted(Counter(blocks).items()))
        self._ended: dict[int, list[float | None]] = defaultdict(list)
        self.asked = sum(size for _, size in self._due)
        self.blocks = self.n = self.unknown = self.finished = 0
        self.total = self.finished_total = 0.0  # The sums of the sample's scores, and of all that have finished.

    def add(self, block: int, score: float | None) -> Iterator[None]:
        """Yields each time that the sample has grown by a block."""
        self._ended[block].append(score)
        self.finished += score is not None
        self.finished_total += score or 0
        while self._due and len(self._ended[self._due[0][0]]) == self._due[0][1]:
            block, size = self._due.popleft()
            scores = self._ended.pop(block)
            self.blocks, self.n, self.unknown = block + 1, self.n + size, self.unknown + scores.count(None)
            self.total += math.fsum(filter(None, scores))
            yield

    @property
    def rate(self) -> float:
        return self.total / max(1, self.n - self.unknown)

    def interval(self, half_width: float) -> Interval:
        """For the mean score on episodes to come."""
        low = _rate_interval(self.total, self.n, half_width)[0]
        return low, _rate_interval(self.total + self.unknown, self.n, half_width)[1]

    def final_score(self) -> Estimate | None:
        """Estimate the score that the run will end at. Returns None while it is too early to say."""
        low, high = self.finished_total, self.finished_total + self.asked - self.finished
        rate = self.finished_total / max(1, self.finished)
        if self.n > self.unknown:
            rate = self.rate
            least = _plausible_totals(math.floor(self.total), self.n, self.asked)[0]
            most = _plausible_totals(min(self.n, math.ceil(self.total) + self.unknown), self.n, self.asked)[1]
            if least <= high and low <= most:
                low, high = max(low, least), min(high, most)
        if not self.asked or high - low > TOO_WIDE * self.asked or not (self.n or high - low < self.asked / 4):
            return None
        expected = self.finished_total + rate * (self.asked - self.finished)
        return Estimate(*(value / self.asked for value in (min(max(expected, low), high), low, high)))


def _plausible_totals(successes: int, n: int, total: int) -> tuple[int, int]:
    """Those that drawing without replacement has not made 1 / alpha times less likely than they were."""

    def kept(count: int) -> bool:
        ways = _log_choose(count, successes) + _log_choose(total - count, n - successes)
        return ways - _log_choose(total + 1, n + 1) + math.log(total + 1) > math.log(ALPHA)

    likeliest = min(successes * (total + 1) // n, total - n + successes)
    return _reach(kept, successes, likeliest, total - n + successes)


def _rate_interval(successes: float, n: int, half_width: float) -> Interval:
    """It is narrowest, for its size, about when it reaches `half_width`."""
    weight = max(2, WORST_EPISODES / half_width**2 / 10)

    def kept(point: int) -> bool:
        rate = min(max(point / RESOLUTION, 1e-9), 1 - 1e-9)
        wins, losses = weight * rate, weight * (1 - rate)
        mixed = _log_beta(wins + successes, losses + n - successes) - _log_beta(wins, losses)
        return mixed - successes * math.log(rate) - (n - successes) * math.log1p(-rate) < -math.log(ALPHA)

    low, high = _reach(kept, 0, round(RESOLUTION * successes / n), RESOLUTION)
    return max(0, low - 1) / RESOLUTION, min(RESOLUTION, high + 1) / RESOLUTION


def _reach(kept: Callable[[int], bool], least: int, centre: int, most: int) -> tuple[int, int]:
    """The ends of the run of kept numbers around `centre`."""
    low = least + bisect_left(range(least, centre), True, key=kept)
    return low, centre + bisect_left(range(centre + 1, most + 1), True, key=lambda value: not kept(value))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
