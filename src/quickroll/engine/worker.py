"""A worker process: what it and its parent say to each other, the parent's handle on it, and the program that it runs.

The parent sends the `Benchmark`, then `SetUp`, `Play` or another `Benchmark`. During `Play` the worker sends `Waiting`,
which is answered by an array of actions or by `Abort`, and `Alive`. It ends with `Played` or a `QuickrollError`.
"""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.benchmarks.proxy import guests_cpu_seconds
from quickroll.engine.frames import Frames, Layout, new_memory
from quickroll.engine.scene import Scene
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.records import Array, Job, Needs, Observation, Outcome
from quickroll.interfaces.runner import Abort
from quickroll.interfaces.simulation import Benchmark
from quickroll.interfaces.spaces import Space
from quickroll.process.children import Child

HEARTBEAT_SECONDS = 0.5
NICENESS = 5  # The one model is what every worker waits for, so its threads go first.


class SetUp(NamedTuple):
    job: Job
    describe: bool  # If so, answered by an `EnvSpec`, or by an `Outcome` with an error.


class Play(NamedTuple):
    job: Job
    needs: Needs


class Waiting(NamedTuple):
    layout: Layout
    restart: bool
    action_space: Space


class Alive(NamedTuple):
    steps: int


class Played(NamedTuple):
    outcome: Outcome
    is_spent: bool  # Its simulator raised, and may have left it without memory or a renderer for the next episode.


class WorkerHandle:
    def __init__(self, benchmark: Benchmark, environment: Mapping[str, str], timeout: float, folder: Path) -> None:
        self.frames = Frames(new_memory())
        self.job: Job | None = None
        self.memory: dict[str, Any] = {}  # The policy's, of the running episode.
        self.deadline: float | None = None  # None while the next word is ours.
        self._timeout = timeout
        self.child = Child.fresh("The worker", _work, environment, folder, [self.frames.descriptor])
        self.child.limit_waits(timeout)
        self.child.send(self.frames.descriptor)
        self.send(benchmark)

    def send(self, message: SetUp | Play | Benchmark | Array | Abort) -> None:
        self.expect_word()
        self.child.send(message)

    def expect_word(self) -> None:
        self.deadline = time.monotonic() + self._timeout

    def is_overdue(self) -> bool:
        deadline = self.deadline  # Another thread may set it.
        return deadline is not None and time.monotonic() > deadline and not self.child.has_word()

    def close(self) -> None:
        self.child.close()
        self.frames.close()


class Worker:
    def __init__(self, parent: Connection, frames: Frames) -> None:
        self._parent = parent
        self._frames = frames
        self._scene = Scene(parent.recv())
        self._last_heard = time.monotonic()

    def serve(self) -> None:
        while True:
            message = self._parent.recv()
            try:
                if isinstance(message, SetUp):
                    self._set_up(message)
                elif isinstance(message, Play):
                    self._play(message)
                else:
                    self._scene.close()
                    self._scene = Scene(message)
            except QuickrollError as error:
                self._parent.send(QuickrollError(str(error)))

    def _set_up(self, message: SetUp) -> None:
        try:
            if message.describe:
                self._parent.send(self._scene.sample(message.job))
            else:
                self._scene.set_up(message.job)
        except QuickrollError:
            raise
        except BaseException as error:  # Unless a sample is awaited, the episode itself will report it.
            self._scene.close()
            if message.describe:
                self._parent.send(Outcome(message.job, error=describe(error)))

    def _play(self, message: Play) -> None:
        cpu = time.process_time() + guests_cpu_seconds()
        playing = self._scene.begin(message.job, message.needs, self._heartbeat)
        try:
            question = next(playing)
            while True:
                question = playing.send(self._ask(*question))
        except StopIteration as end:
            outcome = end.value
        cpu = max(0, time.process_time() + guests_cpu_seconds() - cpu)  # A guest may have died.
        outcome = replace(outcome, seconds=outcome.seconds | {"cpu": cpu})
        self._parent.send(Played(outcome, is_spent=not self._scene.is_built))

    def _ask(self, history: Sequence[Observation], restart: bool, action_space: Space) -> Array | Abort:
        self._parent.send(Waiting(self._frames.write(history), restart, action_space))
        answer: Array | Abort = self._parent.recv()
        self._last_heard = time.monotonic()
        return answer

    def _heartbeat(self, steps: int) -> None:
        if time.monotonic() - self._last_heard > HEARTBEAT_SECONDS:
            self._parent.send(Alive(steps))
            self._last_heard = time.monotonic()


def _work(parent: Connection) -> None:
    os.nice(NICENESS)
    Worker(parent, Frames(parent.recv())).serve()
