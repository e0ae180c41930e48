"""Rules for stopping early. Each is a function of the stored episodes alone, so a run decides alike however it goes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from quickroll.core.records import Array
from quickroll.core.wording import count
from quickroll.stats.fixed import ALPHA
from quickroll.stats.sequential import WORST_EPISODES, FairSample, rate_interval, shown_above


def episodes_for_precision(points: float) -> int:
    """Enough for any rate."""
    return math.ceil(1.1 * WORST_EPISODES / (points / 100) ** 2)


def precise_enough(sample: FairSample, points: float) -> str | None:
    """What is known, once it is enough."""
    percent = 100 * sample.successes / sample.n
    low, high = (100 * end for end in rate_interval(sample.successes, sample.n, points / 100))
    if max(percent - low, high - percent) > points:
        return None
    return (
        f"it stopped after {count(sample.n, 'episode')}, when the score was known to ±{points:g} points: "
        f"{percent:.1f}%, with a 95% interval of {low:.1f}–{high:.1f}% that allows for the stop"
    )


@dataclass
class Decision:
    left: list[int]  # Candidates, by their places.
    dropped: dict[int, tuple[int, int]] = field(default_factory=dict)  # To whom each lost, after how many indices.
    indices: int = 0  # How many were read.
    reached: bool = False


def decide(outcomes: Sequence[Array], margin: float) -> Decision:
    """`outcomes` has each candidate's successes as (indices, tasks), as far as they are whole. `margin` is in points.

    Every ordered pair has its share of alpha, so that all that is concluded holds together.
    """
    decision = Decision(list(range(len(outcomes))), reached=len(outcomes) == 1)
    alpha = ALPHA / max(1, len(outcomes) * (len(outcomes) - 1))
    only = np.zeros((len(outcomes), len(outcomes)), int)  # Episodes that the row won and the column lost.
    while not decision.reached and all(len(outcomes[one]) > decision.indices for one in decision.left):
        won = np.array([outcomes[one][decision.indices] for one in decision.left], int)
        only[np.ix_(decision.left, decision.left)] += won @ (1 - won).T
        decision.indices += 1
        n = decision.indices * won.shape[1]

        def above(one: int, other: int, floor: float, n: int = n) -> bool:
            gained, lost = only[one, other], only[other, one]
            return bool(gained - lost > floor * n) and shown_above(gained, lost, n, floor, alpha)

        for one, other in itertools.permutations(decision.left, 2):
            if other not in decision.dropped and above(one, other, 0):
                decision.dropped[other] = one, decision.indices
        decision.left = [one for one in decision.left if one not in decision.dropped]
        pairs = itertools.permutations(decision.left, 2)
        decision.reached = all(margin and above(one, other, -margin / 100) for one, other in pairs)
    return decision


def whole_indices(successes: Sequence[Mapping[int, bool]], most: int) -> Array:
    """From each task's successes by index."""
    rows = itertools.takewhile(lambda index: all(index in task for task in successes), range(most))
    return np.array([[task[index] for task in successes] for index in rows], bool).reshape(-1, len(successes))
