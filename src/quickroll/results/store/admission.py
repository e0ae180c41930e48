"""Letting a command into a run folder, which holds one experiment however many commands start together."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Task
from quickroll.process.files import cannot_write
from quickroll.results.identity import Identity, Launch, reuse, task_terms
from quickroll.results.store.folder import StoredRun, live_stores, read_folders, store_path, store_paths
from quickroll.results.store.locks import claimed, holding, is_live, read_claim
from quickroll.results.store.outputs import RECORDING_FILE, REPORT_FILE, require_no_foreign_results

GATE = "gate.lock"
GATE_SECONDS = 600
VIEWS = ("eval_info.json", "task_descriptions.json", REPORT_FILE)
VIDEOS = [f"{folder}/*/eval_episode_[0-9]*.mp4" for folder in ("videos", "replays", "replays/diverged")]


class Admission(NamedTuple):
    run: StoredRun  # What the command goes on from.
    conditions: list[Notice]
    discards: bool = False  # The folder's run is to be discarded, and `run` is empty.


def read_to_continue(folder: Path, identity: Identity, launch: Launch) -> Admission:
    """Return what a command may go on from, or refuse the folder."""
    require_no_foreign_results(folder)
    try:
        run = read_folders([folder])
    except QuickrollError:
        if not launch.overwrite:
            raise
        run = StoredRun(folder)  # A damaged store can be discarded too.
    is_own = launch.continues([command.launch for command in run.commands])
    if launch.overwrite and not is_own:
        return Admission(StoredRun(folder), [], discards=True)
    if not run.finished:
        is_same = run.commands and not run.identity.changes(identity)
        return Admission(run if is_same else StoredRun(folder), [])
    run.identity.require_unchanged(identity, folder)
    if is_own or launch.completes(command.launch for command in run.commands if command.usage.get("episodes")):
        return Admission(run, [])
    return Admission(run, reuse(run.identity, identity, folder, launch.resume))


@contextlib.contextmanager
def admitted(
    folder: Path, identity: Identity, launch: Launch, own_tasks: Iterable[Task]
) -> Iterator[tuple[Path, Admission]]:
    """Yield the store to write, under a claim that tells the others what is run before anything is stored.

    Every shard reads every claim, so one names only the tasks that its shard was dealt.
    """
    store, made = store_path(folder, launch.shard), [level for level in (folder, *folder.parents) if not level.exists()]
    claim = {"identity": vars(replace(identity, tasks=task_terms(own_tasks))), "launch": vars(launch)}
    require_no_foreign_results(folder)
    with contextlib.ExitStack() as held:
        with holding(folder / GATE, GATE_SECONDS):
            held.enter_context(holding(store))
            held.callback(_leave, store.absolute(), [level.absolute() for level in made])
            conditions = [notice for rival in _rivals(store) for notice in _join(*rival, identity, launch, folder)]
            path = held.enter_context(claimed(store.absolute(), claim, launch.overwrite))
        admission = read_to_continue(folder, identity, launch)
        yield folder / path.name, admission._replace(conditions=admission.conditions + conditions)


def _rivals(store: Path) -> Iterator[tuple[Identity, Launch]]:
    for path in store_paths(store.parent, ".claim"):
        locked = path.with_name(f"{path.name.partition('.')[0]}.sqlite")
        if locked != store and is_live(locked) and "identity" in (claim := read_claim(path)):
            yield Identity(**claim["identity"]), Launch.read(claim["launch"])


def _join(there: Identity, theirs: Launch, now: Identity, launch: Launch, folder: Path) -> list[Notice]:
    """The episodes that a live command has yet to store are under the same rule as stored ones."""
    there.require_unchanged(now, folder, "is in use by")
    return [] if theirs.id == launch.id or launch.completes([theirs]) else reuse(there, now, folder, launch.resume)


def _leave(store: Path, made: list[Path]) -> None:
    """A command that was refused leaves things as it found them."""
    with contextlib.suppress(OSError, QuickrollError), holding(store.parent / GATE, GATE_SECONDS):
        if not store.exists():
            store.with_suffix(".lock").unlink()
        if [path.name for path in store.parent.glob("*.lock")] == [GATE]:
            (store.parent / GATE).unlink()
            for level in made:
                level.rmdir()


def discard(folder: Path, own: Path | None = None) -> None:
    """Remove a run's stores and what was made from them, and no other file. `own` is a store that the caller holds."""
    if not (stores := store_paths(folder)):
        return
    require_no_foreign_results(folder)
    with holding(folder / GATE, GATE_SECONDS):
        if [path for path in live_stores(folder) if not (own and own.name.startswith(f"{path.stem}."))]:
            raise QuickrollError(
                f"The run in {folder} is still running, so it cannot be discarded. "
                f"Follow it with `quickroll status {folder}`, or stop it first."
            )
        videos = [path for pattern in VIDEOS for path in folder.glob(pattern)]
        views = [folder / name for name in VIEWS]
        views += (path for path in store_paths(folder, ".json") if path.name.startswith("shard"))
        claims = [path for path in store_paths(folder, ".claim") if not (own and path.stem == own.stem)]
        try:
            for mark in folder.glob(f"recordings/*/{RECORDING_FILE}"):
                shutil.rmtree(mark.parent)
            # The stores go after their views, so that a kill leaves no view of a run that is gone.
            for path in (*views, *videos, *stores, *store_paths(folder, ".sqlite-journal"), *claims):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(folder, error.strerror) from None
    for level in (*(path.parent for path in videos), *(folder / name for name in ("videos", "replays", "recordings"))):
        with contextlib.suppress(OSError):  # It holds a file of the user's.
            level.rmdir()
