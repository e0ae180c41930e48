"""Comparing runs on the episodes that they have in common."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import differences
from quickroll.core.records import Key
from quickroll.results.folder import StoredRun, open_run, store_paths
from quickroll.results.statistics import episodes_to_detect, holm, mcnemar, paired_interval

SMALLEST_DIFFERENCE_OF_INTEREST = 0.05


@dataclass(frozen=True)
class Entrant:
    label: str
    successes: dict[Key, bool]
    task_names: dict[str, str]  # From "group_id", which is all that a stock file has.
    settings: dict[str, Any] | None  # None for a bare eval_info.json.


def entrant_from_run(label: str, run: StoredRun) -> Entrant:
    tasks = (task for command in run.commands for task in command.request.tasks)
    return Entrant(
        label,
        {key: score.success for key, score in run.finished.items()},
        {f"{task.group}_{task.id}": task.name for task in tasks},
        run.experiment | {"versions": run.request.versions},
    )


def read_entrant(path: Path) -> Entrant:
    """From a run's folder, or from an eval_info.json or the folder that holds one."""
    folder = path.parent if path.name == "eval_info.json" and path.is_file() else path
    if store_paths(folder):
        return entrant_from_run(str(path), open_run(folder))
    file = path / "eval_info.json" if path.is_dir() else path
    successes, names = {}, {}
    try:
        for task in json.loads(file.read_bytes())["per_task"]:
            place = f"{task['task_group']}_{task['task_id']}"
            names[place] = str(task.get("task_name", place))
            flags = task["metrics"]["successes"]
            for index, flag in zip(task.get("episode_indices", range(len(flags))), flags, strict=True):
                successes[names[place], int(index)] = {0: False, 1: True}[flag]
    except OSError as error:
        raise QuickrollError(
            f"Cannot read {file}: {error.strerror}. Give a run's folder or an eval_info.json."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise QuickrollError(
            f"{file} is not an eval_info.json with each task's successes under 'per_task' ({error!r})."
        ) from None
    return Entrant(str(path), successes, names, None)


@dataclass(frozen=True)
class Paired:
    n: int
    first: int  # Successes.
    gained: list[Key]  # Failed in the first run and succeeded in the second.
    lost: list[Key]

    @property
    def second(self) -> int:
        return self.first + len(self.gained) - len(self.lost)

    @property
    def difference(self) -> float:
        return (self.second - self.first) / self.n

    @property
    def interval(self) -> tuple[float, float]:
        return paired_interval(len(self.gained), len(self.lost), self.n)

    @property
    def p_value(self) -> float:
        return mcnemar(len(self.gained), len(self.lost))

    def episodes_needed(self) -> tuple[float, int]:
        """A difference, and how many pairs would show it: the one seen, or 5 points if none was."""
        difference = abs(self.difference) or SMALLEST_DIFFERENCE_OF_INTEREST
        return difference, episodes_to_detect(difference, (len(self.gained) + len(self.lost)) / self.n)


@dataclass(frozen=True)
class Comparison:
    first: Entrant
    second: Entrant
    overall: Paired
    p_value: float  # Corrected for the number of runs compared with the first.
    tasks: dict[str, tuple[Paired, float]]  # With p-values corrected for the number of tasks.
    settings: dict[str, tuple[Any, Any]] | None


def compare(first: Entrant, others: Sequence[Entrant]) -> list[Comparison]:
    pairings = [_pair(first, other) for other in others]
    corrected = holm([overall.p_value for overall, _ in pairings])
    comparisons = []
    for other, (overall, tasks), p_value in zip(others, pairings, corrected, strict=True):
        by_task = zip(tasks.values(), holm([paired.p_value for paired in tasks.values()]), strict=True)
        settings = differences(first.settings, other.settings) if first.settings and other.settings else None
        comparisons.append(Comparison(first, other, overall, p_value, dict(zip(tasks, by_task, strict=True)), settings))
    return comparisons


def _pair(first: Entrant, second: Entrant) -> tuple[Paired, dict[str, Paired]]:
    if first.settings and second.settings and first.settings["seed"] != second.settings["seed"]:
        raise QuickrollError(
            f"{first.label} and {second.label} have no episodes in common: their seeds are {first.settings['seed']} "
            f"and {second.settings['seed']}. Evaluate both with the same --seed."
        )
    one, other = _named_like(first, second), _named_like(second, first)
    by_task: dict[str, list[Key]] = {}
    for key in sorted(one.keys() & other.keys()):
        by_task.setdefault(key[0], []).append(key)
    if not by_task:
        raise QuickrollError(
            f"{first.label} and {second.label} have no episodes in common. Evaluate both with the same --env.task."
        )

    def paired(keys: list[Key]) -> Paired:
        gained, lost = [key for key in keys if other[key] > one[key]], [key for key in keys if other[key] < one[key]]
        return Paired(len(keys), sum(one[key] for key in keys), gained, lost)

    return paired([key for keys in by_task.values() for key in keys]), {name: paired(by_task[name]) for name in by_task}


def _named_like(entrant: Entrant, other: Entrant) -> Mapping[Key, bool]:
    return {(other.task_names.get(task, task), index): flag for (task, index), flag in entrant.successes.items()}
