"""A worker process: what it and its parent say to each other, the parent's handle on it, and the program that it runs.

The parent sends the `Benchmark`, then `SetUp`, `Play` or another `Benchmark`. The worker answers each `Play`, and each
`Actions` for an episode that waits, with `Waiting` or `Played`, in the order of asking. It steps one episode at a time,
and may hold several. It sends `Alive` during long work, and a `QuickrollError` ends the run.
"""

import pickle
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.benchmarks.proxy import guests_cpu_seconds
from quickroll.engine.episode import Playing
from quickroll.engine.frames import Frames, Layout, new_memory
from quickroll.engine.scene import Scene
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.records import Array, Job, Key, Needs, Outcome
from quickroll.interfaces.runner import Abort
from quickroll.interfaces.simulation import Benchmark
from quickroll.interfaces.spaces import Space
from quickroll.process.children import Child
from quickroll.process.portable.frame_guard import guard_mujocos_frames

HEARTBEAT_SECONDS = 0.5


class SetUp(NamedTuple):
    job: Job
    describe: bool  # If so, it is answered by an `EnvSpec`, or by an `Outcome` with an error. If not, by `Ready`.


class Ready(NamedTuple):
    is_built: bool


class Play(NamedTuple):
    job: Job
    needs: Needs
    room: int  # The most simulators that the worker may keep.


class Actions(NamedTuple):
    key: Key
    answer: Array | Abort


class Waiting(NamedTuple):
    layout: Layout
    restart: bool
    action_space: Space
    cpu: float  # The seconds that this answer took.


class Alive(NamedTuple):
    steps: int


class Played(NamedTuple):
    outcome: Outcome
    is_spent: bool  # Its simulator raised, and may have left it without memory or a renderer for the next episode.
    cpu: float


@dataclass
class EpisodeUnderWay:
    job: Job
    place: int  # That of the replica which serves it.
    memory: dict[str, Any] = field(default_factory=dict)  # The policy's.
    has_begun: bool = False
    lap_began: float = field(default_factory=time.monotonic)


class WorkerHandle:
    def __init__(self, benchmark: Benchmark, environment: Mapping[str, str], timeout: float, folder: Path) -> None:
        self.frames = Frames(new_memory())
        self.episodes: dict[Key, EpisodeUnderWay] = {}
        self.is_starting = False  # It was added to a run, and gets no episode until it is ready.
        self.is_spent = False  # It gets no more episodes.
        self._asked: deque[Key] = deque()  # The episodes that it owes an answer, in order.
        self._asking = threading.Lock()
        self._busy_since = self._last_heard = 0.0
        self._timeout = timeout
        self.child = Child.fresh("The worker", _work, environment, folder, [self.frames.descriptor])
        self.child.limit_waits(timeout)
        self.child.send(self.frames.descriptor)
        self.child.send(benchmark)

    def ask(self, message: Play | Actions) -> None:
        """Safe from any thread."""
        with self._asking:
            if not self._asked:
                self._busy_since = self._last_heard = time.monotonic()
            self._asked.append(message.job.key if isinstance(message, Play) else message.key)
            self.child.send(message)

    @property
    def stepping(self) -> EpisodeUnderWay | None:
        """The episode that it is at, which its next word is about."""
        return self.episodes.get(self._asked[0]) if self._asked else None

    def note_word(self) -> None:
        self._last_heard = time.monotonic()

    def note_answer(self) -> float:
        """Returns the seconds that it took."""
        self.note_word()
        began, self._busy_since = self._busy_since, self._last_heard
        self._asked.popleft()
        return self._last_heard - began

    def is_overdue(self) -> bool:
        is_late = (bool(self._asked) or self.is_starting) and time.monotonic() > self._last_heard + self._timeout
        return is_late and not self.child.is_closed and not self.child.has_word()

    def close(self) -> None:
        self.child.close()
        self.frames.close()


class _Episode(NamedTuple):
    scene: Scene
    playing: Playing
    seconds: Counter[str]


class Worker:
    def __init__(self, parent: Connection, frames: Frames) -> None:
        self._parent = parent
        self._frames = frames
        self._benchmark: Benchmark = parent.recv()
        self._idle: list[Scene] = []
        self._episodes: dict[Key, _Episode] = {}
        self._inbox: queue.SimpleQueue[bytes] | None = None
        self._last_heard = time.monotonic()

    def serve(self) -> None:
        while True:
            idle_since = time.monotonic()
            message = pickle.loads(self._inbox.get() if self._inbox else self._parent.recv_bytes())
            self._last_heard = time.monotonic()
            try:
                if isinstance(message, Actions):
                    self._episodes[message.key].seconds.update({"idle": self._last_heard - idle_since})
                    self._advance(*message)
                elif isinstance(message, Play):
                    self._begin(message)
                elif isinstance(message, SetUp):
                    self._set_up(message)
                else:
                    self._keep_at_most(0)
                    self._benchmark = message
            except QuickrollError as error:
                self._parent.send(QuickrollError(str(error)))

    def _scene_for(self, job: Job) -> Scene:
        """An idle one, and if possible one that needs no building."""
        self._idle.sort(key=lambda scene: scene.readiness(job))
        return self._idle.pop() if self._idle else Scene(self._benchmark)

    def _keep_at_most(self, scenes: int) -> None:
        while self._idle and len(self._idle) + len(self._episodes) > scenes:
            self._idle.pop(0).close()

    def _set_up(self, message: SetUp) -> None:
        self._idle.append(scene := self._scene_for(message.job))
        try:
            if message.describe:
                self._parent.send(scene.sample(message.job))
            else:
                scene.set_up(message.job)
                self._parent.send(Ready(True))
        except QuickrollError:
            raise
        except BaseException as error:  # Unless a sample is awaited, the episode itself will report it.
            scene.close()
            self._parent.send(Outcome(message.job, error=describe(error)) if message.describe else Ready(False))

    def _begin(self, message: Play) -> None:
        if message.room > 1 and not self._inbox:
            self._read_ahead()
        scene, job = self._scene_for(message.job), message.job
        self._episodes[job.key] = _Episode(scene, scene.begin(job, message.needs, self._heartbeat), Counter())
        self._keep_at_most(message.room)
        self._advance(job.key, None)

    def _read_ahead(self) -> None:
        """With several episodes both sides may send at once, and would wait for each other if the socket filled."""
        self._inbox = inbox = queue.SimpleQueue[bytes]()

        def read() -> None:
            while True:
                inbox.put(self._parent.recv_bytes())

        threading.Thread(target=read, daemon=True).start()

    def _advance(self, key: Key, answer: Array | Abort | None) -> None:
        scene, playing, seconds = self._episodes[key]
        start, cpu = time.monotonic(), time.process_time() + guests_cpu_seconds()
        try:
            history, restart, action_space = next(playing) if answer is None else playing.send(answer)
            outcome, layout = None, self._frames.write(history, key)
        except StopIteration as end:
            outcome = end.value
        cpu = max(0, time.process_time() + guests_cpu_seconds() - cpu)  # A guest may have died.
        seconds.update({"cpu": cpu, "episode": time.monotonic() - start})
        if outcome is None:
            self._parent.send(Waiting(layout, restart, action_space, cpu))
            return
        del self._episodes[key]
        self._frames.release(key)
        self._idle.append(scene)
        # The episode's own clocks also ran while the worker stepped the others.
        own = {"cpu": seconds["cpu"], "idle": seconds["idle"], "episode": seconds["episode"] + seconds["idle"]}
        self._parent.send(Played(replace(outcome, seconds=outcome.seconds | own), not scene.is_built, cpu))

    def _heartbeat(self, steps: int) -> None:
        if time.monotonic() - self._last_heard > HEARTBEAT_SECONDS:
            self._parent.send(Alive(steps))
            self._last_heard = time.monotonic()


def _work(parent: Connection) -> None:
    guard_mujocos_frames()
    Worker(parent, Frames(parent.recv())).serve()
