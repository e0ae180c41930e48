"""Rules for stopping early. Each is a function of the stored episodes alone, so a run decides alike however it goes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from quickroll.results.stats.intervals import ALPHA
from quickroll.results.stats.outcomes import Outcomes
from quickroll.results.stats.sequential import WORST_EPISODES, Estimate, FairSample

STAKES = np.linspace(0.05, 0.95, 10)  # Shares of what could be lost on one pair.


def episodes_for_precision(half_width: float) -> int:
    """Enough for any score. The half-width is a share of the score's range."""
    return math.ceil(1.1 * WORST_EPISODES / half_width**2)


def precise_enough(sample: FairSample, half_width: float) -> Estimate | None:
    """Return what is known of the score, once it is known to within `half_width`."""
    low, high = sample.interval(half_width)
    return Estimate(sample.rate, low, high) if max(sample.rate - low, high - sample.rate) <= half_width else None


@dataclass
class Decision:
    left: list[int]  # Candidates, by their places.
    dropped: dict[int, tuple[int, int]] = field(default_factory=dict)  # To whom each lost, after how many blocks.
    blocks: int = 0  # How many were read.
    reached: bool = False


def decide(
    candidates: Sequence[Outcomes], blocks: Sequence[Sequence[int]], ended: Sequence[int], margin: float
) -> Decision:
    """Read the blocks in turn, and drop each candidate once it is shown to be worse than another.

    All candidates have the same starts, and `blocks` has each start once. `ended` says how many blocks each candidate
    has run. An episode that is missing from those counts against its candidate in every comparison. The decision is
    reached when one is left, or when the rest are within `margin`, a share of the score's range. Every ordered pair
    has its share of alpha, so that all that is concluded holds together.
    """
    size, (low, high) = len(candidates), candidates[0].bounds
    starts, weights, _ = candidates[0].at_worst.by_start
    worst = np.array([one.at_worst.by_start.scores for one in candidates]) / (high - low)
    best = np.array([one.at_best.by_start.scores for one in candidates]) / (high - low)
    weights, floors = weights / weights.max(), np.array([0, -margin])[:, None, None]
    enough = math.log(len(STAKES) * max(1, size * (size - 1)) / ALPHA)
    wealth = np.zeros((size, len(floors), size, len(STAKES)))  # In logarithms: of betting on one against another.

    decision = Decision(list(range(size)), reached=size == 1)
    while not decision.reached and decision.blocks < min(len(blocks), *(ended[one] for one in decision.left)):
        ids = np.array(blocks[decision.blocks], np.int64)
        block = np.searchsorted(starts, ids[np.isin(ids, starts)])  # A group may be left out of the figure.
        decision.blocks += 1
        for one in decision.left:
            gains = weights[block] * (worst[one, block] - best[np.ix_(decision.left, block)] - floors) / (1 + floors)
            wealth[one][:, decision.left] += np.log1p(gains[..., None] * STAKES).sum(axis=2)
        ahead, close = (np.logaddexp.reduce(wealth, axis=-1) >= enough).swapaxes(0, 1)
        for one, other in itertools.permutations(decision.left, 2):
            if other not in decision.dropped and ahead[one, other]:
                decision.dropped[other] = one, decision.blocks
        decision.left = [one for one in decision.left if one not in decision.dropped]
        decision.reached = all(margin and close[pair] for pair in itertools.permutations(decision.left, 2))
    return decision
