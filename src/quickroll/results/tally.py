"""The episodes of one task or of several, added up."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quickroll.interfaces.records import PROGRESS, Task, start_of
from quickroll.results.metrics import Metric
from quickroll.results.stats.intervals import Interval, Uncertainty, wilson
from quickroll.results.stats.outcomes import Outcomes, TaskScores
from quickroll.results.store.database import Score


@dataclass(frozen=True, eq=False)
class TaskResult:
    task: Task
    asked: range
    scores: dict[int, Score]  # By index, of the finished episodes only: an error is not a failure.
    seed: int  # The run's.

    @property
    def missing(self) -> list[int]:
        return [index for index in self.asked if index not in self.scores]

    @property
    def label(self) -> str:
        return self.task.name.removeprefix(f"{self.task.group}/")

    @property
    def repeats_starts(self) -> bool:
        return self.asked.stop > (self.task.init_states or math.inf)

    @cached_property
    def tally(self) -> "Tally":
        return Tally([self])

    def task_scores(self, metric: Metric, indices: Sequence[int] | None = None) -> TaskScores:
        indices = self.asked if indices is None else indices
        starts = [start_of(self.task, index, self.seed) for index in indices]
        return TaskScores(self.task.name, starts, [metric.of(self.scores.get(index)) for index in indices])


class Tally:
    """Every episode counts the same here, as in `eval_info.json`."""

    def __init__(self, results: Sequence[TaskResult]) -> None:
        self.results = results
        self.scores = [score for result in results for score in result.scores.values()]
        self.n, self.asked = len(self.scores), sum(len(result.asked) for result in results)
        self.missing = self.asked - self.n
        self.successes = sum(score.success for score in self.scores)

    @property
    def percent(self) -> float | None:
        return 100 * self.successes / self.n if self.n else None

    def value(self, metric: Metric) -> float | None:
        """None unless every finished episode has the metric, so that it is never of fewer than the count beside it."""
        mean = statistics.fmean(map(metric.of, self.scores)) if self.n else math.nan
        return None if math.isnan(mean) else mean

    def uncertainty(self, metric: Metric) -> Uncertainty:
        """Nothing is known while episodes are missing, since those that have finished are no fair sample."""
        if self.missing or self.value(metric) is None:
            return Uncertainty()
        return Uncertainty(self._success_interval()) if metric.is_success else self._outcomes(metric).uncertainty

    @property
    def success_interval(self) -> list[float]:
        """In percent, and of the finished episodes, as LeRobot's `pc_success_ci95` is."""
        return [100 * end for end in self._success_interval()]

    def _success_interval(self) -> Interval:
        if any(result.repeats_starts for result in self.results):
            return self._outcomes(Metric()).interval
        return wilson(self.successes, self.n)  # The same, but quick enough for 10,000 tasks.

    def _outcomes(self, metric: Metric) -> Outcomes:
        return Outcomes.of((result.task_scores(metric) for result in self.results), metric.bounds)

    def mean(self, field: str) -> float | None:
        values = np.array([getattr(score, field) for score in self.scores], float)
        return float(np.nanmean(values)) if np.isfinite(values).any() else None

    @cached_property
    def measures(self) -> dict[str, float]:
        return mean_measures(score.measures for score in self.scores)

    @property
    def progress(self) -> float | None:
        return self.measures.get(PROGRESS)


def mean_measures(episodes: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Of those that all have, so that a mean is never of fewer episodes than the rate beside it."""
    measured = list(episodes)
    shared = [name for name in measured[0] if all(name in other for other in measured)] if measured else []
    columns = {name: [measures[name] for measures in measured] for name in shared}
    return {name: statistics.fmean(values) for name, values in columns.items() if all(map(math.isfinite, values))}
