"""An engine of worker processes around one policy."""

import threading
from collections.abc import Callable, Mapping, Sequence

from quickroll.core.errors import QuickrollError
from quickroll.core.policy import Policy, Turn
from quickroll.core.records import Job, Sample
from quickroll.core.simulation import Benchmark
from quickroll.engine.base import Engine
from quickroll.engine.batching import WaitingRoom
from quickroll.engine.messages import Fatal, SetUp
from quickroll.engine.schedule import ATTEMPTS, JobQueue
from quickroll.engine.supervisor import Supervisor
from quickroll.engine.worker_handle import WorkerHandle, WorkerLostError

FIRST_PATIENCE_SECONDS = 10  # For the other workers to start.

type Room = WaitingRoom[tuple[WorkerHandle, Turn]]


class PoolEngine(Engine):
    def __init__(self, benchmark: Benchmark, environment: Mapping[str, str], size: int, timeout: float) -> None:
        super().__init__(benchmark)
        self.size = size
        self.workers: list[WorkerHandle] = []
        self._spawn: Callable[[], WorkerHandle] = lambda: WorkerHandle(self.benchmark, environment, timeout)
        self._timeout = timeout
        self._first_jobs: Sequence[Job] = []
        self._sample: Sample | None = None

    def warm_up(self, jobs: Sequence[Job]) -> None:
        if self._first_jobs:
            return
        self._first_jobs = jobs
        self.workers[:] = [worker for worker in self.workers if not worker.connection.closed]
        for slot in range(self.size):
            if slot == len(self.workers):
                self.workers.append(self._spawn())
            if slot < len(jobs):
                self.workers[slot].send(SetUp(jobs[slot], describe=slot == 0))

    def change_benchmark(self, benchmark: Benchmark) -> None:
        self.benchmark, self._first_jobs, self._sample = benchmark, [], None
        for worker in self.workers:
            worker.send(benchmark)

    def sample(self) -> Sample:
        attempt = 0
        while self._sample is None:
            worker = self.workers[0]
            try:
                if not worker.connection.poll(self._timeout):
                    raise worker.timed_out()
                answer = worker.receive()
            except WorkerLostError as error:
                answer = error
            if isinstance(answer, Sample):
                self._sample = answer
                break
            if isinstance(answer, Fatal):
                raise QuickrollError(answer.message)
            attempt += 1
            if attempt == ATTEMPTS:
                reason = answer if isinstance(answer, WorkerLostError) else answer.error
                raise QuickrollError(f"The simulator does not start: {reason}\n`quickroll doctor` checks the install.")
            worker.close()
            self.workers[0] = self._spawn()
            # Another episode, in case only that one is broken.
            self.workers[0].send(SetUp(self._first_jobs[-attempt % len(self._first_jobs)], describe=True))
        return self._sample

    def run(self, policy: Policy, queue: JobQueue) -> None:
        self.sample()
        room: Room = WaitingRoom()
        failures: list[BaseException] = []

        def start(work: Callable[[], None]) -> threading.Thread:
            def guarded() -> None:
                try:
                    work()
                except BaseException as error:
                    failures.append(error)
                finally:
                    room.close()

            thread = threading.Thread(target=guarded, daemon=True)
            thread.start()
            return thread

        supervisor = start(Supervisor(self.workers, self._spawn, policy, queue, room).run)
        try:
            for _ in range(policy.concurrency - 1):
                start(lambda: self._serve(policy, room))
            self._serve(policy, room)
        finally:
            room.close()
            supervisor.join(10)
        if failures:
            raise failures[0]

    def close(self) -> None:
        for worker in self.workers:
            worker.process.kill()  # All at once, since each takes a moment to give its memory back.
        for worker in self.workers:
            worker.close()

    def _next_batch(self, policy: Policy, room: Room) -> list[tuple[WorkerHandle, Turn]]:
        if policy.device != "cpu":
            return room.next_batch(policy.batch_size)
        # The simulators need the same cores, so waiting for them costs little, and a fuller batch is cheaper.
        calls = self.totals["calls"]
        a_call = self.totals["policy"] / calls if calls else FIRST_PATIENCE_SECONDS
        return room.next_batch(policy.batch_size, lambda: sum(bool(worker.job) for worker in self.workers), a_call)

    def _serve(self, policy: Policy, room: Room) -> None:
        while batch := self._next_batch(policy, room):
            for (worker, _), answer in zip(batch, self._answers(policy, [turn for _, turn in batch]), strict=True):
                worker.send(answer)
