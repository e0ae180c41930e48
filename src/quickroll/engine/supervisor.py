"""The thread that listens to the workers, so that none waits for a forward pass to get its next episode."""

import selectors
import time
from collections.abc import Callable, Sequence

from quickroll.engine.batching import WaitingRoom
from quickroll.engine.renderers import Renderers
from quickroll.engine.schedule import JobQueue
from quickroll.engine.worker import Alive, Play, Played, Waiting, WorkerHandle
from quickroll.interfaces.errors import ProcessLostError
from quickroll.interfaces.notices import Notify
from quickroll.interfaces.records import Outcome
from quickroll.interfaces.runner import ActionRequest, PolicyRunner

ROUND_SECONDS = 0.02

type Room = WaitingRoom[tuple[WorkerHandle, ActionRequest]]


class Supervisor:
    def __init__(
        self,
        workers: list[WorkerHandle],
        spawn: Callable[[int], WorkerHandle],
        replicas: Sequence[PolicyRunner],
        queue: JobQueue,
        rooms: Sequence[Room],
        renderers: Renderers,
        notify: Notify,
    ) -> None:
        self._workers = workers
        self._spawn = spawn
        self._replicas = replicas
        self._queue = queue
        self._rooms = rooms
        self._renderers, self._notify = renderers, notify
        self._places: dict[int, int] = {}  # That of the replica which serves each slot's episode.
        self._selector = selectors.DefaultSelector()

    @property
    def _stopping(self) -> bool:
        return self._rooms[0].closed

    def _replica(self, slot: int) -> PolicyRunner:
        return self._replicas[self._places[slot]]

    def _place_for(self, slot: int) -> int | None:
        """That of the replica for the slot's next episode, or None if the slot is to stay idle."""
        working = [place for place, replica in enumerate(self._replicas) if not replica.is_retired]
        if not working or not self._renderers.can_draw(slot):
            return None
        if self._replicas[0].one_at_a_time:
            return slot if slot in working else None
        return own if (own := slot % len(self._replicas)) in working else working[slot % len(working)]

    def run(self) -> None:
        with self._selector:
            for slot, worker in enumerate(self._workers):
                if not worker.child.is_closed:
                    self._selector.register(worker.child.socket, selectors.EVENT_READ, slot)
            next_round = 0.0
            while not self._queue.done and not self._stopping:
                if time.monotonic() >= next_round:
                    self._do_round()
                    next_round = time.monotonic() + ROUND_SECONDS
                self._listen(ROUND_SECONDS)
            self._listen(0)  # Keep the episodes that ended just before a stop.

    def _do_round(self) -> None:
        has_a_policy = not all(
            replica.is_retired for replica in self._replicas
        )  # Or the last one raises its own error.
        if has_a_policy and all(self._place_for(slot) is None for slot in range(len(self._workers))):
            raise self._renderers.none_left()
        for slot, worker in enumerate(self._workers):
            if worker.job is None:
                self._refill(slot)
            elif worker.is_overdue():
                self._lose(slot, worker.child.hung())

    def _listen(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            try:
                self._handle(key.data, self._workers[key.data].child.receive())
            except ProcessLostError as error:
                self._lose(key.data, error)

    def _handle(self, slot: int, message: object) -> None:
        worker = self._workers[slot]
        if isinstance(message, Waiting) and worker.job:
            worker.deadline = None
            replica = self._replica(slot)
            staged = [replica.stage(observation) for observation in worker.frames.read(message.layout)]
            turn = ActionRequest(worker.job, staged, worker.memory, message.restart, message.action_space)
            self._rooms[self._places[slot]].enter(replica.batch_key(worker.job), (worker, turn))
        elif isinstance(message, Played):
            outcome = message.outcome
            is_simulators = message.is_spent or outcome.error is None
            self._finish(slot, self._renderers.reviewed(slot, outcome, self._notify) if is_simulators else outcome)
            if message.is_spent:
                self._retire(worker)
            self._refill(slot)
        else:
            worker.expect_word()
            if isinstance(message, Alive):
                self._queue.advanced(slot, message.steps)

    def _refill(self, slot: int) -> None:
        if self._stopping or (place := self._place_for(slot)) is None or not (job := self._queue.take(slot)):
            return
        self._places[slot] = place
        if self._workers[slot].child.is_closed:
            self._workers[slot] = self._spawn(slot)
            self._selector.register(self._workers[slot].child.socket, selectors.EVENT_READ, slot)
        self._workers[slot].job = job
        self._workers[slot].send(Play(job, self._replica(slot).needs))

    def _retire(self, worker: WorkerHandle) -> None:
        """A new worker takes its slot as soon as that has a job."""
        self._selector.unregister(worker.child.socket)
        worker.close()

    def _lose(self, slot: int, error: ProcessLostError) -> None:
        worker = self._workers[slot]
        self._retire(worker)
        if worker.job and not self._stopping:
            outcome = Outcome(worker.job, error=str(error), lost=True)
            self._finish(slot, self._renderers.reviewed(slot, outcome, self._notify))
        worker.job = None

    def _finish(self, slot: int, outcome: Outcome) -> None:
        worker = self._workers[slot]
        memory, worker.job, worker.memory = worker.memory, None, {}
        self._queue.finish(slot, outcome)
        self._replica(slot).end_episode(memory, outcome)
