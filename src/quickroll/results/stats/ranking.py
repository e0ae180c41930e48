"""The one answer to which candidate is best, for tables, sweeps, curves and races."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from quickroll.interfaces.records import Array
from quickroll.results.stats.intervals import ALPHA
from quickroll.results.stats.outcomes import Outcomes
from quickroll.results.stats.paired import pair

FEWEST_SHARED = 20  # Starts, for naming a best among candidates that did not all run the same ones.
EQUAL = 1e-9

type Doubt = Literal["missing episodes", "too few shared starts", "contradiction"]


@dataclass(frozen=True)
class Ranking:
    """Candidates go by their places in the list that was ranked."""

    best: list[int]  # Several if their scores are equal, and none if there is a `doubt`.
    tied: list[int]  # Neither the best nor shown to be worse than another.
    doubt: Doubt | None = None
    shared: int | None = None  # The number of starts that decided, if some candidate has others too.


def rank(candidates: Sequence[Outcomes]) -> Ranking:
    """Set aside those that are shown to be worse than another, and compare the rest on the starts that they share.

    The 5% is divided among all pairs, so equally good candidates are all best or tied in 95% of cases.
    """
    level = ALPHA / max(1, math.comb(len(candidates), 2))
    likeliest_first = sorted(candidates, key=lambda candidate: -np.nan_to_num(candidate.mean))
    places = [
        place
        for place, candidate in enumerate(candidates)
        if not any(rival is not candidate and is_shown_better(rival, candidate, level) for rival in likeliest_first)
    ]
    if not places:
        return Ranking([], [], "contradiction")
    left = [candidates[place] for place in places]
    shared = _shared_starts(left)
    partly = len(shared) if any(len(one.asked) > len(shared) for one in left) else None
    if (partly is not None and partly < FEWEST_SHARED) or not _covers_every_part(shared, left):
        return Ranking([], [], "too few shared starts", len(shared))
    worst, best = np.array([(one.on(shared).at_worst.mean, one.on(shared).at_best.mean) for one in left]).T
    leads = [one.n > 0 and (worst[own] >= np.delete(best, own) - EQUAL).all() for own, one in enumerate(left)]
    if not any(leads):
        return Ranking([], [], "missing episodes")
    leaders = [place for place, leading in zip(places, leads, strict=True) if leading]
    return Ranking(leaders, [place for place in places if place not in leaders], None, partly)


def highest(candidates: Sequence[Outcomes]) -> int | None:
    """Return the place of the highest score on the starts that all have finished. Among equals, it is the last."""
    finished = [candidate.finished for candidate in candidates]
    if not len(shared := _shared_starts(finished)):
        return None
    means = np.array([one.on(shared).mean for one in finished])
    return int(np.flatnonzero(means >= means.max() - EQUAL)[-1])


def is_shown_better(one: Outcomes, other: Outcomes, level: float) -> bool:
    """Whether a paired test shows it at this level, however the missing episodes would end."""
    shared = _shared_starts([one, other])
    if not _covers_every_part(shared, [one, other]):
        return False
    one, other = one.on(shared).at_worst, other.on(shared).at_best
    return one.mean > other.mean + EQUAL and pair(other, one).p_value(level) < level


def _shared_starts(candidates: Sequence[Outcomes]) -> Array:
    def common(one: Array, other: Array) -> Array:
        return one if np.array_equal(one, other) else np.intersect1d(one, other, assume_unique=True)

    return reduce(common, (candidate.asked for candidate in candidates))


def _covers_every_part(shared: Array, candidates: Sequence[Outcomes]) -> bool:
    """If not, a test on these starts would be about another figure than the candidates' own."""
    return all(candidate.on(shared).n_parts == candidate.n_parts for candidate in candidates)
