"""An engine of worker processes around one policy."""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from quickroll.core.errors import QuickrollError, describe
from quickroll.core.policy import Policy, Turn
from quickroll.core.records import Array, Job, Sample
from quickroll.core.simulation import Benchmark
from quickroll.engine.base import Engine
from quickroll.engine.batching import WaitingRoom
from quickroll.engine.messages import Abort, Fatal, SetUp
from quickroll.engine.schedule import ATTEMPTS, Source
from quickroll.engine.supervisor import Supervisor
from quickroll.engine.worker_handle import WorkerHandle, WorkerLostError

type Room = WaitingRoom[tuple[WorkerHandle, Turn]]


class PoolEngine(Engine):
    def __init__(
        self, benchmark: Benchmark, environment: Mapping[str, str], size: int, cores: int, timeout: float
    ) -> None:
        super().__init__()
        self.size = size
        self.workers: list[WorkerHandle] = []
        self._spawn = partial(WorkerHandle, benchmark, environment, timeout)
        self._cores = cores
        self._timeout = timeout
        self._first_jobs: Sequence[Job] = []
        self._sample: Sample | None = None

    def warm_up(self, jobs: Sequence[Job]) -> None:
        if self.workers:
            return
        self._first_jobs = jobs
        for slot in range(self.size):
            self.workers.append(self._spawn())
            if slot < len(jobs):
                self.workers[slot].send(SetUp(jobs[slot], describe=slot == 0))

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

    def run(self, policy: Policy, source: Source) -> None:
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

        supervisor = start(Supervisor(self.workers, self._spawn, policy, source, room).run)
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
        if policy.device != "cpu" or not self.totals["calls"]:
            return room.next_batch(policy.batch_size)
        # While the simulators alone fill the cores, waiting costs nothing, and a fuller batch is cheaper by the row.
        playing = sum(worker.job is not None for worker in self.workers)
        a_call = self.totals["policy"] / self.totals["calls"]
        return room.next_batch(policy.batch_size, hoped_for=playing - self._cores + 1, patience=a_call)

    def _serve(self, policy: Policy, room: Room) -> None:
        while batch := self._next_batch(policy, room):
            for (worker, _), answer in zip(batch, self._answers(policy, [turn for _, turn in batch]), strict=True):
                worker.send(answer)

    def _answers(self, policy: Policy, turns: list[Turn]) -> Sequence[Array | Abort]:
        """If a batch fails, each turn is tried alone, so that one bad row ends no other episode."""
        memories = [copy.deepcopy(turn.memory) for turn in turns] if len(turns) > 1 else []
        try:
            return self._act(policy, turns)
        except QuickrollError:
            raise
        except Exception as error:
            if not memories:
                return [Abort(f"The policy raised {describe(error)}")]
        for turn, memory in zip(turns, memories, strict=True):
            turn.memory.clear()
            turn.memory.update(memory)
        return [answer for turn in turns for answer in self._answers(policy, [turn])]
