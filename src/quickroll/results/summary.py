"""The scores of what a command asked for, by task, by group and overall."""

import itertools
import math
import shlex
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from quickroll.interfaces.notices import Notice, condition, count
from quickroll.interfaces.records import Task, Variant
from quickroll.interfaces.scoring import SUCCESS
from quickroll.results.metrics import Metric
from quickroll.results.request import Order, Request, Shard
from quickroll.results.stats.intervals import sample_interval
from quickroll.results.stats.sequential import Estimate, FairSample
from quickroll.results.store.database import Command
from quickroll.results.store.folder import StoredRun
from quickroll.results.tally import Tally, TaskResult
from quickroll.settings.experiment import Experiment
from quickroll.settings.flags import Flags, parse_arguments

MOST_TASKS_SHOWN = 150  # In a table that people read.
MOST_SINGLE_EPISODES_SHOWN = 60
MOST_RANGES = 12
SUCCESS_RULES = {
    "any step": "An episode is a success if the task is solved at any step.",
    "last step": "An episode is a success if the task is solved at its last step.",
}
BREAKDOWNS = ("perturbation", "difficulty")


def part_of(task: Task, by: str) -> str | None:
    """`by` is "group", "task", or one of `BREAKDOWNS`, which only the tasks of a robustness benchmark have."""
    if by in ("group", "task") or not isinstance(task, Variant):
        return {"group": task.group, "task": task.name}.get(by)
    if by == "perturbation":
        return task.perturbation
    return None if task.difficulty is None else f"level {task.difficulty}"


def in_order(parts: Iterable[str], papers: Sequence[str]) -> list[str]:
    return sorted(set(parts), key=lambda part: (papers.index(part) if part in papers else math.inf, part))


class Summary:
    """Of `command`, by default the folder's latest; or with `everything`, of all tasks up to their last episode.

    `keep` narrows each task's episodes to some of those.
    """

    def __init__(
        self,
        run: StoredRun,
        shard: Shard | None = None,
        command: Command | None = None,
        everything: bool = False,
        keep: Callable[[Task, range], range] | None = None,
    ) -> None:
        self.run = run
        self.shard = shard
        self._everything = everything
        self._is_narrowed = bool(shard or keep)
        command = command or run.latest
        self.seed: int = run.experiment["seed"]
        stop = {} if everything else command.usage.get("stop") or {}
        self.request = replace(command.request, n_episodes=stop.get("n_episodes", command.request.n_episodes))
        if stop.get("size"):
            self.request = self.request.first(stop["size"], self.order)
        self.stopped_early: str = stop.get("why", "")
        self.is_drawn = bool(self.request.sample) and not (everything or shard or stop or keep)
        self.tasks = []
        for task, asked in self._all_stored() if everything else self.request.dealt(shard):
            asked = keep(task, asked) if keep else asked
            scores = {index: score for index in asked if (score := run.finished.get((task.name, index)))}
            self.tasks.append(TaskResult(task, asked, scores, self.seed))
        self.members: dict[str, list[TaskResult]] = {}
        by_name: dict[str, TaskResult] = {}
        for result in self.tasks:
            self.members.setdefault(result.task.group, []).append(result)
            by_name.setdefault(result.task.name, result)
        self._parts = {"group": self.members}
        self.distinct = list(by_name.values())  # A task that is in two groups was run once, and counts once.
        self.groups = {group: Tally(members) for group, members in self.members.items()}
        self.overall = Tally(self.distinct)
        self.lacking = {
            result.task: result.missing for result in self.distinct if len(result.scores) < len(result.asked)
        }
        self.errors = {
            (task.name, index): str(run.errors[task.name, index].error)
            for task, indices in self.lacking.items()
            for index in indices
            if (task.name, index) in run.errors
        }

    def narrowed(self, keep: Callable[[Task, range], range]) -> "Summary":
        return Summary(self.run, self.shard, everything=self._everything, keep=keep)

    @cached_property
    def order(self) -> Order:
        return Order(self.request.tasks, self.seed)

    def metric(self, name: str) -> Metric:
        return Metric.named(name, self.request.scoring, self.overall.scores[0].measures if self.overall.n else {})

    @cached_property
    def headline(self) -> Metric:
        return self.metric(self.request.scoring.headline)

    @property
    def has_success(self) -> bool:
        """A benchmark that is scored by a number may have no notion of success, and its rate would always be 0%."""
        return self.headline.is_success or SUCCESS in self.request.scoring.columns or self.overall.successes > 0

    @property
    def lists_tasks(self) -> bool:
        """Whether a table has a row for each task. If not, the groups stand for them."""
        return len(self.tasks) <= (MOST_TASKS_SHOWN if self.request.n_episodes > 1 else MOST_SINGLE_EPISODES_SHOWN)

    def parts(self, by: str) -> dict[str, list[TaskResult]]:
        """The tasks by "group", by "task", or by one of `BREAKDOWNS`."""
        if by not in self._parts:
            found: dict[str, list[TaskResult]] = {}
            for result in self.distinct:
                if part := part_of(result.task, by):
                    found.setdefault(part, []).append(result)
            ordered = found if by == "task" else in_order(found, self.request.perturbations)
            self._parts[by] = {part: found[part] for part in ordered}
        return self._parts[by]

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, Tally]]:
        """By kind of change and by difficulty, as far as the tasks have them."""
        split = {by: {part: Tally(members) for part, members in self.parts(by).items()} for by in BREAKDOWNS}
        return {by: tallies for by, tallies in split.items() if tallies}

    @property
    def sample(self) -> str:
        """Why it is one, if it is."""
        if not self.is_drawn:
            return f"This is a sample: {self.stopped_early}." if self.stopped_early else ""
        drawn = f"This is a sample: {self.overall.asked:,} of {count(self.request.population, 'episode')}"
        if not (self.complete and self.estimate):
            return f"{drawn}."
        return (
            f"{drawn}, which put the full score at {self.headline.estimate_range(self.estimate)}, with 95% confidence. "
            "That range is about those episodes only, so it is narrower than the score's own interval."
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
        return 0 if self._is_narrowed else len(self.run.finished) - self.overall.n

    @cached_property
    def estimate(self) -> Estimate | None:
        """Of the score that the run will end at; or once a drawn sample has ended, of the one that it stands for."""
        metric, tally = self.headline, self.overall
        if not metric.is_bounded or (tally.n and tally.value(metric) is None):
            return None
        if self.is_drawn and self.complete:
            total = sum(metric.share(metric.of(score)) or 0 for score in tally.scores)
            return metric.from_shares(
                Estimate(total / tally.n, *sample_interval(total, tally.n, self.request.population))
            )
        order = Order((result.task for result in self.distinct), self.seed) if self._everything else self.order
        sample = FairSample(order.block(result.task.name, index) for result in self.distinct for index in result.asked)
        for result in self.distinct:
            for index in result.asked:
                if index in result.scores or (result.task.name, index) in self.errors:
                    share = metric.share(metric.of(result.scores.get(index)))
                    list(sample.add(order.block(result.task.name, index), share))
        return metric.from_shares(sample.final_score())

    @property
    def outlook(self) -> str:
        """Where the missing episodes leave the score."""
        tally, metric = self.overall, self.headline
        if self.estimate:
            return f"Its final score is estimated at {metric.estimate_range(self.estimate)}, with 95% confidence."
        if not metric.is_bounded:
            return f"Its final score cannot be estimated, because its {metric.name} has no bounds."
        ends = ((tally.n * (tally.value(metric) or 0) + tally.missing * end) / tally.asked for end in metric.bounds)
        return (
            f"It is too early to estimate its score: it could be anywhere from {' to '.join(map(metric.text, ends))}."
        )

    @property
    def gap(self) -> str:
        """What is missing, and where that leaves the score."""
        return f"{self._lacks} {self.outlook}"

    @property
    def _lacks(self) -> str:
        return (
            f"The run is incomplete: it lacks {self.overall.missing:,} of its {count(self.overall.asked, 'episode')} "
            f"({count(len(self.errors), 'error')}), which count neither as successes nor as failures."
        )

    @cached_property
    def retries(self) -> list[int]:
        """The number of lost attempts of each stored episode that had any."""
        scores = (*self.run.finished.values(), *self.run.errors.values())
        return [retries for score in scores if (retries := score.extra("retries"))]

    @cached_property
    def conditions(self) -> list[Notice]:
        """All that qualifies the score, in sentences. Whatever shows the score shows these, the rule for success first.

        A stored warning is among them, since older folders and plugins have no other way to qualify a score.
        """
        found = [
            condition(notice.text[:1].upper() + notice.text[1:], notice.kind)
            for notice in self.run.notices()
            if notice.severity != "info" and notice.kind not in ("speed", "advice")
        ]
        if self.headline.is_success and not any(notice.kind == "success" for notice in found):
            found.append(condition(SUCCESS_RULES[self.request.scoring.success_at], "success"))
        if self.sample:
            found.append(condition(self.sample, "sample"))
        if repeating := next((result.task for result in self.distinct if result.repeats_starts), None):
            text = (
                f"A task has {count(repeating.init_states or 0, 'init state')}, and later episodes repeat them. "
                "The statistics count each init state once."
            )
            found.append(condition(text, "score"))
        if self.retries:
            text = (
                f"A lost process or connection, or an error in an earlier command, made "
                f"{count(len(self.retries), 'episode')} start again, {count(sum(self.retries), 'time')} in all."
            )
            found.append(condition(text, "retry"))
        if not self.complete:
            found.append(condition(self._lacks, "missing"))
        if self.not_shown:
            mean = statistics.fmean(map(self.headline.of, self.run.finished.values()))
            text = (
                f"The folder holds {count(self.not_shown, 'more episode')} than the latest command counts. "
                f"Over all {len(self.run.finished):,}, the score is {self.headline.text(mean)}."
            )
            found.append(condition(text, "uncounted"))
        return sorted(found, key=lambda notice: notice.kind != "success")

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
        if in_its_folder:
            words.append(f"--output_dir={self.run.folder}")
        if in_its_folder and self.run.unverifiable:
            words.append("--resume=true")
        return shlex.join(words)


def summarise(run: StoredRun, request: Request, experiment: Experiment) -> Summary:
    """Of a request that the folder may not have seen yet."""
    return Summary(replace(run, facts=run.facts or {"experiment": experiment}), command=Command(0, request, {}))


def score_so_far(metric: Metric, estimate: Estimate | None, final: float | None) -> str:
    """`final` is the score of a run that has finished. Before that there is a range, and no figure to hold it to."""
    if final is not None:
        return f"{metric.text(final)} {metric.name}"
    return f"heading for {metric.estimate_range(estimate)} with 95% confidence" if estimate else "too early for a score"


def index_ranges(indices: list[int]) -> str:
    """As in "0-3, 7"."""
    runs = [[index for _, index in run] for _, run in itertools.groupby(enumerate(indices), lambda at: at[1] - at[0])]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(words[:MOST_RANGES]) + (
        f" and {sum(map(len, runs[MOST_RANGES:]))} more" if runs[MOST_RANGES:] else ""
    )
