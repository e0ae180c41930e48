"""Which episodes are filmed, and which of a task's keep their videos: its first failures, then its first successes."""

import bisect
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Job, Key, Outcome, Task
from quickroll.process.files import write_whole
from quickroll.results.store.folder import StoredRun
from quickroll.results.store.outputs import own_video, video_path
from quickroll.run.plan import Plan

VIDEO_FLAGS = {"eval.video", "eval.n_videos", "eval.video_size", "eval.video_fps"}
SHARE = 0.1  # Of the run's time. The promise is 15%, since a video's cost is known only afterwards.
LEAST_SECONDS = 1  # What they may add to a run, however short it is.
SUCCESSES_PART = 0.5  # The rest of the budget is kept for failures.
LEFT_OUT = Notice(
    "Some videos were left out, to keep filming within 15% of the run's time. `quickroll replay` makes them from the "
    "run's folder, and --eval.video=seen lifts that limit.",
    "videos",
)


class VideoBudget:
    """Keeps filming to a share of the workers' time, and spreads that over the run. One thread at a time uses it."""

    def __init__(self, episodes: int, videos: int, cores: int, clock: Callable[[], float] = time.monotonic) -> None:
        """`episodes` are sure to run, and would give `videos` if time were no matter."""
        self._episodes_a_video, self._episodes, self._cores = episodes / max(1, videos), episodes, cores
        self._under_way: dict[Key, float] = {}  # With the seconds that are set aside for each one's video.
        self._lanes = 1  # The most episodes that have had a core at the same time.
        self._clock, self._began, self._filming = clock, 0.0, 0.0
        self._started = self._asked = self._filmed = 0
        self._has_a_failure = False  # Until one has been filmed, there is always time for it.

    def grant(self, job: Job) -> Job:
        """Return the job with as much of its video as there is time for."""
        if not self._started:
            self._began = self._clock()
        self._started += 1
        self._under_way[job.key] = 0
        self._lanes = max(self._lanes, min(self._cores, len(self._under_way)))
        if job.video == "none":
            return job
        self._asked += 1
        # Videos are of the early episodes, so they draw on the time of the later ones.
        ahead = max(1, min(self._episodes, self._asked * self._episodes_a_video) / self._started)
        playing = self._lanes * (self._clock() - self._began) - self._filming
        budget = max(LEAST_SECONDS * self._lanes, SHARE * playing * ahead)
        left = budget - self._filming - sum(self._under_way.values())
        if not self._filmed:  # Nothing is known of the cost yet, so each core tries one.
            is_free = sum(map(bool, self._under_way.values())) < self._lanes
            self._under_way[job.key] = max(LEAST_SECONDS, left / self._lanes) if is_free else 0
            return replace(job, video_seconds=self._under_way[job.key])
        if left < (cost := self._filming / self._filmed):
            first_failure = replace(job, film_only_failure=True, video_seconds=LEAST_SECONDS)
            return replace(job, video="none") if self._has_a_failure else first_failure
        self._under_way[job.key] = cost
        only_failure = job.film_only_failure or left - cost < (1 - SUCCESSES_PART) * budget
        return replace(job, film_only_failure=only_failure, video_seconds=max(cost, left / self._lanes))

    def note(self, outcome: Outcome) -> None:
        filming = outcome.seconds.get("video", 0)
        self._under_way.pop(outcome.job.key, None)
        self._filming += filming
        if outcome.video or (filming and not (outcome.success and outcome.job.film_only_failure)):
            self._filmed += 1
            self._has_a_failure |= not outcome.success


class KeptVideos:
    def __init__(self, plan: Plan, before: StoredRun, to_run: Mapping[Task, Sequence[int]]) -> None:
        self._plan, self._most = plan, plan.settings.eval.n_videos
        self._folder = plan.folder.absolute()  # The policy may change the working folder.
        self._ranked: dict[str, list[tuple[bool, int]]] = defaultdict(list)  # Success and index, the best kept first.
        self._to_run = to_run
        self._budget: VideoBudget | None = None
        self._left_out: dict[Task, tuple[bool, int]] = {}  # The best of each task that the budget kept from filming.
        by_name = {task.name: task for task in to_run}
        for (name, index), score in before.finished.items():
            if name in by_name and own_video(by_name[name], index, score, plan.folder):
                bisect.insort(self._ranked[name], (score.success, index))

    def begin(self, cores: int) -> None:
        """Whoever asks for videos by a flag gets them all."""
        settings = self._plan.settings
        if not VIDEO_FLAGS & settings.flags.keys():
            sizes = [] if settings.eval.precision else list(map(len, self._to_run.values()))
            self._budget = VideoBudget(sum(sizes), sum(min(size, self._most) for size in sizes), cores)

    def job(self, task: Task, index: int) -> Job:
        """Not filmed if even a failure would not be kept."""
        job = self._plan.job(task, index)
        job = job if self._has_room(task, False, index) else replace(job, video="none")
        return self._budget.grant(job) if self._budget else job

    def note(self, outcome: Outcome) -> None:
        """On the thread that asks for jobs, so that the next one is decided with this one's cost."""
        if not self._budget:
            return
        self._budget.note(outcome)
        job, rank = outcome.job, (outcome.success, outcome.job.index)
        was_denied = job.video == "none" or not job.video_seconds or (outcome.success and job.film_only_failure)
        is_wanted = not outcome.error and (not outcome.success or job.index < self._most)
        if was_denied and is_wanted and not outcome.video:
            self._left_out[job.task] = min(rank, self._left_out.get(job.task, rank))

    def notices(self) -> list[Notice]:
        return [LEFT_OUT] if any(self._has_room(task, *rank) for task, rank in self._left_out.copy().items()) else []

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
