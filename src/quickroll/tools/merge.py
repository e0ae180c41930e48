"""Merging the stores of one or more folders."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Key
from quickroll.results.identity import resumed
from quickroll.results.store.database import Store, read_store
from quickroll.results.store.folder import MERGED_STORE, StoredRun, open_run, read_folders, store_paths
from quickroll.results.store.locks import claimed, holding
from quickroll.results.store.outputs import copy_video, require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.settings.secrets import salt_in
from quickroll.tools.evaluation import write_views


def merge(folders: Sequence[Path], output_dir: Path | None = None, resume: bool = False) -> Summary:
    """The output folder, by default the first, ends up holding the whole run. The others are left as they are."""
    target = output_dir or folders[0]
    require_no_foreign_results(target)
    given = [*folders, target] if store_paths(target) else folders
    folders = list({folder.resolve(): folder for folder in given}.values())
    run = open_run(*folders)
    elsewhere = [path for path in run.stores if path.parent.resolve() != target.resolve()]
    if elsewhere:
        notices = [*run.facts.get("merge_notices", ()), *map(vars, _conditions(folders, resume))]
        store, scores = target / MERGED_STORE, run.errors | run.finished
        with holding(store), claimed(store, {}) as own, Store.for_writing(own) as merged:
            merged.record(run.facts | {"merge_notices": notices}, run.commands)
            for path in elsewhere:
                keys = [key for key, score in scores.items() if score.store == path]
                for name in filter(None, (scores[key].video for key in keys)):
                    video = (target / name).resolve()
                    if video.is_relative_to((target / "videos").resolve()) and not video.exists():
                        copy_video(path.parent, name, video)
                read_store(path, partial(_copy_episodes, keys, merged))
    return write_views(Summary(open_run(target)))


def _copy_episodes(keys: list[Key], merged: Store, other: Store) -> None:
    merged.absorb(map(other.episode, keys))


def _conditions(folders: Sequence[Path], resume: bool) -> list[Notice]:
    """Joining the runs of separate commands is under the same rule as resuming."""
    runs = [run for folder in folders if (run := read_folders([folder])).finished]
    for one, other in itertools.combinations(runs, 2):
        doubt = one.unverifiable or other.unverifiable
        if not doubt and salt_in(one.experiment) != salt_in(other.experiment):
            doubt = "the hashes of their secrets cannot be compared"
        loaded = [{item for files in run.files_read() for item in files.items()} for run in (one, other)]
        changed = dict(loaded[0] - loaded[1]).keys() & dict(loaded[1] - loaded[0]).keys()
        doubt = f"the policy reads {Path(min(changed)).name}, which differed between them" if changed else doubt
        if changed or (doubt and not _are_one_run(one, other)):
            if not resume:
                raise QuickrollError(
                    f"{one.folder} and {other.folder} cannot be verified to be of one experiment, since {doubt}. "
                    "If nothing changed between them, pass --resume=true to merge them."
                )
            return [resumed(doubt)]
    return []


def _are_one_run(one: StoredRun, other: StoredRun) -> bool:
    """Whether one's commands include the other's. Among the shards of one split, that must hold for each shard."""
    sides = [
        {command.started: command.launch.shard for command in run.commands if command.usage.get("episodes")}
        for run in (one, other)
    ]
    shards = [shard for side in sides for shard in side.values()]
    is_split = len({shard and shard[1] for shard in shards}) == 1
    for wanted in [[shard] for shard in set(shards)] if is_split else [shards]:
        mine, theirs = ({started for started, shard in side.items() if shard in wanted} for side in sides)
        if not (mine <= theirs or theirs <= mine):
            return False
    return True
