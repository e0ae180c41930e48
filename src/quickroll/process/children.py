"""A child process: starting it, talking to it, noticing its death, and ending it.

Workers, replicas, guests, shards and probes are all a `Child`. None outlives its parent, even if that is killed.
"""

import contextlib
import faulthandler
import gc
import itertools
import os
import pkgutil
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from quickroll.interfaces.errors import ProcessLostError, QuickrollError, describe
from quickroll.process.lifeline import die_with_parent
from quickroll.process.timing import format_duration

USERS_PATH = "QUICKROLL_USERS_PYTHONPATH"  # A child's own names this Python's packages, which no other Python may get.
START_SECONDS = 600  # A container may have to be fetched first.
PROBE_SECONDS = 120
TAIL_BYTES = 2**16
CRASH_DUMP = re.compile(r"(?P<cause>Fatal Python error.*\n)(?:.*\n)*?(?P<stack>Current thread.*(?:\n  .*){0,6})")

type Program = Callable[[Connection], None]  # What a child runs, given its connection to the parent.


class Descriptors(NamedTuple):
    """What a new process must be given."""

    lifeline: int  # A pipe that is never written to. It closes when we are gone.
    log: int
    connection: int


class Process(Protocol):
    """It leads a process group of its own."""

    @property
    def pid(self) -> int: ...

    def wait(self) -> int: ...


class Channel(Protocol):
    def send(self, message: Any, /) -> None: ...

    def recv(self) -> Any: ...

    def close(self) -> None: ...


def _pickling(ours: socket.socket) -> Channel:
    return Connection(os.dup(ours.fileno()))


def _hang_up(ours: socket.socket) -> None:
    with contextlib.suppress(OSError):
        ours.shutdown(socket.SHUT_RDWR)


class _Watcher(threading.Thread):
    """The one way in which a death is noticed. A child's own children may hold its socket open, so this hangs up."""

    def __init__(self, process: Process, ours: socket.socket) -> None:
        super().__init__(daemon=True)
        self._process, self._ours = process, ours
        self.status: int | None = None

    def run(self) -> None:
        status = self._process.wait()
        kill_group(self._process.pid)
        self.status = status
        _hang_up(self._ours)


class Child:
    """It ends on `close()`, when this object is collected, and when this process exits or is killed.

    Messages call it `name`. Its output is appended to `log`, or else to a file with no name.
    """

    def __init__(
        self,
        name: str,
        launch: Callable[[Descriptors], Process],
        log: Path | None = None,
        channel: Callable[[socket.socket], Channel] = _pickling,
    ) -> None:
        self.name, self.is_closed = name, False
        self._sending, self._receiving = threading.Lock(), threading.RLock()
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
        self._log: IO[bytes] = log.open("a+b") if log else tempfile.TemporaryFile()  # noqa: SIM115
        self._log_start = self._log.seek(0, os.SEEK_END)  # What comes before it is another child's.
        self.socket, theirs = socket.socketpair()
        for end in (self.socket, theirs):
            end.setblocking(True)  # A user's code may have set a default timeout.
        self._channel = channel(self.socket)
        self._timeout: float | None = None
        their_lifeline, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb")
        with theirs, os.fdopen(their_lifeline, "rb"):
            process = launch(Descriptors(their_lifeline, self._log.fileno(), theirs.fileno()))
        self.pid, self._watcher = process.pid, _Watcher(process, self.socket)
        self._watcher.start()

    @classmethod
    def fresh(
        cls,
        name: str,
        program: Program,
        environment: Mapping[str, str | None] = {},
        folder: Path | None = None,
        shared: Sequence[int] = (),
        log: Path | None = None,
    ) -> "Child":
        """Run a module's function in a new interpreter, which inherits the `shared` descriptors.

        A variable that is None in `environment` is unset.
        """
        variables = {
            USERS_PATH: os.environ.get("PYTHONPATH", ""),
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
            **environment,
        }

        def launch(given: Descriptors) -> Process:
            python = [sys.executable, "-P", "-X", "faulthandler", "-c", f"from {__name__} import main; main()"]
            return subprocess.Popen(
                [*python, program.__module__, program.__name__, *map(str, (given.connection, *shared))],
                env={key: value for key, value in variables.items() if value is not None},
                stdin=given.lifeline,
                stdout=given.log,
                stderr=given.log,
                pass_fds=[given.connection, *shared],
                cwd=folder,
                process_group=0,
            )

        return cls(name, launch, log)

    @classmethod
    def forked(cls, name: str, program: Program, shared: Sequence[int]) -> "Child":
        """Run `program` in a copy of this process. It holds none of our files, sockets or locks but the `shared`."""
        return cls(name, lambda given: _Fork(program, given, shared))

    @property
    def status(self) -> int | None:
        """None until it has ended."""
        return self._watcher.status

    def limit_waits(self, timeout: float | None) -> None:
        """From now on it counts as hung if it is silent for this many seconds, even half-way through a message."""
        if timeout != self._timeout and not self.is_closed:
            self._timeout = timeout
            limit = struct.pack("ll", *divmod(round((timeout or 0) * 1e6), 10**6))
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                with contextlib.suppress(OSError):  # macOS refuses a socket that has been shut down.
                    self.socket.setsockopt(socket.SOL_SOCKET, option, limit)

    def send(self, message: object) -> None:
        """Safe from any thread. A death is reported by `receive`, and not here."""
        with self._sending, contextlib.suppress(OSError):
            self._channel.send(message)

    def has_word(self) -> bool:
        """Whether `receive` has a message or a death to report at once."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(0))

    def receive(self) -> Any:
        """Raises `ProcessLostError` if it has died or hung, and any `QuickrollError` that it sends."""
        with self._receiving:
            try:
                message = self._channel.recv()
            except BlockingIOError:
                raise self.hung() from None
            except (EOFError, OSError):
                self.wait(2)
                self.kill()
                raise self._lost(describe_exit(self.status or 0)) from None
        if isinstance(message, QuickrollError):
            raise message
        return message

    def hung(self) -> ProcessLostError:
        """End it for being silent, and say so."""
        self.kill()
        silence = format_duration(self._timeout or 0)
        return self._lost(f"hung for {silence}. If it is only slow, raise --eval.timeout_s")

    def _lost(self, ending: str) -> ProcessLostError:
        return ProcessLostError(f"{self.name} {ending}.\n{self.last_words()}".strip())

    def last_words(self, count: int = 8) -> str:
        """The last lines that it printed. A crash's dump says at its start where it happened, not at its end."""
        if self._log.closed:
            return ""
        dump = CRASH_DUMP.search(last_lines(self._log, TAIL_BYTES, self._log_start))
        return dump["cause"] + dump["stack"] if dump else last_lines(self._log, count, self._log_start)

    def wait(self, seconds: float) -> None:
        if threading.current_thread() is not self._watcher:  # A finaliser may run on any thread.
            self._watcher.join(seconds)

    def send_signal(self, number: int) -> None:
        if self.status is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        if self.status is None:
            kill_group(self.pid)
            self.wait(5)  # It may be stuck inside a driver.

    def close(self) -> None:
        """Safe from any thread, and more than once. A thread that waits in `receive` hears of a death."""
        self.is_closed = True
        self._lifeline.close()
        self.kill()
        _hang_up(self.socket)
        with self._sending, self._receiving:
            self._channel.close()
            self.socket.close()
            self._log.close()


def main() -> None:
    """The start of a fresh child."""
    die_with_parent()
    module, name, *descriptors = sys.argv[1:]
    del sys.argv[1:]  # A user's module may parse them when it is imported.
    for descriptor in descriptors:
        os.set_inheritable(int(descriptor), False)
    pkgutil.resolve_name(f"{module}:{name}")(Connection(int(descriptors[0])))


class _Fork:
    def __init__(self, program: Program, given: Descriptors, shared: Sequence[int]) -> None:
        def fork() -> int:
            with warnings.catch_warnings(action="ignore"):  # Of the other threads, whose locks the child never takes.
                if pid := os.fork():
                    return pid
            try:
                _become_a_child(given, shared)
                program(Connection(given.connection))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)

        # OpenMP's threads do not survive a fork, and a thread that has used them would wait for them for ever.
        with ThreadPoolExecutor(1) as untouched:
            self.pid = untouched.submit(fork).result()
        with contextlib.suppress(OSError):
            os.setpgid(self.pid, self.pid)

    def wait(self) -> int:
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except ChildProcessError:  # A user's code has waited for it.
            return 0


def _become_a_child(given: Descriptors, shared: Sequence[int]) -> None:
    gc.freeze()  # No finaliser of the parent's runs here, and its objects' pages stay shared.
    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for source, target in ((given.lifeline, 0), (given.log, 1), (given.log, 2)):
        os.dup2(source, target)
    for after, before in itertools.pairwise([2, *sorted([given.connection, *shared]), os.sysconf("SC_OPEN_MAX")]):
        os.closerange(after + 1, before)
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1)
    faulthandler.enable(sys.stderr)
    die_with_parent()


def probe[T](function: Callable[[], T], environment: Mapping[str, str | None]) -> T | str:
    """Call a function that may crash in a fresh child. Returns its result, or else one line that says what failed."""
    with contextlib.closing(Child.fresh("it", _answer_a_probe, environment)) as child:
        child.limit_waits(PROBE_SECONDS)
        child.send(function)
        try:
            result: T | str = child.receive()
        except ProcessLostError as error:
            has_said_why = child.status is not None and child.status > 0
            return str(error).splitlines()[-1] if has_said_why else str(error).partition(".\n")[0].partition(". ")[0]
        return result


def _answer_a_probe(parent: Connection) -> None:
    try:
        parent.send(parent.recv()())
    except Exception as error:
        parent.send(describe(error).strip().splitlines()[-1])


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}  # Real-time signals have none.
    return f"was ended by {names.get(-status, f'signal {-status}')}"


def last_lines(log: IO[bytes], count: int = 8, since: int = 0) -> str:
    """Of what was written from byte `since` on."""
    start = max(since, os.fstat(log.fileno()).st_size - TAIL_BYTES)
    tail = os.pread(log.fileno(), TAIL_BYTES, start).decode(errors="replace")
    return "\n".join(line[:300] for line in tail.strip().splitlines()[-count:])
