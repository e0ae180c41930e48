"""A run as all the stores of its folder hold it."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import Differences, Experiment, as_run, differences, list_differences
from quickroll.core.notices import Notice
from quickroll.core.records import Array, Key, Shortcuts, Task
from quickroll.core.request import Request, Shard, shard_name
from quickroll.core.timing import time_covered
from quickroll.results.store.database import Command, Score, Store
from quickroll.results.store.locks import is_live

MERGED_STORE = "merged.sqlite"


def store_path(folder: Path, shard: Shard | None) -> Path:
    return folder / f"{shard_name(shard) if shard else 'episodes'}.sqlite"


def store_paths(folder: Path, suffix: str = ".sqlite") -> list[Path]:
    return [path for stem in ("episodes", "merged", "shard_*_of_*") for path in sorted(folder.glob(stem + suffix))]


def live_stores(folder: Path) -> list[Path]:
    """Also those that their writers have yet to make."""
    return [path.with_suffix(".sqlite") for path in store_paths(folder, ".lock") if is_live(path)]


def task_terms(tasks: Iterable[Task]) -> dict[str, Any]:
    """Each task's own part of the experiment."""
    return {task.name: {"prompt": task.text, "max_steps": task.max_steps} for task in tasks}


def task_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> Differences:
    shared = [name for name in first if name in second and first[name] != second[name]]
    return differences({name: first[name] for name in shared}, {name: second[name] for name in shared}, "task ")


@dataclass
class StoredRun:
    folder: Path
    facts: dict[str, Any] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)  # Oldest first.
    finished: dict[Key, Score] = field(default_factory=dict)
    errors: dict[Key, Score] = field(default_factory=dict)
    stores: list[Path] = field(default_factory=list)

    @property
    def experiment(self) -> Experiment:
        return as_run(self.facts["experiment"])

    @property
    def unverifiable(self) -> str:
        """Why the policy or the simulator could have changed without the experiment changing, if they could."""
        return str(self.facts["unverifiable"])

    @property
    def source(self) -> str | None:
        """A hash of a Python policy's own source file, which tells of some changes to it and not of all."""
        return self.facts.get("source")

    @property
    def latest(self) -> Command:
        """The command that was active last, which a short one that started meanwhile is not."""
        latest: Command = max(self.commands[::-1], key=lambda command: command.last_active)
        return latest

    @property
    def request(self) -> Request:
        return self.latest.request

    @property
    def refuted(self) -> Shortcuts:
        """The shortcuts that were found to change this run's episodes. An episode that took one does not count."""
        return frozenset(name for command in self.commands for name in command.usage.get("refuted", ()))

    def lacks(self, request: Request) -> bool:
        return bool(request.lacking(self.finished))

    def finished_terms(self) -> dict[str, Any]:
        begun = {name for name, _ in self.finished}
        return task_terms(task for task in self.all_tasks().values() if task.name in begun)

    def all_tasks(self) -> dict[str, Task]:
        """By name, each in the group that it was last asked for in."""
        tasks: dict[str, Task] = {}
        for task in self.listed_tasks():
            tasks.setdefault(task.name, task)
        return tasks

    def listed_tasks(self) -> Iterator[Task]:
        """Of every command, the newest first. The shards of one run share a list, which comes once."""
        lists = {id(command.request.tasks): command.request.tasks for command in reversed(self.commands)}
        return (task for tasks in lists.values() for task in tasks)

    def arrays(self, keys: Iterable[Key]) -> Iterator[tuple[Array, Array]]:
        with contextlib.ExitStack() as opened:
            stores: dict[Path, Store] = {}
            for key in keys:
                path = self.finished[key].store
                if path not in stores:
                    stores[path] = opened.enter_context(Store(path))
                yield stores[path].arrays(key)

    def notices(self) -> list[Notice]:
        return list(dict.fromkeys(notice for command in self.commands for notice in command.notices))

    def elapsed(self) -> float:
        """Seconds in which at least one command was running."""
        return time_covered((one.last_active - one.usage.get("wall", 0), one.last_active) for one in self.commands)


def read_folders(folders: Sequence[Path], episodes: bool = True) -> StoredRun:
    """Empty if there is no store. A store that never finished an episode yields to one that has."""
    run = StoredRun(folders[0])
    parts = []
    for path in (path for folder in folders for path in store_paths(folder)):
        with Store(path) as store, store.at_one_moment():
            part = StoredRun(path.parent, store.facts(), store.commands(), stores=[path])
            for key, score in store.scores() if episodes else ():
                (part.finished if score.error is None else part.errors)[key] = score
        if part.commands:
            parts.append(part)
    refuted = frozenset[str]().union(*(part.refuted for part in parts))
    for part in parts if refuted else ():
        part.finished = {key: score for key, score in part.finished.items() if not score.took(refuted)}
    for part in sorted(parts, key=lambda part: (not part.finished, -part.commands[-1].started)):
        found = differences(run.experiment, part.experiment) if run.facts else {}
        if run.facts and part.folder != run.stores[0].parent:  # Within a folder, each was checked as it came in.
            found |= task_differences(run.finished_terms(), part.finished_terms())
        if found:
            if not part.finished:
                continue
            raise QuickrollError(
                f"{run.stores[0]} and {part.stores[0]} are of different experiments, which cannot be mixed:\n"
                + list_differences(found, ("in the first", "in the second"))
            )
        run.facts = part.facts | run.facts
        run.commands += part.commands
        run.stores += part.stores
        run.finished = part.finished | run.finished if run.finished else part.finished
        run.errors |= part.errors
    run.commands = sorted({command.started: command for command in run.commands}.values(), key=lambda c: c.started)
    run.errors = {key: score for key, score in run.errors.items() if key not in run.finished}
    return run


def open_run(*folders: Path) -> StoredRun:
    run = read_folders(folders)
    for folder in folders:
        if not (run.commands and store_paths(folder)):
            raise QuickrollError(
                f"The run in {folder} is still starting. Wait for its first episode."
                if live_stores(folder)
                else f"{folder} holds no quickroll run. Give the folder that was the run's --output_dir."
            )
    return run


def stored_facts(folder: Path) -> dict[str, Any]:
    """Those of the latest command, without reading any episode."""
    return read_folders([folder], episodes=False).facts


def runs_inside(folder: Path, depth: int = 3) -> list[Path]:
    """`folder` if it is a run's, or else those below it."""
    if store_paths(folder):
        return [folder]
    inner = sorted(path for path in folder.glob("*/") if not path.name.startswith(".")) if depth else []
    return [run for path in inner for run in runs_inside(path, depth - 1)]
