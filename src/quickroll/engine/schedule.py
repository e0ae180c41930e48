"""Which episode starts next. No pipes, clock or GPU in here."""

import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Protocol

from quickroll.interfaces.records import Job, Key, Outcome, Task, scene_of

ATTEMPTS = 3
BLAMELESS_ATTEMPT = 1 / 256  # It counts a little, so that a run always ends. A failed card may cost one a worker.
SCENE_BUDGET = 0.04  # Of the run's time, for coming back to scenes.
SLOWEST_GROWTH = 1.25  # From one round's end to the next.


class JobQueue(Protocol):
    """Where an engine gets episodes and hands them back. A worker is any name that is unique in the run."""

    @property
    def done(self) -> bool: ...

    def has_more_than(self, episodes: int) -> bool:
        """Whether that many may still be waiting to start."""

    def preview(self, workers: int) -> list[Job]:
        """At least one job, and at most one for each worker, whose scenes are worth building at once."""

    def take(self, worker: Hashable) -> Job | None:
        """One more episode for the worker. With None it is asked again later."""

    def finish(self, worker: Hashable, outcome: Outcome) -> None: ...

    def advanced(self, job: Job, steps: int) -> None:
        """Now and then, how far an episode has come."""


class Rounds:
    """How far each round goes: in as many growing steps as the measured cost of a change of scene allows."""

    def __init__(self, last_end: int, episodes: int, scenes: int) -> None:
        """`scenes` counts those with several episodes, since no round can come back to any other."""
        self._last_end, self._to_play = last_end, episodes
        most = 1 + math.ceil(math.log(max(1, last_end), SLOWEST_GROWTH))
        self._returns = [self._returns_with(rounds, scenes) for rounds in range(1, most + 1)]
        self._playing = self._building = 0.0
        self._episodes = self._builds = 0

    def note(self, seconds: Mapping[str, float]) -> None:
        self._episodes += 1
        if "scene" in seconds:
            self._builds += 1
        self._building += seconds.get("scene", 0)
        self._playing += seconds.get("episode", 0) - seconds.get("scene", 0)

    def end(self, number: int) -> int:
        """The first block that is not in this round."""
        rounds = len(self._returns)
        if self._building:
            budget = SCENE_BUDGET * self._to_play * max(0, self._playing) / self._episodes
            while self._returns[rounds - 1] * self._building / self._builds > budget:
                rounds -= 1
        return self._end(number, rounds)

    def _end(self, number: int, rounds: int) -> int:
        return max(number + 1, round(self._last_end ** min(1, (number + 1) / rounds)))

    def _returns_with(self, rounds: int, scenes: int) -> float:
        """Each round but the last leaves scenes to come back to, and no more of them than it has episodes."""
        ends = [0, *(self._end(number, rounds) for number in range(rounds - 1))]
        return sum(min(scenes, (end - start) * self._to_play / self._last_end) for start, end in pairwise(ends))


class Schedule:
    """Runs the episodes in rounds, each a larger sample of the whole, and those of a round scene by scene.

    It retries lost episodes before the sink hears of them. `scenes` has the task that each worker holds, from run to
    run. `block` gives the place of a task's episode in the order of the samples.
    """

    def __init__(
        self,
        indices: Mapping[Task, Sequence[int]],
        make_job: Callable[[Task, int], Job],
        sink: Callable[[Outcome], None],
        on_steps: Callable[[Job, int], None] = lambda job, steps: None,
        scenes: dict[Hashable, Task] | None = None,
        block: Callable[[str, int], int] = lambda task, index: index,
    ) -> None:
        self._waiting = {task: deque(left) for task, left in indices.items() if left}
        self._make_job = make_job
        self._sink = sink
        self._on_steps = on_steps
        self._scenes = {} if scenes is None else scenes
        self._running: dict[Key, tuple[Hashable, Job]] = {}
        self._attempts: defaultdict[Key, float] = defaultdict(float)
        self._retries: Counter[Key] = Counter()
        self._block = block
        self._round = 0
        self._unvisited = self._by_scene()
        sizes = [sum(len(self._waiting[task]) for task in tasks) for tasks in self._unvisited.values()]
        last_end = max((block(task.name, left[-1]) + 1 for task, left in self._waiting.items()), default=0)
        self._rounds = Rounds(last_end, sum(sizes), sum(size > 1 for size in sizes))
        self._withdrawn = False

    @property
    def done(self) -> bool:
        return (self._withdrawn or not self._waiting) and not self._running

    def has_more_than(self, episodes: int) -> bool:
        return not self._withdrawn and sum(map(len, self._waiting.values())) > episodes

    def withdraw(self) -> None:
        """Start nothing more. What has begun is finished and stored. Safe from any thread."""
        self._withdrawn = True

    def take(self, worker: Hashable) -> Job | None:
        if self._withdrawn or not self._waiting:
            return None
        while (task := self._next_task(worker)) is None:
            self._round += 1
            self._unvisited = self._by_scene()
        job = self._make_job(task, self._waiting[task].popleft())
        if not self._waiting[task]:
            del self._waiting[task]
        self._scenes[worker], self._running[job.key] = task, (worker, job)
        return job

    def _by_scene(self) -> OrderedDict[str, deque[Task]]:
        """In the order of the samples, so that the sample also grows during a long round."""
        scenes: OrderedDict[str, deque[Task]] = OrderedDict()
        for task, _ in sorted(self._waiting.items(), key=lambda pair: self._block(pair[0].name, pair[1][0])):
            scenes.setdefault(scene_of(task), deque()).append(task)
        return scenes

    def _visit(self, own: Task | None) -> Task:
        """A variant of the worker's own scene, or else of the one that has gone longest without a visitor."""
        scene = scene_of(own) if own and scene_of(own) in self._unvisited else next(iter(self._unvisited))
        tasks = self._unvisited.pop(scene)
        if len(tasks) > 1:
            self._unvisited[scene] = tasks
        return tasks.popleft()

    def _next_task(self, worker: Hashable) -> Task | None:
        """None when the worker has no more to do in this round."""
        end = self._rounds.end(self._round)

        def due(task: Task | None) -> bool:
            return task is not None and task in self._waiting and self._block(task.name, self._waiting[task][0]) < end

        if due(own := self._scenes.get(worker)):
            return own
        crews = Counter(self._scenes.values())
        while self._unvisited:
            task = self._visit(own)
            if due(task) and not crews[task]:
                return task
        if own in self._waiting or len(self._waiting) > sum(task in self._waiting for task in crews):
            return None
        return max(self._waiting, key=lambda other: len(self._waiting[other]) / (crews[other] + 1))

    def finish(self, worker: Hashable, outcome: Outcome) -> None:
        _, job = self._running.pop(outcome.job.key)
        if outcome.error is None:
            self._rounds.note(outcome.seconds)
        # Any other error may depend on the episode's luck, and retrying it would select the lucky ones.
        if outcome.lost or outcome.blameless:
            self._attempts[job.key] += BLAMELESS_ATTEMPT if outcome.blameless else 1
            if self._attempts[job.key] < ATTEMPTS:
                if outcome.lost:
                    self._retries[job.key] += 1
                self._put_back(job)
                return
        self._attempts.pop(job.key, None)
        self._sink(replace(outcome, retries=self._retries.pop(job.key, 0)))

    def advanced(self, job: Job, steps: int) -> None:
        self._on_steps(job, steps)

    def abandon(self, worker: Hashable) -> None:
        """The worker's machine is gone, which is no fault of its episodes."""
        self._scenes.pop(worker, None)
        for job in [job for holder, job in self._running.values() if holder == worker]:
            self._retries[job.key] += 1
            self._put_back(self._running.pop(job.key)[1])

    def preview(self, workers: int) -> list[Job]:
        """The first jobs that this many fresh workers will take."""
        twin = Schedule(self._waiting, self._make_job, self._sink, block=self._block)
        return [job for worker in range(workers) if (job := twin.take(worker))]

    def _put_back(self, job: Job) -> None:
        self._waiting.setdefault(job.task, deque()).appendleft(job.index)
