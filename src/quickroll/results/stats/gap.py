"""How far a score is from a published one, of whose episodes at most the number is known."""

import math

from quickroll.results.stats.intervals import Interval, student_interval, wilson
from quickroll.results.stats.outcomes import Outcomes


def gap_interval(own: Outcomes, published: float, episodes: float | None, rounding: float = 0) -> Interval | None:
    """Return the 95% interval of the score minus the published one, by Newcombe's rule for independent figures.

    Without `episodes`, the published figure is taken to be exact. `rounding` is half of its last digit. It is None
    for an unbounded score with fewer than two starts or with episodes missing.
    """
    n_starts, (interval, _, error) = len(own.by_start.starts), own.uncertainty
    if interval is None:
        if error is None or own.missing:
            return None
        repeats = len(own.repeat_means) if own.across_policies else 0
        interval = student_interval(own.mean, error**2, (repeats if repeats > 1 else n_starts) - 1)
    below, above = own.mean - interval[0], interval[1] - own.mean
    if not episodes:
        their_below = their_above = 0.0
    elif own.bounds == (0, 1) and set(own.finished.scores) <= {0, 1}:
        low, high = wilson(published * episodes, episodes)
        their_below, their_above = published - low, high - published
    else:  # If both are of one policy, their episodes vary alike.
        their_below = their_above = max(below, above) * math.sqrt(n_starts / episodes)
    gap = own.mean - published
    return gap - math.hypot(below, their_above) - rounding, gap + math.hypot(above, their_below) + rounding


def holds_zero(interval: Interval | None) -> bool:
    return interval is not None and interval[0] <= 0 <= interval[1]
