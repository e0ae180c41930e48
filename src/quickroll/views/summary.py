"""The scores of what a command asked for, by task, by group and overall."""

import itertools
import math
import shlex
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quickroll.core.experiment import Experiment
from quickroll.core.records import PROGRESS, Task, Variant
from quickroll.core.request import Request, Shard
from quickroll.core.wording import count
from quickroll.settings.flags import Flags, parse_arguments
from quickroll.stats.fixed import sample_interval, wilson
from quickroll.stats.sequential import Estimate, FairSample, final_score
from quickroll.store.database import Command, Score
from quickroll.store.folder import StoredRun

LIBERO_START_STATES = 50
MOST_TASKS_SHOWN = 150  # In a table that people read. LIBERO's 130 fit.
BREAKDOWNS = ("perturbation", "difficulty")
AS_IN_PAPERS = ("camera", "robot", "object", "position", "language", "goal", "light", "background", "noise", "layout")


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


def part_of(task: Task, by: str) -> str | None:
    """`by` is "group", or one of `BREAKDOWNS`, which only variants have."""
    if by == "group" or not isinstance(task, Variant):
        return task.group if by == "group" else None
    if by == "perturbation":
        return task.perturbation
    return None if task.difficulty is None else f"level {task.difficulty}"


def in_order(parts: Iterable[str]) -> list[str]:
    return sorted(set(parts), key=lambda part: (AS_IN_PAPERS.index(part) if part in AS_IN_PAPERS else math.inf, part))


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
        self.stopped_early = stop["why"] if stop else ""
        self.is_drawn = bool(self.request.sample) and not everything and not shard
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
        self.groups = {group: total(members) for group, members in self.members.items()}
        self.overall = total(self.distinct)
        self.lacking = {result.task: result.missing for result in self.distinct if result.tally.missing}
        self.errors = {
            (task.name, index): str(run.errors[task.name, index].error)
            for task, indices in self.lacking.items()
            for index in indices
            if (task.name, index) in run.errors
        }

    def parts(self, by: str) -> dict[str, list[TaskResult]]:
        if by == "group":
            return self.members
        found: dict[str, list[TaskResult]] = {}
        for result in self.distinct:
            if part := part_of(result.task, by):
                found.setdefault(part, []).append(result)
        return {part: found[part] for part in in_order(found)}

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, Tally]]:
        """By kind of change and by difficulty, as far as the tasks have them."""
        split = {by: {part: total(members) for part, members in self.parts(by).items()} for by in BREAKDOWNS}
        return {by: tallies for by, tallies in split.items() if tallies}

    @property
    def sample(self) -> str:
        """Why it is one, if it is."""
        if not self.is_drawn:
            return f"This is a sample: {self.stopped_early}." if self.stopped_early else ""
        drawn = f"This is a sample: {self.overall.asked:,} of {count(self.request.population, 'episode')}"
        return drawn + (
            f", which put the full score at {self.estimate}, with 95% confidence." if self.complete else "."
        )

    def _all_stored(self) -> list[tuple[Task, range]]:
        ends = {task.name: indices.stop for task, indices in self.request.dealt()}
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
        return 0 if self.shard or self.stopped_early else len(self.run.finished) - self.overall.n

    @cached_property
    def estimate(self) -> Estimate | None:
        """Of the score that the run will end at; or once a drawn sample has ended, of the one that it stands for."""
        sample, tally = FairSample(len(self.distinct)), self.overall
        if self.is_drawn and self.complete:
            low, high = sample_interval(tally.successes, tally.n, self.request.population)
            return Estimate(100 * tally.successes / tally.n, 100 * low, 100 * high)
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

    @property
    def names_its_policy(self) -> bool:
        """The command of one in memory does not."""
        return any(f"policy.{name}" in self.flags() for name in ("path", "type", "pretrained_path", "entry"))

    def command(self, in_its_folder: bool = True) -> str:
        """With the folder where it is now, which may not be where it was written."""
        words = [word for word in shlex.split(self.request.command) if not word.startswith("--output_dir=")]
        return shlex.join(words + [f"--output_dir={self.run.folder}"] * in_its_folder)


def summarise(run: StoredRun, request: Request) -> Summary:
    """Of a request that the folder may not have seen yet."""
    return Summary(run, command=Command(0, request, {}))


def score_so_far(estimate: Estimate | None, successes: int, finished: int, asked: int) -> str:
    if finished == asked:
        return f"{100 * successes / max(1, asked):.1f}% success"
    return f"heading for {estimate}" if estimate else "too early for a score"


def start_states(experiment: Experiment) -> int | None:
    """How many a task has, if an episode's index picks one."""
    return LIBERO_START_STATES if experiment["env"].get("init_states") else None


def total(results: list[TaskResult]) -> Tally:
    return Tally([score for one in results for score in one.tally.scores], sum(one.tally.asked for one in results))


def index_ranges(indices: list[int], most: int = 12) -> str:
    """As in "0-3, 7"."""
    runs = [[index for _, index in run] for _, run in itertools.groupby(enumerate(indices), lambda at: at[1] - at[0])]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(words[:most]) + (f" and {sum(map(len, runs[most:]))} more" if runs[most:] else "")
