"""An engine of worker processes around the replicas of one policy."""

import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from quickroll.engine.base import Engine, cannot_start
from quickroll.engine.batching import WaitingRoom
from quickroll.engine.pacing import Pacer
from quickroll.engine.renderers import Renderers
from quickroll.engine.schedule import JobQueue
from quickroll.engine.supervisor import Room, Supervisor
from quickroll.engine.worker import Actions, SetUp, WorkerHandle
from quickroll.interfaces.errors import ProcessLostError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import EnvSpec, Job
from quickroll.interfaces.runner import PolicyRunner
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.hardware import tree_cpu_seconds, tree_gigabytes

WEIGHING_SECONDS = 2  # Finding a worker's children reads every process of the machine.


class PoolEngine(Engine):
    def __init__(
        self, benchmark: Benchmark, size: int, timeout: float, environment: Mapping[str, str], renderers: Renderers
    ) -> None:
        """Each worker gets the variables of `environment`, beside those of its renderer."""
        super().__init__(benchmark, size, timeout)
        self.workers: list[WorkerHandle] = []
        self._environment, self._renderers = environment, renderers
        self._folder = Path.cwd()  # Read now, since a policy may change the working folder.
        self._trials: Sequence[Job] = []
        self._sample: EnvSpec | None = None
        self._episode_gigabytes = self._next_weighing = 0.0

    def _spawn(self, slot: int) -> WorkerHandle:
        environment = {**self._environment, **self._renderers.environment(slot)}
        return WorkerHandle(self.benchmark, environment, self._timeout, self._folder)

    def warm_up(self, jobs: Sequence[Job], spares: Sequence[Job] = ()) -> None:
        if self._trials:
            return
        self._trials = [jobs[0], *spares]
        for slot in range(self.size):
            if slot == len(self.workers):
                self.workers.append(self._spawn(slot))
            elif self.workers[slot].child.is_closed:
                self.workers[slot] = self._spawn(slot)
            if slot < len(jobs):
                self.workers[slot].child.send(SetUp(jobs[slot], describe=slot == 0))

    def change_benchmark(self, benchmark: Benchmark) -> None:
        self.benchmark, self._trials, self._sample = benchmark, [], None
        for worker in self.workers:
            worker.child.send(benchmark)

    def sample(self) -> EnvSpec:
        spares = iter(self._trials[1:])
        while self._sample is None:
            try:
                answer = self.workers[0].child.receive()
                reason = None if isinstance(answer, EnvSpec) else answer.error
            except ProcessLostError as error:
                reason = str(error)
            if reason is None:
                self._sample = answer
            elif spare := next(spares, None):
                self.notify(Notice(f"The simulator did not start, so another episode is tried. {reason}", "fault"))
                self.workers[0].close()
                self.workers[0] = self._spawn(0)
                self.workers[0].child.send(SetUp(spare, describe=True))
            else:
                raise cannot_start(reason)
        return self._sample

    def run(self, replicas: Sequence[PolicyRunner], queue: JobQueue) -> None:
        self.sample()
        self.pacer = pacer = Pacer(self.capacity, replicas)
        rooms: list[Room] = [WaitingRoom() for _ in replicas]
        failures: list[BaseException] = []

        def close_rooms() -> None:
            for room in rooms:
                room.close()

        def start(work: Callable[[], None]) -> threading.Thread:
            def guarded() -> None:
                try:
                    work()
                except BaseException as error:
                    failures.append(error)
                finally:
                    close_rooms()

            thread = threading.Thread(target=guarded, daemon=True)
            thread.start()
            return thread

        first, *others = (
            partial(self._serve, replica, room, pacer, place)
            for place, (replica, room) in enumerate(zip(replicas, rooms, strict=True))
            for _ in range(replica.concurrency)
        )
        supervisor = start(
            Supervisor(self.workers, self._spawn, replicas, queue, rooms, pacer, self._renderers, self.notify).run
        )
        try:
            servers = list(map(start, others))
            first()
        finally:
            close_rooms()
            supervisor.join(10)
        if failures:
            raise failures[0]
        for server in servers:  # One may still be answering a worker that died, and the next run reuses its replica.
            server.join(self._timeout)

    def close(self) -> None:
        for worker in self.workers:
            worker.child.send_signal(signal.SIGKILL)  # All at once, since each takes a moment to free its memory.
        for worker in self.workers:
            worker.close()

    def simulators_cpu(self) -> float:
        return sum(tree_cpu_seconds(worker.child.pid) for worker in self.workers)

    def episode_gigabytes(self) -> float:
        """The memory that the busiest worker takes for each of its episodes."""
        worker = max(self.workers, key=lambda worker: len(worker.episodes))
        if worker.episodes and time.monotonic() >= self._next_weighing:
            self._episode_gigabytes = tree_gigabytes(worker.child.pid) / len(worker.episodes)
            self._next_weighing = time.monotonic() + WEIGHING_SECONDS
        return self._episode_gigabytes

    def _serve(self, replica: PolicyRunner, room: Room, pacer: Pacer, place: int) -> None:
        def under_way() -> int:
            return sum(one.place == place for worker in self.workers for one in [*worker.episodes.values()])

        while batch := room.next_batch(replica.batch_size, under_way, pacer.patience):
            for (worker, turn), answer in zip(batch, self._answers(replica, [turn for _, turn in batch]), strict=True):
                worker.ask(Actions(turn.job.key, answer))
