"""Which episodes of a task keep their videos: its first failures, and then its first successes."""

import bisect
import contextlib
from collections import defaultdict
from dataclasses import replace

from quickroll.interfaces.records import Job, Outcome, Task
from quickroll.process.files import write_whole
from quickroll.results.store.folder import StoredRun
from quickroll.results.store.outputs import own_video, video_path
from quickroll.run.plan import Plan


class KeptVideos:
    def __init__(self, plan: Plan, before: StoredRun, tasks: list[Task]) -> None:
        self._plan, self._most = plan, plan.settings.eval.n_videos
        self._folder = plan.folder.absolute()  # The policy may change the working folder.
        self._ranked: dict[str, list[tuple[bool, int]]] = defaultdict(list)  # Success and index, the best kept first.
        by_name = {task.name: task for task in tasks}
        for (name, index), score in before.finished.items():
            if name in by_name and own_video(by_name[name], index, score, plan.folder):
                bisect.insort(self._ranked[name], (score.success, index))

    def job(self, task: Task, index: int) -> Job:
        """Not filmed if even a failure would not be kept."""
        job = self._plan.job(task, index)
        return job if self._has_room(task, False, index) else replace(job, video="none")

    def keep(self, outcome: Outcome) -> str | None:
        """Its path in the folder. It displaces one other at most, so a lower --eval.n_videos removes nothing."""
        task, index = outcome.job.task, outcome.job.index
        if not outcome.video or not self._has_room(task, outcome.success, index):
            return None
        write_whole(self._folder / video_path(task, index), outcome.video)
        ranked = self._ranked[task.name]
        bisect.insort(ranked, (outcome.success, index))
        if len(ranked) > self._most:
            with contextlib.suppress(OSError):
                (self._folder / video_path(task, ranked.pop()[1])).unlink()
        return video_path(task, index)

    def _has_room(self, task: Task, success: bool, index: int) -> bool:
        last = self._ranked.get(task.name, [])[self._most - 1 : self._most]  # A copy, since another thread adds to it.
        return not last or (success, index) < last[0]
