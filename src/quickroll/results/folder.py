"""A run as all the stores of its folder hold it."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import Experiment, describe_differences, differences
from quickroll.core.records import Array, Key, Task
from quickroll.core.request import Request, Shard, shard_name
from quickroll.core.timing import time_covered
from quickroll.results.locks import is_live
from quickroll.results.store import Command, Score, Store

MERGED_STORE = "merged.sqlite"


def store_path(folder: Path, shard: Shard | None) -> Path:
    return folder / f"{shard_name(shard) if shard else 'episodes'}.sqlite"


def store_paths(folder: Path) -> list[Path]:
    patterns = ("episodes.sqlite", MERGED_STORE, "shard_*_of_*.sqlite")
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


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
        return dict(self.facts["experiment"])

    @property
    def request(self) -> Request:
        return self.commands[-1].request

    def all_tasks(self) -> dict[str, Task]:
        """By name, each in the group that it was last asked for in."""
        tasks: dict[str, Task] = {}
        for command in reversed(self.commands):
            for task in command.request.tasks:
                tasks.setdefault(task.name, task)
        return tasks

    def arrays(self, keys: Iterable[Key]) -> Iterator[tuple[Array, Array]]:
        with contextlib.ExitStack() as opened:
            stores: dict[Path, Store] = {}
            for key in keys:
                path = self.finished[key].store
                if path not in stores:
                    stores[path] = opened.enter_context(Store(path))
                yield stores[path].arrays(key)

    def notices(self) -> list[str]:
        return list(dict.fromkeys(text for command in self.commands for text in command.usage.get("notices", [])))

    def elapsed(self) -> float:
        """Seconds in which at least one command was running."""
        spans = []
        for command in self.commands:
            start = command.started - command.usage.get("startup", 0)
            spans.append((start, start + command.usage.get("wall", 0)))
        return time_covered(spans)


def read_folders(folders: Sequence[Path]) -> StoredRun:
    """Empty if there is no store. A store that never finished an episode yields to one that has."""
    run = StoredRun(folders[0])
    parts = []
    for path in (path for folder in folders for path in store_paths(folder)):
        with Store(path) as store:
            part = StoredRun(path.parent, store.facts(), store.commands(), stores=[path])
            for key, score in store.scores():
                (part.finished if score.error is None else part.errors)[key] = score
        if part.commands:
            parts.append(part)
    for part in sorted(parts, key=lambda part: (not part.finished, -part.commands[-1].started)):
        if run.facts and differences(run.experiment, part.experiment):
            if not part.finished:
                continue
            raise QuickrollError(
                f"{run.stores[0]} and {part.stores[0]} are of different experiments, which cannot be mixed:\n"
                + describe_differences(run.experiment, part.experiment, ("in the first", "in the second"))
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
    for folder in folders:
        if not store_paths(folder):
            raise QuickrollError(f"{folder} holds no quickroll run. Give the folder that was the run's --output_dir.")
    run = read_folders(folders)
    if not run.commands:
        raise QuickrollError(f"The run in {folders[0]} has not started an episode yet. Wait for it, or start it again.")
    return run


def stored_facts(folder: Path) -> dict[str, Any]:
    """Those of the latest command, without reading any episode."""
    found = []
    for path in store_paths(folder):
        with Store(path) as store:
            found += [(command.started, store.facts()) for command in store.commands()[-1:]]
    return max(found, key=lambda pair: pair[0], default=(0, {}))[1]


def require_same_experiment(run: StoredRun, wanted: Experiment, own_store: Path) -> None:
    in_use = run.finished or any(is_live(path) for path in run.stores if path != own_store)
    if in_use and differences(run.experiment, wanted):
        raise QuickrollError(
            f"{run.folder} holds another experiment:\n"
            + describe_differences(run.experiment, wanted, ("there", "now"))
            + "\nUse its settings to go on with it, or choose another --output_dir."
        )
