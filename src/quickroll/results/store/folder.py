"""A run as all the stores of its folder hold it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Array, Key, Task
from quickroll.process.timing import time_covered
from quickroll.results.identity import Identity, task_terms
from quickroll.results.request import Request, Shard, shard_name
from quickroll.results.store.database import Command, Score, Store, read_store
from quickroll.results.store.locks import is_live
from quickroll.settings.experiment import Experiment, Partial, list_differences

MERGED_STORE = "merged.sqlite"
STORE_STEM = re.compile(r"(episodes|merged|shard_\d+_of_\d+)(\.\d+)?")


def store_path(folder: Path, shard: Shard | None) -> Path:
    return folder / f"{shard_name(shard) if shard else 'episodes'}.sqlite"


def store_paths(folder: Path, suffix: str = ".sqlite") -> list[Path]:
    return sorted(path for path in folder.glob(f"*{suffix}") if STORE_STEM.fullmatch(path.stem))


def live_stores(folder: Path) -> list[Path]:
    """Also those that their writers have yet to make."""
    return [path.with_suffix(".sqlite") for path in store_paths(folder, ".lock") if is_live(path)]


def experiment_in(facts: dict[str, Any]) -> Experiment:
    experiment = dict(facts["experiment"])
    for name, unknown in facts.get("partial", {}).items():
        experiment[name] = Partial(experiment[name])
        experiment[name].unknown = unknown
    return experiment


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
        return experiment_in(self.facts)

    @property
    def identity(self) -> Identity:
        return Identity(self.experiment, self.finished_terms(), self.unverifiable)

    @property
    def unverifiable(self) -> str:
        """Why the policy or the simulator could have changed without the experiment changing, if they could."""
        return str(self.facts["unverifiable"])

    @property
    def latest(self) -> Command:
        """The command that was active last, which a short one that started meanwhile is not."""
        latest: Command = max(self.commands[::-1], key=lambda command: command.last_active)
        return latest

    @property
    def request(self) -> Request:
        return self.latest.request

    def lacks(self, request: Request) -> bool:
        return bool(request.lacking(self.finished))

    def tries(self, key: Key) -> int:
        """How often an episode that has not finished has been played."""
        return self.errors[key].tries if key in self.errors else 0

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
        keys, found = list(keys), dict[Key, tuple[Array, Array]]()
        for path in dict.fromkeys(self.finished[key].store for key in keys):
            found |= read_store(path, partial(_arrays, [key for key in keys if self.finished[key].store == path]))
        return (found[key] for key in keys)

    def notices(self) -> list[Notice]:
        merges = [Notice(**one) for one in self.facts.get("merge_notices", ())]
        return list(dict.fromkeys([*(notice for command in self.commands for notice in command.notices), *merges]))

    def files_read(self, launch: str = "") -> list[dict[str, str]]:
        """The hashes of what the policy loaded, for each command that finished an episode or is of this `launch`."""
        counted = (one.usage for one in self.commands if one.usage.get("finished") or one.launch.id == launch)
        return [usage.get("files", {}) for usage in counted]

    def elapsed(self) -> float:
        """Seconds in which at least one command was running."""
        return time_covered((one.last_active - one.usage.get("wall", 0), one.last_active) for one in self.commands)


def _arrays(keys: list[Key], store: Store) -> dict[Key, tuple[Array, Array]]:
    return {key: store.arrays(key) for key in keys}


def _part(episodes: bool, store: Store) -> StoredRun:
    part = StoredRun(store.path.parent, *store.contents(), stores=[store.path])
    for key, score in store.scores() if episodes else ():
        (part.finished if score.error is None else part.errors)[key] = score
    return part


def read_folders(folders: Sequence[Path], episodes: bool = True) -> StoredRun:
    """Empty if there is no store. A store that never finished an episode yields to one that has."""
    run = StoredRun(folders[0])
    read = (read_store(path, partial(_part, episodes)) for folder in folders for path in store_paths(folder))
    parts = [part for part in read if part.commands]
    _drop_refuted(parts)
    for part in sorted(parts, key=lambda part: (not part.finished, -part.commands[-1].started)):
        if not run.facts:
            found = {}
        elif part.folder == run.stores[0].parent:  # Within a folder, the tasks of each were checked as it came in.
            found = Identity(run.experiment, {}).changes(Identity(part.experiment, {}))
        else:
            found = run.identity.changes(part.identity)
        if found:
            if not part.finished:
                continue
            raise QuickrollError(
                f"{run.stores[0]} and {part.stores[0]} are of different experiments, which cannot be mixed:\n"
                + list_differences(found, ("in the first", "in the second"))
            )
        run.facts = part.facts | run.facts
        if part.finished:
            run.facts["unverifiable"] = run.unverifiable or part.unverifiable
        run.commands += part.commands
        run.stores += part.stores
        run.finished = part.finished | run.finished if run.finished else part.finished
        run.errors |= {key: score for key, score in part.errors.items() if score.tries > run.tries(key)}
    copies = sorted(run.commands, key=lambda command: (command.started, command.last_active))
    run.commands = list({command.started: command for command in copies}.values())  # The last copy is the newest.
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


def _drop_refuted(parts: Sequence[StoredRun]) -> None:
    """In format 3, an episode does not count if it took a shortcut that any store of its folder found to be wrong."""
    older = [part for part in parts if "refuted" in part.facts]
    refuted = frozenset(name for part in older for name in part.facts.pop("refuted"))
    for part in older if refuted else ():
        part.finished = {key: score for key, score in part.finished.items() if not score.took(refuted)}
