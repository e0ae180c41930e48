"""The parent's side of a replica: a policy that runs in a process of its own, and is replaced if that dies."""

import contextlib
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from quickroll.core.elsewhere import PolicyElsewhere
from quickroll.core.errors import ProcessLostError, QuickrollError
from quickroll.core.notices import Notice, Notify
from quickroll.core.policy import Abort, LoadContext, Policy, PolicySource, Turn
from quickroll.core.records import Array
from quickroll.engine.frames import Frames, new_memory
from quickroll.engine.messages import Fatal
from quickroll.process.children import Child, describe_exit, fork_child, kill_child, last_words, start_child
from quickroll.run.replicas.program import Answers, Call, Load, Loaded, Server


class ReplicaProcess:
    def __init__(self, start: Callable[[list[int], Any], Child]) -> None:
        self.frames, self._log = Frames(new_memory()), tempfile.TemporaryFile()  # noqa: SIM115
        self._closing = threading.RLock()  # A stop closes it while another thread may be waiting for its answer.
        ours, theirs = socket.socketpair()
        with theirs:
            self.child = start([theirs.fileno(), self.frames.descriptor], self._log)
        self._connection = Connection(ours.detach())

    @classmethod
    def fresh(cls, environment: Mapping[str, str | None], folder: Path) -> "ReplicaProcess":
        """Start a new interpreter, which will load the policy for itself."""
        module = "quickroll.run.replicas.program"
        return cls(lambda shared, log: start_child(module, list(map(str, shared)), environment, log, shared, folder))

    @classmethod
    def forked(cls, policy: Policy, notices: "Relay") -> "ReplicaProcess":
        """Fork a copy of this process, which shares the memory pages of the loaded weights with it."""

        def serve(connection: int, frames: int) -> None:
            parent = Connection(connection)
            notices.target = parent.send
            Server(parent, Frames(frames), policy).serve()

        return cls(lambda shared, log: fork_child(lambda: serve(*shared), log, shared))

    @property
    def is_alive(self) -> bool:
        """Whether an idle replica still runs. It sends nothing unasked, so anything to read is the end of its pipe."""
        return not (self._connection.closed or self._connection.poll())

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # `receive` finds out why.
            self._connection.send(message)

    def receive(self, notify: Notify) -> Any:
        try:
            while isinstance(message := self._connection.recv(), Notice):
                notify(message)
        except (EOFError, OSError):
            with self._closing:
                said = "" if self._log.closed else last_words(self._log)
                self.close()
            ending = describe_exit(self.child.returncode or 0)
            raise ProcessLostError(f"A replica of the policy {ending}.\n{said}".strip()) from None
        if isinstance(message, Fatal):
            raise QuickrollError(message.message)
        return message

    def begin_loading(self, source: PolicySource, context: LoadContext) -> None:
        self.send(Load(source, replace(context, sample=None, notify=None, memo={})))  # type: ignore[arg-type]

    def close(self) -> None:
        with self._closing:
            if not self._connection.closed:
                kill_child(self.child)
                self._connection.close()
                os.close(self.frames.descriptor)
                self._log.close()


class Relay:
    """A `Notify` whose target can change, so that a forked policy's notices go to its parent."""

    def __init__(self, target: Notify) -> None:
        self.target = target

    def __call__(self, notice: Notice) -> None:
        self.target(notice)


class Replica(PolicyElsewhere):
    """A policy in a `ReplicaProcess`. If that dies, `restart` returns a new one that has the policy loaded."""

    def __init__(
        self, process: ReplicaProcess, loaded: Loaded, restart: Callable[[], ReplicaProcess], notify: Notify
    ) -> None:
        super().__init__(notify)
        vars(self).update(loaded._asdict())
        self.process, self._restart = process, restart

    def ask(self, turns: Sequence[Turn], numbers: list[int], ended: list[int]) -> list[Array | Abort]:
        layout = self.process.frames.write([observation for turn in turns for observation in turn.observations])
        rows = [
            (number, turn.job, turn.restart, turn.action_space) for number, turn in zip(numbers, turns, strict=True)
        ]
        self.process.send(Call(layout, rows, ended))
        reply: Answers = self.process.receive(self._notify)
        self.seconds.update(reply.seconds)
        self.batch_size = reply.batch_size
        return reply.answers

    def revive(self) -> None:
        self.process = self._restart()
        if self._is_closed:  # The run was stopped meanwhile.
            self.process.close()
