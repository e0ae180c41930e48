"""Why a run does not give a paper's number: sampling error, another protocol, or a few tasks."""

import bisect
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.benchmarks.registry import BUILT_IN, open_benchmark
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import count, listed
from quickroll.interfaces.records import Task
from quickroll.reports.columns import Column, columns_of, outcomes_in, results_in
from quickroll.reports.compare.sides import one_row, read_side
from quickroll.reports.conditions import conditions_of
from quickroll.reports.imported import ImportedRun
from quickroll.reports.layout import TextTable
from quickroll.reports.published import Cited, Published, bare_figure, read_published
from quickroll.reports.table.figures import Figure, TableOptions, figure_of, metric_named
from quickroll.reports.table.names import Names
from quickroll.reports.table.rows import Row, checkpoint_notes, row_notes
from quickroll.results.metrics import Metric
from quickroll.results.stats.gap import gap_interval, holds_zero
from quickroll.results.stats.intervals import Interval
from quickroll.results.summary import Summary
from quickroll.run.resuming import code_flags
from quickroll.settings import notation
from quickroll.settings.experiment import canonical, differences
from quickroll.settings.flags import as_typed, flatten, section

MOST_EPISODES = 100_000
MOST_TASKS = 10


class Gap(NamedTuple):
    own: Figure
    cited: Cited

    @property
    def size(self) -> float:
        return self.own.outcomes.mean - self.cited.value / self.own.metric.scale

    def interval(self, episodes: float | None = None) -> Interval | None:
        scale, cited = self.own.metric.scale, self.cited
        return gap_interval(
            self.own.outcomes, cited.value / scale, episodes or cited.worth, 0.5 / 10**cited.decimals / scale
        )


class TaskGap(NamedTuple):
    task: str
    score: float
    published: Cited
    share: float  # Of the overall gap.


@dataclass(frozen=True)
class Reproduction:
    label: str
    paper: Published
    gaps: dict[str, Gap]  # By column. The verdict is on the last.
    protocol: str
    departures: list[str]
    tasks: list[TaskGap] | None  # Those that account for most of the gap, or None if the paper gives no task's score.
    notes: list[str]
    complete: bool

    @property
    def overall(self) -> Gap:
        return list(self.gaps.values())[-1]

    @property
    def metric(self) -> Metric:
        return self.overall.own.metric

    @property
    def is_within(self) -> bool | None:
        """It is None if missing episodes, or too few, leave that open."""
        gap, interval = self.overall, self.overall.interval()
        return None if interval is None or (holds_zero(interval) and gap.own.outcomes.missing) else holds_zero(interval)

    @property
    def verdict(self) -> str:
        gap, metric = self.overall, self.metric
        where = f"{metric.gap(abs(gap.size))} {'below' if gap.size < 0 else 'above'} {self.paper.name}"
        text = f"This run is {where}{f' on {list(self.gaps)[-1]}' if len(self.gaps) > 1 else ''}"
        if self.is_within is None:
            return f"No verdict. {text}, but too few of its episodes have finished. Run them, and compare again."
        rough = "" if metric.is_bounded else " The score has no bounds, so that holds only roughly."
        if self.is_within:
            low, high = (metric.number(end, "+") for end in gap.interval() or ())
            return f"{text}, which is within sampling error. The true gap may be anything from {low} to {high}.{rough}"
        if gap.cited.worth:
            return f"{text}, which is more than sampling error.{rough}"
        sizes = range(1, MOST_EPISODES)
        most = bisect.bisect_left(sizes, True, key=lambda size: not holds_zero(gap.interval(size)))
        return f"{text}, which is more than sampling error if the paper ran over {count(most, 'episode')}.{rough}"

    def table(self) -> TextTable:
        metric = self.metric
        table = TextTable(["Tasks"], ["Episodes", "This run", "Episodes", "Published", "Gap", "95% interval"])
        for name, gap in self.gaps.items():
            own = f"{gap.own.outcomes.n:,}", metric.number(gap.own.outcomes.mean)
            theirs = f"{gap.cited.episodes:,}" if gap.cited.episodes else "–", gap.cited.text()
            ends = " to ".join(metric.number(end, "+") for end in gap.interval() or ()) or "–"
            table.add(name, *own, *theirs, metric.number(gap.size, "+"), ends, bold=gap is self.overall)
        table.notes += [self.verdict, *(self._causes() if self.is_within is False else []), *self.notes]
        return table

    def _causes(self) -> list[str]:
        lines = [f"It departs from {self.protocol} in these ways:", *(f"  {one}" for one in self.departures)]
        if not self.departures:
            lines = [f"No departure from {self.protocol} is recorded."] if self.protocol else []
        if self.tasks is None:
            return [*lines, "Give the paper's score of each task under `tasks`, to see where the gap comes from."]
        if self.tasks:
            verb = "accounts" if len(self.tasks) == 1 else "account"
            lines.append(
                f"{count(len(self.tasks), 'task')} {verb} for {sum(one.share for one in self.tasks):.0%} of the gap:"
            )
        return lines + [
            f"  {one.task}: {self.metric.number(one.score)} against {one.published.text()} ({one.share:.0%} of the gap)"
            for one in self.tasks
        ]

    def as_data(self) -> dict[str, Any]:
        scaled = self.metric.scaled

        def numbers(gap: Gap) -> dict[str, Any]:
            return {
                "scores": [gap.cited.value, scaled(gap.own.outcomes.mean)],
                "n_episodes": [gap.cited.episodes, gap.own.outcomes.n],
                "difference": scaled(gap.size),
                "difference_ci95": list(map(scaled, gap.interval() or (None, None))),
            }

        return {
            "runs": [self.paper.name, self.label],
            "metric": self.metric.name,
            "complete": self.complete,
            "overall": numbers(self.overall),
            "per_part": {name: numbers(gap) for name, gap in self.gaps.items()},
            "within_sampling_error": self.is_within,
            "departures": self.departures,
            "tasks": [
                {"task": one.task, "scores": [one.published.value, scaled(one.score)], "share": one.share}
                for one in self.tasks or ()
            ],
            "notes": self.notes,
            "verdict": self.verdict,
        }


def published_side(text: str) -> Published | None:
    """From `FILE.yaml`, `FILE.yaml/ROW` or a bare figure. It is None if the text names runs."""
    whole = Path(text).expanduser()
    files = (path for path in (whole, *whole.parents) if path.suffix.lower() in (".yaml", ".yml") and not path.is_dir())
    if not (file := next(files, None)):
        return None if whole.exists() else bare_figure(text)
    rows = {row.name: row for row in read_published(file)}
    if file == whole and len(rows) > 1:
        raise QuickrollError(f"{file} has several rows. Give one of them, as in '{file / next(iter(rows))}'.")
    return rows[next(iter(rows)) if file == whole else Names(rows).find(str(whole.relative_to(file)), "published row")]


def reproduction(paper: Published, label: str, row: Row) -> Reproduction:
    runs = row.runs
    options = TableOptions(metric=paper.metric and metric_named(paper.metric, runs))
    metric = runs[0].metric(options.metric) if options.metric else runs[0].headline
    columns = columns_of(runs)
    cited = paper.figures(columns, (), metric)
    gaps = {
        column: Gap(own, cited[column.name])
        for column in columns
        if column.name in cited and (own := figure_of(row, column, options))
    }
    if len(gaps) > 1 and columns[-1] not in gaps and columns[0].by == "group":  # The paper has only some of the groups.
        shared = Column("Mean", "group", tuple(column.parts[0] for column in gaps if len(column.parts) == 1))
        if (mean := paper.figures([shared], (), metric)) and (own := figure_of(row, shared, options)):
            gaps[shared] = Gap(own, mean[shared.name])
    if not gaps:
        raise QuickrollError(
            f"{paper.name} has scores for {listed(list(paper.scores))}, and {label} has finished episodes of none of "
            f"those. Name the scores after its own: {listed([column.name for column in columns])}."
        )
    last = list(gaps)[-1]
    notes = [*conditions_of({label: runs}), *row_notes(row, label), *checkpoint_notes([(row, label)])]
    if unused := paper.unused(columns):
        notes.append(f"Left out: the published {listed(unused)}, which this run lacks.")
    ran = [result.task for run in runs for result in run.distinct]
    if unknown := [name for name, one in paper.tasks.items() if not any(paper.of_task(task) is one for task in ran)]:
        notes.append(f"Left out: the published score of {count(len(unknown), 'task')} not run, such as '{unknown[0]}'.")
    protocol, departures = _departures(paper, runs, notes)
    tasks = _tasks_behind(gaps[last], last, row, paper) if paper.tasks else None
    named = {column.name: gap for column, gap in gaps.items()}
    return Reproduction(label, paper, named, protocol, departures, tasks, notes, all(run.complete for run in runs))


def read_reproduction(texts: Sequence[str], varied: Collection[str] = ()) -> Reproduction | None:
    """It is None unless one of the sides is a published figure."""
    papers = {text: paper for text in texts if (paper := published_side(text))}
    if not papers:
        return None
    if len(texts) != 2 or len(own := [text for text in texts if text not in papers]) != 1:
        raise QuickrollError("A published figure is compared with one run or method. Give it and one other side.")
    entries = read_side(own[0], varied).entries
    return reproduction(next(iter(papers.values())), own[0], one_row(own[0], entries, varied))


def _tasks_behind(gap: Gap, column: Column, row: Row, paper: Published) -> list[TaskGap]:
    """Return the fewest tasks that make over half of the gap. Each counts with its weight in the overall score."""
    metric, found = gap.own.metric, []
    parts: dict[str, dict[Task, int]] = {}
    for run in row.runs:
        for part, results in results_in(column, run).items():
            for result in results:
                own = parts.setdefault(part, {})
                own[result.task] = own.get(result.task, 0) + len(result.scores)
    for sizes in parts.values():
        for task, size in sizes.items():
            if size and gap.size and (cited := paper.of_task(task)):
                score = outcomes_in(Column("", "task", (task.name,)), row.repeats, metric).mean
                weight = size / sum(sizes.values()) / len(parts)
                found.append(TaskGap(task.name, score, cited, weight * (score - cited.value / metric.scale) / gap.size))
    chosen: list[TaskGap] = []
    for one in sorted(found, key=lambda one: -one.share)[:MOST_TASKS]:
        if one.share > 0 and sum(own.share for own in chosen) <= 0.5:
            chosen.append(one)
    return chosen


def _departures(paper: Published, runs: Sequence[Summary], notes: list[str]) -> tuple[str, list[str]]:
    """Return the protocol's name, and each way in which the runs differ from it. What always matters joins `notes`."""
    if any(isinstance(run, ImportedRun) for run in runs):
        notes.append("An eval_info.json holds no settings, so its protocol cannot be checked.")
        return "", []
    kind = runs[0].run.experiment["env"]["type"]
    name = f"the protocol {paper.protocol}" if paper.protocol else f"{kind}'s usual settings"
    departures: list[str] = []
    reference: dict[str, Task] = {}
    for run in runs:
        own = flatten(run.run.experiment)
        tasks, wanted = _reference(paper, run, notes)
        reference |= {task.name: task for task in tasks if task.group in run.members}
        for flag, (value, usual) in differences({flag: own.get(flag) for flag in wanted}, wanted).items():
            departures.append(f"--{flag} is {_shown(value)}, and not {_shown(usual)}.")
        for result in run.distinct:
            task = result.task
            if (usual := reference.get(task.name)) and usual.max_steps != task.max_steps:
                departures.append(f"The step limit on {task.group} is {task.max_steps}, and not {usual.max_steps}.")
            if usual and usual.text != task.text:
                departures.append(f"The prompts on {task.group} are others.")
        stated = {flag: value for flag, value in paper.flags.items() if flag not in wanted}
        ran = own | {"eval.n_episodes": run.request.n_episodes}
        for flag, value in stated.items():
            if canonical(_value(value)) != canonical(_value(mine := ran.get(flag, run.flags().get(flag)))):
                departures.append(f"--{flag} is {_shown(mine)}, and not {_shown(value)}.")
        if (latency := own.get("latency")) and "eval.latency" not in stated:
            departures.append(f"Actions arrive {count(latency, 'step')} late.")
        departures += [notice.text for notice in run.conditions if notice.kind == "override"]
    ran_tasks = {task for run in runs for task in run.parts("task")}
    for group in dict.fromkeys(task.group for task in reference.values()):
        members = [task.name for task in reference.values() if task.group == group]
        if (n_run := len(ran_tasks.intersection(members))) < len(members):
            departures.append(f"It has {n_run} of the {len(members)} tasks of {group}.")
            notes.append(f"The published {group} is of {len(members)} tasks, and this run has {n_run} of them.")
    notes[:] = dict.fromkeys(notes)
    return name if reference or departures else "", list(dict.fromkeys(departures))


def _reference(paper: Published, run: Summary, notes: list[str]) -> tuple[list[Task], dict[str, Any]]:
    """Return the tasks and the `env.*` settings that the run would have had under the paper's protocol and flags."""
    env, typed = run.run.experiment["env"], run.flags()
    flags = {"type": env["type"]} | ({"task": typed["env.task"]} if "env.task" in typed else {})
    if protocol := paper.protocol or env.get("protocol"):
        flags["protocol"] = protocol
    flags |= section(paper.flags, "env")
    # A run's folder and a paper's file may come from anyone, so neither makes code run or a server be called.
    reaches_out = code_flags(flatten({"env": flags})) or any(name.startswith("server") for name in flags)
    if env["type"] == "gym" or env["type"] not in BUILT_IN or reaches_out or flags["type"] != env["type"]:
        notes.append(f"quickroll knows no protocol of {env['type']}, and checks only the `flags` of the published row.")
        return [], {}
    try:
        benchmark = open_benchmark(flags, only_to_list=True)
        tasks = benchmark.tasks()
    except QuickrollError as error:
        notes.append(f"The protocol could not be checked: {error}")
        return [], {}
    settings = dict.fromkeys(env.keys() - {"type"}) | canonical(benchmark.experiment())
    if cap := paper.flags.get("eval.max_episode_steps"):
        tasks = [replace(task, max_steps=min(task.max_steps, _value(cap))) for task in tasks]
    return tasks, {
        f"env.{name}": value for name, value in sorted(settings.items()) if name not in ("protocol", "python")
    }


def _value(typed: Any) -> Any:
    return notation.guess(typed) if isinstance(typed, str) else notation.guessed(typed)


def _shown(value: Any) -> str:
    return "not set" if value is None else as_typed(value)
