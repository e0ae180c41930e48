"""Which episode starts next. No pipes, clock or GPU in here."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Protocol

from quickroll.core.records import Job, Key, Outcome, Task

ATTEMPTS = 3


class Source(Protocol):
    """Where an engine gets episodes and hands them back. A worker is any name that is unique in the run."""

    @property
    def done(self) -> bool: ...

    def take(self, worker: Hashable) -> Job | None:
        """The idle worker's next episode. With None it is asked again later."""

    def finish(self, worker: Hashable, outcome: Outcome) -> None: ...

    def advanced(self, worker: Hashable, steps: int) -> None:
        """Now and then, how far the worker's episode has come."""


class Schedule:
    """Keeps a worker on its scene while that has episodes left, and retries errors before the sink hears of them."""

    def __init__(
        self,
        indices: Mapping[Task, Sequence[int]],
        make_job: Callable[[Task, int], Job],
        sink: Callable[[Outcome], None],
        on_steps: Callable[[Job, int], None] = lambda job, steps: None,
    ) -> None:
        self._on_steps = on_steps
        self._waiting = {task: deque(left) for task, left in indices.items() if left}
        self._make_job = make_job
        self._sink = sink
        self._scenes: dict[Hashable, Task] = {}
        self._running: dict[Hashable, Job] = {}
        self._errors: Counter[Key] = Counter()

    @property
    def done(self) -> bool:
        return not self._waiting and not self._running

    def take(self, worker: Hashable) -> Job | None:
        if not self._waiting:
            return None
        task = self._scenes.get(worker)
        if task is None or task not in self._waiting:
            crew = Counter(self._scenes.values())
            task = max(self._waiting, key=lambda other: len(self._waiting[other]) / (crew[other] + 1))
        job = self._make_job(task, self._waiting[task].popleft())
        if not self._waiting[task]:
            del self._waiting[task]
        self._scenes[worker], self._running[worker] = task, job
        return job

    def finish(self, worker: Hashable, outcome: Outcome) -> None:
        job = self._running.pop(worker)
        attempts = self._errors.pop(job.key, 0) + 1
        if outcome.error is not None and attempts < ATTEMPTS:
            self._errors[job.key] = attempts
            self._put_back(job)
        else:
            self._sink(outcome)

    def advanced(self, worker: Hashable, steps: int) -> None:
        self._on_steps(self._running[worker], steps)

    def abandon(self, worker: Hashable) -> None:
        """The worker's machine is gone, which is no fault of its episode."""
        self._scenes.pop(worker, None)
        if worker in self._running:
            self._put_back(self._running.pop(worker))

    def preview(self, workers: int) -> list[Job]:
        """The first jobs that this many fresh workers will take, then spares in case the first cannot be set up."""
        rehearsal = Schedule(self._waiting, self._make_job, self._sink)
        return [job for worker in range(workers + ATTEMPTS - 1) if (job := rehearsal.take(worker))]

    def _put_back(self, job: Job) -> None:
        self._waiting.setdefault(job.task, deque()).appendleft(job.index)
