"""The scores of what a command asked for, by task, by group and overall."""

import itertools
import shlex
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quickroll.core.experiment import Experiment
from quickroll.core.flags import Flags, parse_arguments
from quickroll.core.records import Task
from quickroll.core.request import Request, Shard
from quickroll.core.wording import count
from quickroll.results.folder import StoredRun
from quickroll.results.sequential import Estimate, FairSample, final_score
from quickroll.results.statistics import wilson
from quickroll.results.store import Command, Score

LIBERO_START_STATES = 50


@dataclass(frozen=True)
class Tally:
    scores: list[Score]  # Finished episodes only: an error is not a failure.
    asked: int

    @property
    def n(self) -> int:
        return len(self.scores)

    @property
    def missing(self) -> int:
        return self.asked - self.n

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
    def missing(self) -> list[int]:
        return sorted(set(self.asked).difference(self.indices))

    @property
    def label(self) -> str:
        return self.task.name.removeprefix(f"{self.task.group}/")


class Summary:
    """Of `command`, by default the folder's latest; or with `everything`, of all tasks up to their last episode."""

    def __init__(
        self, run: StoredRun, shard: Shard | None = None, command: Command | None = None, everything: bool = False
    ) -> None:
        self.run = run
        self.shard = shard
        command = command or run.latest
        stop = None if everything else command.usage.get("stop")
        self.request = replace(command.request, n_episodes=stop["n_episodes"]) if stop else command.request
        self.sample = f"This is a sample: {stop['why']}." if stop else ""
        self.tasks = []
        for task, asked in self._all_stored() if everything else self.request.dealt(shard):
            indices = [index for index in asked if (task.name, index) in run.finished]
            tally = Tally([run.finished[task.name, index] for index in indices], len(asked))
            self.tasks.append(TaskResult(task, asked, indices, tally))
        self.members: dict[str, list[TaskResult]] = {}
        by_name: dict[str, TaskResult] = {}
        for result in self.tasks:
            self.members.setdefault(result.task.group, []).append(result)
            by_name.setdefault(result.task.name, result)
        self.distinct = list(by_name.values())  # A task that is in two groups was run once, and counts once.
        self.groups = {group: _total(members) for group, members in self.members.items()}
        self.overall = _total(self.distinct)
        self.lacking = {result.task: result.missing for result in self.distinct if result.tally.missing}
        self.errors = {
            (task.name, index): str(run.errors[task.name, index].error)
            for task, indices in self.lacking.items()
            for index in indices
            if (task.name, index) in run.errors
        }

    def _all_stored(self) -> list[tuple[Task, range]]:
        ends = {task.name: self.request.n_episodes for task in self.request.tasks}
        for name, index in (*self.run.finished, *self.run.errors):
            ends[name] = max(ends.get(name, 0), index + 1)
        tasks = self.run.all_tasks()
        ordered = sorted((tasks[name] for name in ends), key=lambda task: (task.group, task.id))
        return [(task, range(ends[task.name])) for task in ordered]

    @property
    def complete(self) -> bool:
        return not self.lacking

    @property
    def not_shown(self) -> int:
        """Finished episodes in the folder that were not asked for."""
        return 0 if self.shard or self.sample else len(self.run.finished) - self.overall.n

    @cached_property
    def estimate(self) -> Estimate | None:
        """Of the score that the whole run will have."""
        sample, tally = FairSample(len(self.distinct)), self.overall
        for result in self.distinct:
            for index, score in zip(result.indices, result.tally.scores, strict=True):
                sample.add(index, score.success)
        list(sample.grow())
        return final_score(sample, tally.successes, tally.n, tally.asked)

    @property
    def gap(self) -> str:
        """What is missing, and where that leaves the score."""
        tally = self.overall
        ends = (100 * successes / tally.asked for successes in (tally.successes, tally.successes + tally.missing))
        return (
            f"The run is incomplete: it lacks {tally.missing:,} of its {count(tally.asked, 'episode')} "
            f"({count(len(self.errors), 'error')}), which count neither as successes nor as failures. "
            + (
                f"Its final score is estimated at {self.estimate}, with 95% confidence."
                if self.estimate
                else "It is too early to estimate its score: it could be anywhere from {:.0f}% to {:.0f}%.".format(
                    *ends
                )
            )
        )

    @property
    def caveats(self) -> list[str]:
        caveats = [self.sample] if self.sample else []
        period = start_states(self.run.experiment)
        if period and any(result.asked.stop > period for result in self.distinct):
            caveats.append(
                f"A LIBERO task has {period} start states, and later episodes repeat them. The intervals hold for "
                "these start states; as a guide to others they are too narrow."
            )
        return caveats

    def flags(self) -> Flags:
        """Of its command, as they were typed."""
        return parse_arguments(shlex.split(self.request.command))[0]

    def command(self, in_its_folder: bool = True) -> str:
        """With the folder where it is now, which may not be where it was written."""
        words = [word for word in shlex.split(self.request.command) if not word.startswith("--output_dir=")]
        return shlex.join(words + [f"--output_dir={self.run.folder}"] * in_its_folder)


def summarise(run: StoredRun, request: Request) -> Summary:
    """Of a request that the folder may not have seen yet."""
    return Summary(run, command=Command(0, request, {}))


def score_so_far(estimate: Estimate | None, successes: int, finished: int, total: int) -> str:
    if finished == total:
        return f"{100 * successes / max(1, total):.1f}% success"
    return f"heading for {estimate}" if estimate else "too early for a score"


def start_states(experiment: Experiment) -> int | None:
    """How many a task has, if an episode's index picks one."""
    return LIBERO_START_STATES if experiment["env"].get("init_states") else None


def _total(results: list[TaskResult]) -> Tally:
    return Tally([score for one in results for score in one.tally.scores], sum(one.tally.asked for one in results))


def index_ranges(indices: list[int], most: int = 12) -> str:
    """As in "0-3, 7"."""
    runs = [[index for _, index in run] for _, run in itertools.groupby(enumerate(indices), lambda at: at[1] - at[0])]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(words[:most]) + (f" and {sum(map(len, runs[most:]))} more" if runs[most:] else "")
