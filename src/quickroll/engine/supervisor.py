"""The thread that listens to the workers, so that none waits for a forward pass to get its next episode."""

import selectors
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from quickroll.engine.batching import WaitingRoom
from quickroll.engine.pacing import Lap, Pacer
from quickroll.engine.renderers import Renderers
from quickroll.engine.schedule import JobQueue
from quickroll.engine.worker import Alive, EpisodeUnderWay, Play, Played, Ready, SetUp, Waiting, WorkerHandle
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
        pacer: Pacer,
        renderers: Renderers,
        notify: Notify,
    ) -> None:
        self._workers = workers
        self._spawn = spawn
        self._replicas = replicas
        self._queue = queue
        self._rooms = rooms
        self._pacer = pacer
        self._renderers, self._notify = renderers, notify
        self._selector = selectors.DefaultSelector()

    @property
    def _stopping(self) -> bool:
        return self._rooms[0].closed

    def _place_for(self, slot: int) -> int | None:
        """That of the replica for the slot's next episode, or None if the slot is to stay idle."""
        working = [place for place, replica in enumerate(self._replicas) if not replica.is_retired]
        if not working or not self._renderers.of(slot):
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
        # If none works, the last one raises its own error.
        has_a_policy = not all(replica.is_retired for replica in self._replicas)
        if has_a_policy and all(self._place_for(slot) is None for slot in range(len(self._workers))):
            raise self._renderers.none_left()
        for slot, worker in enumerate(self._workers):
            if worker.is_overdue():
                self._lose(slot, worker.child.hung())
        slots = list(range(len(self._workers)))
        while slots:  # One each in turn, so that a few episodes are spread over the workers.
            slots = list(filter(self._refill, slots))
        self._pace()

    def _pace(self) -> None:
        episodes = [episode for worker in self._workers for episode in worker.episodes.values()]
        starting = sum(worker.is_starting for worker in self._workers)
        self._pacer.look(len(episodes) + starting, not starting and all(one.has_begun for one in episodes))
        if episodes and self._pacer.room_in(len(self._workers)) and self._queue.has_more_than(starting):
            self._workers.append(worker := self._start(len(self._workers)))
            worker.is_starting = True
            worker.note_word()
            worker.child.send(SetUp(episodes[0].job, describe=False))

    def _listen(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            try:
                self._handle(key.data, self._workers[key.data].child.receive())
            except ProcessLostError as error:
                self._lose(key.data, error)

    def _handle(self, slot: int, message: object) -> None:
        worker = self._workers[slot]
        worker.note_word()
        if isinstance(message, Ready):
            self._end_start(slot, message.is_built)
        elif episode := worker.stepping:
            if isinstance(message, Alive):
                self._queue.advanced(episode.job, message.steps)
            elif isinstance(message, Waiting):
                self._enter(slot, episode, message)
            elif isinstance(message, Played):
                self._end(slot, episode, message)

    def _enter(self, slot: int, episode: EpisodeUnderWay, message: Waiting) -> None:
        worker, replica = self._workers[slot], self._replicas[episode.place]
        self._end_lap(worker, episode, message)
        staged = [replica.stage(observation) for observation in worker.frames.read(message.layout)]
        turn = ActionRequest(episode.job, staged, episode.memory, message.restart, message.action_space)
        self._rooms[episode.place].enter(replica.batch_key(episode.job), (worker, turn))

    def _end(self, slot: int, episode: EpisodeUnderWay, message: Played) -> None:
        worker, outcome = self._workers[slot], message.outcome
        self._end_lap(worker, episode, message)
        if worker.is_spent and message.is_spent:  # The earlier episode's fault may have caused this one.
            outcome = replace(outcome, blameless=True)
        elif message.is_spent or outcome.error is None:  # Any other error is the policy's.
            outcome = self._renderers.reviewed(slot, outcome, self._notify)
        worker.is_spent |= message.is_spent
        self._finish(slot, episode, outcome)
        if worker.is_spent and not worker.episodes:
            self._retire(worker)
        self._refill(slot)

    def _end_lap(self, worker: WorkerHandle, episode: EpisodeUnderWay, message: Waiting | Played) -> None:
        stepping, now, is_last = worker.note_answer(), time.monotonic(), isinstance(message, Played)
        self._pacer.note_lap(Lap(now - episode.lap_began, stepping, message.cpu, episode.has_begun, is_last))
        episode.lap_began, episode.has_begun = now, True

    def _refill(self, slot: int) -> bool:
        """Give the worker one more episode, if it has room."""
        worker = self._workers[slot]
        # The next slots move up for those that are left out, or else all the room might go to these.
        room = self._pacer.room_in(slot - sum(other < slot for other in self._renderers.left_out))
        is_barred = worker.is_starting or (worker.is_spent and not worker.child.is_closed)
        if self._stopping or is_barred or len(worker.episodes) >= room:
            return False
        if (place := self._place_for(slot)) is None or not (job := self._queue.take(slot)):
            return False
        if worker.child.is_closed:
            worker = self._workers[slot] = self._start(slot)
        worker.episodes[job.key] = EpisodeUnderWay(job, place)
        worker.ask(Play(job, self._replicas[place].needs, room))
        return True

    def _start(self, slot: int) -> WorkerHandle:
        worker = self._spawn(slot)
        self._selector.register(worker.child.socket, selectors.EVENT_READ, slot)
        return worker

    def _end_start(self, slot: int, has_started: bool) -> None:
        if self._workers[slot].is_starting and not has_started:
            self._pacer.hold(slot, "a further worker did not start")
        self._workers[slot].is_starting = False

    def _retire(self, worker: WorkerHandle) -> None:
        """A new worker takes its slot as soon as that has a job."""
        self._selector.unregister(worker.child.socket)
        worker.close()

    def _lose(self, slot: int, error: ProcessLostError) -> None:
        """Only the episode that it was stepping is blamed, unless it held no other."""
        worker = self._workers[slot]
        self._retire(worker)
        self._end_start(slot, has_started=False)
        episodes, stepping = list(worker.episodes.values()), worker.stepping
        if len(episodes) > 1:  # If workers keep dying, each should soon take no other episode with it.
            self._pacer.hold(max(len(self._workers), self._pacer.wanted // 2), "a worker had died")
        for episode in [] if self._stopping else episodes:
            outcome = Outcome(episode.job, error=str(error), lost=True, blameless=True)
            if episode is stepping or len(episodes) == 1:
                outcome = self._renderers.reviewed(slot, replace(outcome, blameless=False), self._notify)
            self._finish(slot, episode, outcome)

    def _finish(self, slot: int, episode: EpisodeUnderWay, outcome: Outcome) -> None:
        del self._workers[slot].episodes[episode.job.key]
        self._queue.finish(slot, outcome)
        self._replicas[episode.place].end_episode(episode.memory, outcome)
