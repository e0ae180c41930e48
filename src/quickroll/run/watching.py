"""Following runs that other processes are writing."""

from collections.abc import Sequence

from quickroll.core.progress import Progress
from quickroll.results.store.folder import read_folders
from quickroll.results.summary import score_so_far, summarise
from quickroll.run.plan import Plan


class Watcher:
    def __init__(self, plans: Sequence[Plan], shards: int, progress: Progress) -> None:
        self._plans, self._shards, self._progress = plans, shards, progress
        before = [read_folders([plan.folder]) for plan in plans]
        self._old_commands = {command.started for run in before for command in run.commands}
        self._old_errors = [set(run.errors) for run in before]
        self._told = {notice for plan in plans for notice in plan.notices()}

    def has_begun(self, plan: Plan) -> bool:
        return any(one.started not in self._old_commands for one in read_folders([plan.folder], False).commands)

    def __call__(self) -> list[int]:
        """Show the progress, and tell how many episodes each shard has finished."""
        counts, total, errors, score = [0] * self._shards, 0, 0, ""
        for plan, old_errors in zip(self._plans, self._old_errors, strict=True):
            run = read_folders([plan.folder])
            for command in run.commands:
                for notice in [] if command.started in self._old_commands else command.notices:
                    if notice not in self._told:
                        self._told.add(notice)
                        self._progress.notice(notice)
            for shard_id, finished in enumerate(plan.request.count_by_shard(run.finished, self._shards)):
                counts[shard_id] += finished
            summary = summarise(run, plan.request, plan.experiment)
            tally, metric = summary.overall, summary.headline
            total += tally.asked
            errors += len(run.errors.keys() - old_errors)
            if len(self._plans) == 1:
                score = score_so_far(metric, summary.estimate, None if tally.missing else tally.value(metric))
        self._progress.update(sum(counts), total, errors, score)
        return counts
