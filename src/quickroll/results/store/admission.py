"""Letting a command into a run folder, which holds one experiment however many commands start together."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import Differences, Experiment, differences, list_differences
from quickroll.core.files import write_whole
from quickroll.core.records import Task
from quickroll.results.store.folder import StoredRun, live_stores, read_folders, task_differences, task_terms
from quickroll.results.store.locks import holding
from quickroll.results.store.ownership import require_no_foreign_results

GATE = "gate.lock"
GATE_SECONDS = 600


@contextlib.contextmanager
def admitted(store: Path, experiment: Experiment, tasks: list[Task], own_tasks: Iterable[Task]) -> Iterator[None]:
    """Hold the lock of `store`, beside a claim that tells the others what is run, before anything is stored.

    Every shard reads every claim, so one names only the tasks that its shard was dealt.
    """
    folder = store.parent
    made = [level for level in (folder, *folder.parents) if not level.exists()]
    claim = {"experiment": experiment, "tasks": task_terms(tasks)}
    require_no_foreign_results(folder)
    with contextlib.ExitStack() as held:
        with holding(folder / GATE, GATE_SECONDS):
            held.enter_context(holding(store))
            held.callback(_leave, store, made)
            rivals = [_conflicts(_claim_of(other), claim) for other in live_stores(folder) if other != store]
            if not any(rivals):
                write_whole(store.with_suffix(".claim"), json.dumps(claim | {"tasks": task_terms(own_tasks)}))
        _refuse(folder, "is in use by", next(filter(None, rivals), {}))
        yield


def _claim_of(store: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):  # It has just left, or it only merges.
        return dict(json.loads(store.with_suffix(".claim").read_bytes()))
    return {}


def _conflicts(other: Mapping[str, Any], own: Mapping[str, Any]) -> Differences:
    if not other:
        return {}
    return differences(other["experiment"], own["experiment"]) | task_differences(other["tasks"], own["tasks"])


def _leave(store: Path, made: list[Path]) -> None:
    """A command that was refused leaves things as it found them."""
    with contextlib.suppress(OSError, QuickrollError), holding(store.parent / GATE, GATE_SECONDS):
        store.with_suffix(".claim").unlink(missing_ok=True)
        if not store.exists():
            store.with_suffix(".lock").unlink()
        if [path.name for path in store.parent.glob("*.lock")] == [GATE]:
            (store.parent / GATE).unlink()
            for level in made:
                level.rmdir()


def read_to_continue(folder: Path, experiment: Experiment, tasks: list[Task]) -> StoredRun:
    """What the folder holds, unless its finished episodes are of another experiment."""
    run = read_folders([folder])
    if run.finished:
        changed = task_differences(run.finished_terms(), task_terms(tasks))
        _refuse(folder, "holds", differences(run.experiment, experiment) | changed)
    return run


def _refuse(folder: Path, verb: str, found: Differences) -> None:
    if edited := [name.rpartition(".")[2] for name in found if name.startswith("policy.named_files.")]:
        raise QuickrollError(
            f"The file that --policy.{edited[0]} names has changed since the episodes in {folder} were stored, or is "
            "another file. Put the old one back to go on with that run, or choose another --output_dir for the new one."
        )
    if found:
        raise QuickrollError(
            f"{folder} {verb} another experiment:\n{list_differences(found, ('there', 'now'))}\n"
            "Use its settings to resume it, or choose another --output_dir."
        )
