"""The program that a worker process runs."""

import os
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import Connection

from quickroll.benchmarks.held import guests_cpu_seconds
from quickroll.core.errors import QuickrollError, describe
from quickroll.core.policy import Abort
from quickroll.core.records import Array, Observation, Outcome
from quickroll.core.spaces import Space
from quickroll.engine.frames import Frames
from quickroll.engine.messages import Alive, Fatal, Play, SetUp, Waiting
from quickroll.engine.scene import Scene
from quickroll.process.lifeline import die_with_parent

HEARTBEAT_SECONDS = 0.5
NICENESS = 5  # The one model is what every worker waits for, so its threads go first.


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
                self._parent.send(Fatal(str(error)))

    def _set_up(self, message: SetUp) -> None:
        try:
            if message.describe:
                self._parent.send(self._scene.sample(message.job))
            else:
                self._scene.set_up(message.job)
        except QuickrollError:
            raise
        except Exception as error:  # Unless a sample is awaited, the episode itself will report it.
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
        self._parent.send(replace(outcome, seconds=outcome.seconds | {"cpu": cpu}))

    def _ask(self, history: Sequence[Observation], restart: bool, action_space: Space) -> Array | Abort:
        self._parent.send(Waiting(self._frames.write(history), restart, action_space))
        answer: Array | Abort = self._parent.recv()
        self._last_heard = time.monotonic()
        return answer

    def _heartbeat(self, steps: int) -> None:
        if time.monotonic() - self._last_heard > HEARTBEAT_SECONDS:
            self._parent.send(Alive(steps))
            self._last_heard = time.monotonic()


if __name__ == "__main__":
    die_with_parent()
    os.nice(NICENESS)
    for descriptor in sys.argv[1:]:
        os.set_inheritable(int(descriptor), False)
    Worker(Connection(int(sys.argv[1])), Frames(int(sys.argv[2]))).serve()
