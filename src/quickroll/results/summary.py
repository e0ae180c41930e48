"""The scores of what the latest command asked for, by task, by group and overall."""

import itertools
from dataclasses import dataclass

import numpy as np

from quickroll.core.records import Task
from quickroll.core.request import Shard
from quickroll.results.folder import StoredRun
from quickroll.results.statistics import wilson
from quickroll.results.store import Score


@dataclass(frozen=True)
class Tally:
    scores: list[Score]  # Finished episodes only: an error is not a failure.
    asked: int

    @property
    def n(self) -> int:
        return len(self.scores)

    @property
    def successes(self) -> int:
        return sum(score.success for score in self.scores)

    @property
    def percent(self) -> float | None:
        return 100 * self.successes / self.n if self.n else None

    @property
    def interval(self) -> tuple[float, float]:
        low, high = wilson(self.successes, self.n)
        return 100 * low, 100 * high

    def mean(self, field: str) -> float | None:
        values = np.array([getattr(score, field) for score in self.scores], float)
        return float(np.nanmean(values)) if np.isfinite(values).any() else None


@dataclass(frozen=True)
class TaskResult:
    task: Task
    asked: range
    indices: list[int]  # Of the finished ones.
    tally: Tally

    @property
    def label(self) -> str:
        return self.task.name.removeprefix(f"{self.task.group}/")


class Summary:
    def __init__(self, run: StoredRun, shard: Shard | None = None) -> None:
        self.run = run
        self.shard = shard
        self.tasks = []
        for task, asked in run.request.dealt(shard):
            indices = [index for index in asked if (task.name, index) in run.finished]
            tally = Tally([run.finished[task.name, index] for index in indices], len(asked))
            self.tasks.append(TaskResult(task, asked, indices, tally))
        self.members: dict[str, list[TaskResult]] = {}
        for result in self.tasks:
            self.members.setdefault(result.task.group, []).append(result)
        self.groups = {group: _total(members) for group, members in self.members.items()}
        self.overall = _total(self.tasks)
        self.lacking = run.request.lacking(run.finished, shard)
        self.errors = {
            (task.name, index): str(run.errors[task.name, index].error)
            for task, indices in self.lacking.items()
            for index in indices
            if (task.name, index) in run.errors
        }

    @property
    def complete(self) -> bool:
        return not self.lacking


def _total(results: list[TaskResult]) -> Tally:
    return Tally([score for one in results for score in one.tally.scores], sum(one.tally.asked for one in results))


def index_ranges(indices: list[int], most: int = 12) -> str:
    """As in "0-3, 7"."""
    runs = [[index for _, index in run] for _, run in itertools.groupby(enumerate(indices), lambda at: at[1] - at[0])]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(words[:most]) + (f" and {sum(map(len, runs[most:]))} more" if runs[most:] else "")
