"""The parent's side of one worker process."""

import contextlib
import os
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from quickroll.core.records import Job
from quickroll.core.simulation import Benchmark
from quickroll.engine.frames import Frames, new_memory
from quickroll.process.children import describe_exit, kill_child, last_words, start_child


class WorkerLostError(Exception):
    pass


class WorkerHandle:
    def __init__(self, benchmark: Benchmark, environment: Mapping[str, str], timeout: float, folder: Path) -> None:
        self.frames = Frames(new_memory())
        self.job: Job | None = None
        self.memory: dict[str, Any] = {}  # The policy's, of the running episode.
        self.deadline: float | None = None  # None while the next word is ours.
        self._timeout = timeout
        self._sending = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):  # A worker may freeze half-way through a message.
            ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(timeout), 0))
        with theirs:
            shared = [theirs.fileno(), self.frames.descriptor]
            self.process = start_child(
                "quickroll.engine.worker", list(map(str, shared)), environment, self._log, shared, folder
            )
        self.connection = Connection(ours.detach())
        self.send(benchmark)

    def send(self, message: object) -> None:
        """Safe from any thread. A dead worker is noticed by `receive`, not here."""
        self.expect_word()
        with self._sending, contextlib.suppress(OSError):
            self.connection.send(message)

    def expect_word(self) -> None:
        self.deadline = time.monotonic() + self._timeout

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            try:
                raise self._ended(self.process.wait(2)) from None
            except subprocess.TimeoutExpired:
                raise self._hung() from None

    def await_word(self) -> Any:
        self.expect_word()
        while not self.connection.poll(0.2):
            if error := self.overdue():
                raise error
        return self.receive()

    def overdue(self) -> WorkerLostError | None:
        """Why the word that is due will not come. A dead worker's own child may be keeping its socket open."""
        if (deadline := self.deadline) is None:
            return None
        status, is_late = self.process.poll(), time.monotonic() > deadline
        if (status is None and not is_late) or self.connection.poll():
            return None
        return self._hung() if status is None else self._ended(status)

    def _ended(self, status: int) -> WorkerLostError:
        return WorkerLostError(f"The worker {describe_exit(status)}.\n{last_words(self._log)}".strip())

    def _hung(self) -> WorkerLostError:
        return WorkerLostError(f"The worker hung for {self._timeout:g} s. If it is only slow, raise --eval.timeout_s.")

    def close(self) -> None:
        if self.connection.closed:
            return
        kill_child(self.process)
        with self._sending:
            self.connection.close()
        os.close(self.frames.descriptor)
        self._log.close()
