"""The one input of every statistic: each episode's start and its score.

A start is a task with the init state or seed that fixed the episode. Two episodes with the same start are a pair if
they belong to different candidates, and a repeat if they belong to the same one. They are never independent draws.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from quickroll.interfaces.records import Array
from quickroll.results.stats.intervals import (
    Interval,
    Uncertainty,
    Z,
    joint_interval,
    mean_interval,
    standard_deviation,
    standard_error,
    student_interval,
    wilson,
)


class TaskScores(NamedTuple):
    task: str
    starts: Sequence[int]
    scores: Sequence[float]  # NaN for an episode that is missing.
    group: str = ""  # Every group counts the same in the mean, whatever its size.
    repeat: int = 0  # So does every repeat of a group, such as a run with another seed.


class ByStart(NamedTuple):
    starts: Array  # Sorted.
    weights: Array  # They add up to 1.
    scores: Array  # The mean of each start's episodes.


def start_ids(task: str, starts: Sequence[int]) -> Array:
    """One number for each start, so that candidates can be matched with array operations."""
    return np.asarray(starts, np.int64) + _id(task)


def _id(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()) >> 2


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each array has one value for each episode that was asked for."""

    starts: Array
    scores: Array
    groups: Array
    repeats: Array
    bounds: Interval = (0, 1)
    across_policies: bool = False  # Each repeat is a policy of its own, so statements are about the method.

    @classmethod
    def of(cls, tasks: Iterable[TaskScores], bounds: Interval = (0, 1), across_policies: bool = False) -> Self:
        parts = [TaskScores("", [], []), *tasks]
        sizes = [len(part.starts) for part in parts]
        return cls(
            np.concatenate([start_ids(part.task, part.starts) for part in parts]),
            np.concatenate([np.asarray(part.scores, float) for part in parts]),
            np.repeat([_id(part.group) for part in parts], sizes),
            np.repeat([part.repeat for part in parts], sizes),
            bounds,
            across_policies,
        )

    @cached_property
    def missing(self) -> int:
        return int(np.isnan(self.scores).sum())

    @property
    def n(self) -> int:
        return len(self.scores) - self.missing

    @cached_property
    def asked(self) -> Array:
        """The distinct starts, sorted."""
        return np.unique(self.starts)

    @cached_property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    @cached_property
    def n_parts(self) -> int:
        """The number of groups, or of each policy's groups. A subset with fewer of them is about another figure."""
        return len(np.unique(self.groups + self.repeats * self.across_policies))

    def on(self, starts: Array) -> "Outcomes":
        """Only the episodes with these starts, which are some of its own."""
        return self if len(starts) == len(self.asked) else self._where(np.isin(self.starts, starts))

    @cached_property
    def finished(self) -> "Outcomes":
        return self._where(~np.isnan(self.scores)) if self.missing else self

    @cached_property
    def at_worst(self) -> "Outcomes":
        """As it would be if every missing episode got the lowest possible score."""
        return self._filled(self.bounds[0])

    @cached_property
    def at_best(self) -> "Outcomes":
        return self._filled(self.bounds[1])

    def times(self, sign: int) -> "Outcomes":
        """With -1, whatever looks for the highest score finds the lowest."""
        low, high = sorted(sign * end for end in self.bounds)
        return self if sign == 1 else replace(self, scores=-self.scores, bounds=(low, high))

    def _filled(self, score: float) -> "Outcomes":
        return replace(self, scores=np.where(np.isnan(self.scores), score, self.scores)) if self.missing else self

    def _where(self, kept: Array) -> "Outcomes":
        return replace(
            self,
            starts=self.starts[kept],
            scores=self.scores[kept],
            groups=self.groups[kept],
            repeats=self.repeats[kept],
        )

    @cached_property
    def _weights(self) -> Array:
        """Each episode's share of the mean."""
        _, group = np.unique(self.groups, return_inverse=True)
        _, first, part, sizes = np.unique(
            self.groups + self.repeats, return_index=True, return_inverse=True, return_counts=True
        )
        return np.asarray(1 / (sizes[part] * np.bincount(group[first])[group] * self.n_groups))

    @cached_property
    def by_start(self) -> ByStart:
        """Of the finished episodes."""
        done = self.finished
        starts, start = np.unique(done.starts, return_inverse=True)
        weights = np.bincount(start, done._weights).astype(float)
        return ByStart(starts, weights, np.bincount(start, done._weights * done.scores) / weights)

    @cached_property
    def mean(self) -> float:
        """The mean over groups, of the mean over repeats, of the finished episodes' mean."""
        done = self.finished
        return float(done._weights @ done.scores) if self.n else math.nan

    @cached_property
    def repeat_means(self) -> Array:
        """The mean of each repeat that has finished episodes of every group."""
        repeats = (self._where(self.repeats == repeat).finished for repeat in np.unique(self.repeats))
        return np.array([one.mean for one in repeats if one.n_groups == self.n_groups])

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """The interval allows for any score that a missing episode could have."""
        if not self.n:
            return Uncertainty()
        if math.isfinite(self.bounds[1] - self.bounds[0]):
            return Uncertainty((self.at_worst.interval[0], self.at_best.interval[1]))
        error = standard_error(self.by_start.weights, self.by_start.scores)
        if self.across_policies and len(means := self.repeat_means) > 1:
            error = math.hypot(error or 0, float(means.std(ddof=1)) / math.sqrt(len(means)))
        return Uncertainty(None, standard_deviation(self.finished._weights, self.finished.scores), error)

    @cached_property
    def interval(self) -> Interval:
        done, (_, weights, scores) = self.finished, self.by_start
        is_a_rate = self.bounds == (0, 1) and np.isin(done.scores, (0, 1)).all()
        if self.n and is_a_rate and np.allclose(done._weights, done._weights[0], atol=0):
            worth = 1 / float(weights @ weights)  # The number of starts, or less if they were repeated unevenly.
            interval = wilson(round(self.mean, 12) * worth, worth)
        else:
            interval = mean_interval(weights, scores, self.bounds, padding=Z**2 / 2)
        if self.across_policies and len(means := self.repeat_means) > 1:
            across = student_interval(self.mean, float(means.var(ddof=1)) / len(means), len(means) - 1)
            # The policies share their starts, so their spread holds none of the luck of those. The two errors add.
            low, high = np.clip(joint_interval(self.mean, interval, across), *self.bounds)
            return float(low), float(high)
        return interval
