"""One side of a comparison: a run, a row's several runs, or a bare `eval_info.json`."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.bridge.results import init_states_of
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Key
from quickroll.interfaces.scoring import Scoring
from quickroll.process.files import read_at_most
from quickroll.reports.comparability import how_to_vary, in_words, unchosen_differences
from quickroll.reports.table.finding import Entry, expand, find_runs
from quickroll.reports.table.rows import row_author_notes, row_notes, rows_of
from quickroll.results.metrics import Metric
from quickroll.results.store.database import Score
from quickroll.results.store.folder import runs_inside, store_paths
from quickroll.results.summary import BREAKDOWNS, Summary, part_of
from quickroll.settings import notation

MAX_FILE_BYTES = 400_000_000  # A million episodes.


class SideEpisode(NamedTuple):
    task: str
    episode: int  # Its index.
    score: Score | None  # None if it was asked for, and ended in an error or never ran.
    seed: int | None = None  # Its run's.
    run: Summary | None = None
    repeat: int = 0


@dataclass(frozen=True)
class Side:
    label: str
    episodes: list[SideEpisode]
    metric: Metric | None = None  # None for a file that does not say, which takes its rival's.
    task_names: dict[str, str] = field(default_factory=dict)  # From "group_id", which is all that a stock file has.
    init_states: dict[str, int] = field(default_factory=dict)  # Of the tasks whose index picks one.
    parts: dict[str, list[str]] = field(default_factory=dict)  # Each task's group, perturbation and difficulty.
    entries: Sequence[Entry] = ()
    across_policies: bool = False
    notes: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)  # Those of a bare file.

    @property
    def runs(self) -> list[Summary]:
        return [entry.run for entry in self.entries]

    @property
    def missing(self) -> set[Key]:
        return {(one.task, one.episode) for one in self.episodes if one.score is None}

    @property
    def seeds(self) -> list[int]:
        return sorted({one.seed for one in self.episodes if one.seed is not None})


def side_from(label: str, entries: Sequence[Entry], varied: Collection[str] = ()) -> Side:
    """Every episode that their folders hold takes part, whichever command asked for it."""
    if len(named := list(dict.fromkeys(entry.row for entry in entries))) > 1:
        raise QuickrollError(
            f"{label} holds several rows. Give one of them, as in '{entries[0].run.run.folder.parent / named[0]}'."
        )
    (row,) = rows_of(
        [replace(entry, row=label, cell=entry.cell and replace(entry.cell, varied=[])) for entry in entries]
    )
    for _, _, conditions in unchosen_differences([replace(entry, cell=None) for entry in row.entries], varied):
        raise QuickrollError(
            f"The runs of {label} differ in {in_words(conditions)}, so they are not repeats of one method. Give only "
            f"the runs of one row, as in 'study/type-expert_*'. {how_to_vary(conditions)}"
        )
    if len({summary.headline.name for summary in row.runs}) > 1:
        raise QuickrollError(f"The runs of {label} are scored by different metrics. Compare one benchmark at a time.")
    episodes: dict[tuple[int, int, Key], SideEpisode] = {}
    for repeat, summary in ((repeat, summary) for repeat, own in enumerate(row.repeats) for summary in own):
        lacking = [(task.name, index) for task, indices in summary.lacking.items() for index in indices]
        for key in (*summary.run.finished, *summary.run.errors, *lacking):
            if (score := summary.run.finished.get(key)) or (repeat, summary.seed, key) not in episodes:
                episodes[repeat, summary.seed, key] = SideEpisode(*key, score, summary.seed, summary, repeat)
    tasks = [task for summary in row.runs for task in summary.run.listed_tasks()][::-1]
    return Side(
        label,
        list(episodes.values()),
        row.runs[0].headline,
        {f"{task.group}_{task.id}": task.name for task in tasks},
        {task.name: task.init_states for task in tasks if task.init_states},
        {task.name: list(filter(None, (part_of(task, by) for by in ("group", *BREAKDOWNS)))) for task in tasks},
        row.entries,
        row.across_policies,
        [*row_notes(row, label), *row_author_notes(row, label)],
    )


def read_side(text: str, varied: Collection[str] = ()) -> Side:
    """From a run's folder, an eval_info.json, or several runs: `a,b`, `runs/seed_*`, their folder or `STUDY/ROW`."""
    paths = [
        path.parent if path.name == "eval_info.json" and store_paths(path.parent) else path for path in expand(text)
    ]
    file = paths[0] / "eval_info.json" if paths and paths[0].is_dir() else Path(text).expanduser()
    if len(paths) > 1 or (paths and (store_paths(paths[0]) or (not file.exists() and runs_inside(paths[0])))):
        found = find_runs((path, "") for path in paths)
        side = side_from(text, found.entries, varied)
        side.notes.extend(found.notes)
        return side
    try:
        content = notation.read_json(read_at_most(file, MAX_FILE_BYTES))
    except ValueError as error:
        raise QuickrollError(f"Cannot read {file}: {error}. Give a run's folder or an eval_info.json.") from None
    try:
        return _from_eval_info(text, content)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise QuickrollError(
            f"{file} is not an eval_info.json with each task's successes under 'per_task' ({error!r})."
        ) from None


def _from_eval_info(label: str, content: Any) -> Side:
    overall = content.get("overall", {})
    metric = Metric.named(overall["headline"]["name"], Scoring(), {}) if "headline" in overall else None
    side, episodes = Side(label, [], metric), {}
    for task in content["per_task"]:
        group, metrics = str(task["task_group"]), task["metrics"]
        name = side.task_names[f"{group}_{task['task_id']}"] = str(task.get("task_name", f"{group}_{task['task_id']}"))
        side.parts[name] = [str(task[by]) for by in ("task_group", "perturbation") if task.get(by)]
        if init_states := task.get("init_states") or init_states_of(group):
            side.init_states[name] = int(init_states)
        details = {int(episode["episode_ix"]): episode for episode in metrics.get("per_episode", [])}
        seed = next((int(one["seed"]) - index for index, one in details.items() if one["seed"] is not None), None)
        flags = metrics["successes"]
        rewards = (metrics.get(kind) or [math.nan] * len(flags) for kind in ("sum_rewards", "max_rewards"))
        indices = map(int, task.get("episode_indices", range(len(flags))))
        for index, flag, total, most in zip(indices, flags, *rewards, strict=True):
            reported = (details.get(index, {}).get("metrics") or {}).items()
            extras = json.dumps({"measures": {one: value for one, value in reported if type(value) is float}})
            score = Score(0, None, {0: False, 1: True}[flag], 0, total, most, None, Path(), extras)
            episodes[name, index] = SideEpisode(name, index, score, seed)
        episodes |= {
            (name, int(index)): SideEpisode(name, int(index), None, seed) for index in task.get("missing_indices", [])
        }
    side.conditions.extend(str(one["text"]) for one in overall.get("conditions", []))
    side.episodes.extend(episodes.values())
    if not overall.get("complete", True) and not side.missing:
        raise QuickrollError(f"{label} is incomplete, and does not say what it lacks. Give the run's folder instead.")
    return side
