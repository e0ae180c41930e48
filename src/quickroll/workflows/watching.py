"""Following a run that other processes are writing."""

from quickroll.core.plan import Plan
from quickroll.core.progress import Progress
from quickroll.results.folder import read_folders


class Watcher:
    def __init__(self, plan: Plan, shards: int, progress: Progress) -> None:
        self._plan, self._shards, self._progress = plan, shards, progress
        before = read_folders([plan.folder])
        self._old_commands = {command.started for command in before.commands}
        self._old_errors = before.errors.keys()
        self._told = set(plan.benchmark.notices())

    def __call__(self) -> list[int]:
        """Show the progress, and tell how many episodes each shard has finished."""
        run = read_folders([self._plan.folder])
        for command in run.commands:
            for notice in [] if command.started in self._old_commands else command.usage.get("notices", []):
                if notice not in self._told:
                    self._told.add(notice)
                    self._progress.notice(notice)
        counts, total, successes = [], 0, 0
        for shard_id in range(self._shards):
            dealt = self._plan.request.distinct((shard_id, self._shards))
            scores = [run.finished.get((task.name, index)) for task, indices in dealt.items() for index in indices]
            counts.append(sum(score is not None for score in scores))
            total += len(scores)
            successes += sum(score.success for score in scores if score)
        self._progress.update(sum(counts), total, successes, len(run.errors.keys() - self._old_errors))
        return counts
