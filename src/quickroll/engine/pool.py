"""An engine of worker processes around the replicas of one policy."""

import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from quickroll.engine.base import Engine, cannot_start
from quickroll.engine.batching import WaitingRoom
from quickroll.engine.renderers import Renderers
from quickroll.engine.schedule import JobQueue
from quickroll.engine.supervisor import Room, Supervisor
from quickroll.engine.worker import SetUp, WorkerHandle
from quickroll.interfaces.errors import ProcessLostError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import EnvSpec, Job
from quickroll.interfaces.runner import ActionRequest, PolicyRunner
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.hardware import tree_cpu_seconds

FIRST_PATIENCE_SECONDS = 10  # How long the first batch on a CPU waits for the other workers to start.


class PoolEngine(Engine):
    def __init__(
        self,
        benchmark: Benchmark,
        environments: Sequence[Mapping[str, str]],
        timeout: float,
        renderers: Renderers | None = None,
    ) -> None:
        """Each of `environments` holds one worker's environment variables, beside those of its renderer."""
        super().__init__(benchmark, timeout)
        self.size = len(environments)
        self.workers: list[WorkerHandle] = []
        self._environments, self._renderers = environments, renderers or Renderers()
        self._folder = Path.cwd()  # Read now, since a policy may change the working folder.
        self._trials: Sequence[Job] = []
        self._sample: EnvSpec | None = None

    def _spawn(self, slot: int) -> WorkerHandle:
        environment = {**self._environments[slot], **self._renderers.environment(slot)}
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
                self.workers[slot].send(SetUp(jobs[slot], describe=slot == 0))

    def change_benchmark(self, benchmark: Benchmark) -> None:
        self.benchmark, self._trials, self._sample = benchmark, [], None
        for worker in self.workers:
            worker.send(benchmark)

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
                self.workers[0].send(SetUp(spare, describe=True))
            else:
                raise cannot_start(reason)
        return self._sample

    def run(self, replicas: Sequence[PolicyRunner], queue: JobQueue) -> None:
        self.sample()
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
            partial(self._serve, replica, room, range(place, self.size, len(replicas)))
            for place, (replica, room) in enumerate(zip(replicas, rooms, strict=True))
            for _ in range(replica.concurrency)
        )
        supervisor = start(
            Supervisor(self.workers, self._spawn, replicas, queue, rooms, self._renderers, self.notify).run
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

    def _next_batch(self, replica: PolicyRunner, room: Room, slots: range) -> list[tuple[WorkerHandle, ActionRequest]]:
        if replica.device != "cpu":
            return room.next_batch(replica.batch_size)
        # The simulators need the same cores, so waiting for them costs little, and a fuller batch is cheaper.
        calls = self.totals["calls"]
        a_call = self.totals["policy"] / calls if calls else FIRST_PATIENCE_SECONDS
        return room.next_batch(replica.batch_size, lambda: sum(bool(self.workers[slot].job) for slot in slots), a_call)

    def _serve(self, replica: PolicyRunner, room: Room, slots: range) -> None:
        while batch := self._next_batch(replica, room, slots):
            for (worker, _), answer in zip(batch, self._answers(replica, [turn for _, turn in batch]), strict=True):
                worker.send(answer)
