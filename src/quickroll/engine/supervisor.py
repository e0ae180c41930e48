"""The thread that listens to the workers, so that none waits for a forward pass to get its next episode."""

import selectors
import time
from collections.abc import Callable

from quickroll.core.errors import QuickrollError
from quickroll.core.policy import Policy, Turn
from quickroll.core.records import Outcome
from quickroll.engine.batching import WaitingRoom
from quickroll.engine.messages import Alive, Fatal, Play, Waiting
from quickroll.engine.schedule import JobQueue
from quickroll.engine.worker_handle import WorkerHandle, WorkerLostError

ROUND_SECONDS = 0.02


class Supervisor:
    def __init__(
        self,
        workers: list[WorkerHandle],
        spawn: Callable[[], WorkerHandle],
        policy: Policy,
        queue: JobQueue,
        room: WaitingRoom[tuple[WorkerHandle, Turn]],
    ) -> None:
        self._workers = workers
        self._spawn = spawn
        self._policy = policy
        self._queue = queue
        self._room = room
        self._selector = selectors.DefaultSelector()

    def run(self) -> None:
        with self._selector:
            for slot, worker in enumerate(self._workers):
                if not worker.connection.closed:
                    self._selector.register(worker.connection, selectors.EVENT_READ, slot)
            next_round = 0.0
            while not self._queue.done and not self._room.closed:
                if time.monotonic() >= next_round:
                    self._do_round()
                    next_round = time.monotonic() + ROUND_SECONDS
                self._listen(ROUND_SECONDS)
            self._listen(0)  # Keep the episodes that ended just before a stop.

    def _do_round(self) -> None:
        for slot, worker in enumerate(self._workers):
            if worker.job is None:
                self._refill(slot)
            elif (deadline := worker.deadline) and time.monotonic() > deadline and not worker.connection.poll():
                self._lose(slot, worker.timed_out())

    def _listen(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            try:
                self._handle(key.data, self._workers[key.data].receive())
            except WorkerLostError as error:
                self._lose(key.data, error)

    def _handle(self, slot: int, message: object) -> None:
        worker = self._workers[slot]
        if isinstance(message, Waiting) and worker.job:
            worker.deadline = None
            staged = [self._policy.stage(observation) for observation in worker.frames.read(message.layout)]
            self._room.enter(self._policy.batch_key(worker.job), (worker, Turn(worker.job, staged, worker.memory)))
        elif isinstance(message, Outcome):
            self._finish(slot, message)
            self._refill(slot)
        elif isinstance(message, Fatal):
            raise QuickrollError(message.message)
        else:
            worker.expect_word()
            if isinstance(message, Alive):
                self._queue.advanced(slot, message.steps)

    def _refill(self, slot: int) -> None:
        if self._room.closed or not (job := self._queue.take(slot)):
            return
        if self._workers[slot].connection.closed:
            self._workers[slot] = self._spawn()
            self._selector.register(self._workers[slot].connection, selectors.EVENT_READ, slot)
        self._workers[slot].job = job
        self._workers[slot].send(Play(job, self._policy.needs))

    def _lose(self, slot: int, error: WorkerLostError) -> None:
        worker = self._workers[slot]
        self._selector.unregister(worker.connection)
        worker.close()
        if worker.job and not self._room.closed:
            self._finish(slot, Outcome(worker.job, error=str(error)))
        worker.job = None

    def _finish(self, slot: int, outcome: Outcome) -> None:
        worker = self._workers[slot]
        memory, worker.job, worker.memory = worker.memory, None, {}
        self._queue.finish(slot, outcome)
        self._policy.end_episode(memory, outcome)
