"""A run of which there is only an `eval_info.json`, as `lerobot-eval` leaves it."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from quickroll.bridge.results import init_states_of
from quickroll.interfaces.errors import MAX_EPISODES, QuickrollError
from quickroll.interfaces.notices import Notice, condition
from quickroll.interfaces.records import Task, Variant
from quickroll.interfaces.scoring import Scoring
from quickroll.process.files import read_at_most
from quickroll.results.request import Request
from quickroll.results.store.database import Command, Score
from quickroll.results.store.folder import StoredRun
from quickroll.results.summary import Summary
from quickroll.settings import notation

EVAL_INFO = "eval_info.json"
MAX_BYTES = 400_000_000  # A million episodes.
DEFAULT_SEED = 1000
UNNAMED_GROUP = "task"  # The older format has one task, and does not name it.


class ImportedRun(Summary):
    """Where the file does not give a task's name, the metric or the seed, those of `others` count."""

    def __init__(self, file: Path, content: Any, others: Sequence[Summary] = ()) -> None:
        overall = content.get("overall", {})
        self.states_its_metric = "headline" in overall
        self._stated = [condition(str(one["text"]), one["kind"]) for one in overall.get("conditions", [])]
        self._asked: list[tuple[Task, range]] = []
        run = StoredRun(file.parent if file.name == EVAL_INFO else file)
        known, seeds = tasks_by_number(others), set()
        for saved in content["per_task"] if "per_episode" not in content else [_as_one_task(content["per_episode"])]:
            task, scores = _task(saved, known), _scores(saved, file)
            if indices := sorted({*scores, *map(int, saved.get("missing_indices", []))}):
                if not 0 <= indices[0] <= indices[-1] < MAX_EPISODES:
                    raise ValueError(f"an episode's index is {indices[0]} or {indices[-1]}")
                stride = math.gcd(*(index - indices[0] for index in indices)) or 1  # A shard has every n-th.
                self._asked.append((task, range(indices[0], indices[-1] + 1, stride)))
            run.finished |= {(task.name, index): score for index, score in scores.items()}
            episodes = saved["metrics"].get("per_episode", [])
            seeds |= {int(one["seed"]) - int(one["episode_ix"]) for one in episodes if one.get("seed") is not None}
        self.states_its_seed = bool(seeds)
        seed = min(seeds, default=others[0].seed if others else DEFAULT_SEED)
        parts = {"policy": {"type": "imported"}, "env": {"type": "imported"}, "simulator": {}, "seed": seed}
        run.facts = {"experiment": parts, "unverifiable": "an eval_info.json holds no settings"}
        scoring = others[0].request.scoring if others else Scoring()
        if self.states_its_metric and (name := str(overall["headline"]["name"])) != scoring.headline:
            scoring = Scoring(name)
        most = max(indices.stop for _, indices in self._asked)
        request = Request(run.folder.resolve().name, "", {}, [task for task, _ in self._asked], most, {}, None, scoring)
        run.commands = [Command(0, request, {})]
        super().__init__(run, everything=True)
        if self.complete and not overall.get("complete", True):
            raise QuickrollError(
                f"{file} is incomplete, and does not say what it lacks. Give the run's folder instead."
            )

    def _all_stored(self) -> list[tuple[Task, range]]:
        return self._asked

    @cached_property
    def conditions(self) -> list[Notice]:
        return self._stated


def import_run(file: Path, others: Sequence[Summary] = ()) -> ImportedRun:
    try:
        content = notation.read_json(read_at_most(file, MAX_BYTES))
    except ValueError as error:
        raise QuickrollError(f"Cannot read {file}: {error}. Give a run's folder or an eval_info.json.") from None
    try:
        return ImportedRun(file, content, others)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise QuickrollError(
            f"{file} is not an eval_info.json with each episode's success under 'per_task' or 'per_episode' "
            f"({error!r})."
        ) from None


def tasks_by_number(runs: Sequence[Summary]) -> dict[str, Task]:
    """By GROUP_ID, which is all that LeRobot calls a task. If there is only one, it is the unnamed task too."""
    tasks = [task for run in runs for task in run.run.listed_tasks()][::-1]
    numbered = {f"{task.group}_{task.id}": task for task in tasks}
    return numbered | ({f"{UNNAMED_GROUP}_0": tasks[0]} if len({task.name for task in tasks}) == 1 else {})


def _as_one_task(episodes: list[dict[str, Any]]) -> dict[str, Any]:
    metrics = {
        "successes": [one["success"] for one in episodes],
        "sum_rewards": [one.get("sum_reward") for one in episodes],
        "max_rewards": [one.get("max_reward") for one in episodes],
        "per_episode": episodes,
    }
    return {"task_group": UNNAMED_GROUP, "task_id": 0, "metrics": metrics}


def _task(saved: dict[str, Any], known: dict[str, Task]) -> Task:
    group, number = str(saved["task_group"]), int(saved["task_id"])
    if "task_name" not in saved and (task := known.get(f"{group}_{number}")):
        return task
    name = str(saved.get("task_name", f"{group}_{number}"))
    task = Task(name, group, number, "", 0)
    if saved.get("perturbation"):
        task = Variant(name, group, number, "", 0, "", str(saved["perturbation"]), saved.get("difficulty"))
    return replace(task, init_states=int(saved.get("init_states") or init_states_of(group) or 0) or None)


def _scores(saved: dict[str, Any], file: Path) -> dict[int, Score]:
    metrics = saved["metrics"]
    details = {int(episode["episode_ix"]): episode for episode in metrics.get("per_episode", [])}
    flags = metrics["successes"]
    rewards = (metrics.get(kind) or [None] * len(flags) for kind in ("sum_rewards", "max_rewards"))
    indices = map(int, saved.get("episode_indices", range(len(flags))))
    scores = {}
    for index, flag, *totals in zip(indices, flags, *rewards, strict=True):
        reported = (details.get(index, {}).get("metrics") or {}).items()
        extras = json.dumps({"measures": {name: value for name, value in reported if type(value) is float}})
        total, most = (math.nan if value is None else float(value) for value in totals)
        scores[index] = Score(0, None, {0: False, 1: True}[flag], 0, total, most, None, file, extras)
    return scores
