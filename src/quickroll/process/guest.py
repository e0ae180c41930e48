"""Starts a guest, which is another Python, and calls functions in it."""

import contextlib
import json
import math
import os
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
import weakref
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any

from quickroll.core.errors import CallError, ProcessLostError, QuickrollError
from quickroll.core.timing import format_duration
from quickroll.process.children import USERS_PATH, describe_exit, kill_child, last_words
from quickroll.process.portable.wire import Wire

ROOT = Path(__file__).parents[1]
SENT = (
    "core/errors.py",
    "core/limits.py",
    "core/patching.py",
    "core/spaces.py",
    "core/user_policy.py",
    "process/lifeline.py",
    "process/gl_probe.py",
    "**/portable/**/*.py",
)
PUBLIC = "from quickroll.core.errors import QuickrollError\nfrom quickroll.core.user_policy import Policy\n"
# Some launchers accept only one line of code. This one receives the guest's modules over a socket and runs them.
FIRST_LINE = (
    "import json,socket,sys;"
    "sys.version_info<(3,8) and sys.exit('quickroll needs Python 3.8 or later there.');"
    "s=socket.socket(socket.AF_UNIX);s.connect(sys.argv.pop());"
    "m=json.loads(s.recv(int(s.recv(12,socket.MSG_WAITALL)),socket.MSG_WAITALL));"
    "n={};exec(m['quickroll.process.portable.bootstrap'],n);n['main'](s,m)"
)
START_SECONDS = 600  # A container may have to be fetched first.
BUFFER_BYTES = 2**22
MAX_SOCKET_PATH = 103  # Bytes, on macOS. Linux takes 107.


def guest_command(python: str, flag: str) -> list[str]:
    """Read an interpreter's path, an environment's folder, or a command such as `conda run -n calvin python`."""
    if not python.strip():
        raise QuickrollError(f"{flag} is empty. Give the path of a Python, or drop the flag.")
    path = Path(os.path.expanduser(python.strip()))  # noqa: PTH111 (Path's own method raises for an unknown user.)
    try:
        words = [str(path / "bin/python" if path.is_dir() else path)] if os.path.exists(path) else shlex.split(python)  # noqa: PTH110
    except ValueError as error:
        raise QuickrollError(f"Cannot read {flag}='{python[:200]}' as a command: {error}.") from None
    if not words or not (program := shutil.which(os.path.expanduser(words[0]))):  # noqa: PTH111
        raise QuickrollError(
            f"{flag} names '{(words or [''])[0][:200]}', which is not a program here. Give the path of a Python, or a "
            "command such as 'conda run -n NAME python'."
        )
    return [os.path.abspath(program), *words[1:]]  # noqa: PTH100


@cache
def _sources() -> bytes:
    sources: dict[str, str] = {}
    for path in (path.relative_to(ROOT.parent) for pattern in SENT for path in ROOT.glob(pattern)):
        sources |= {".".join(parent.parts): "" for parent in path.parents[:-1] if ".".join(parent.parts) not in sources}
        sources[".".join(path.with_suffix("").parts).removesuffix(".__init__")] = (ROOT.parent / path).read_text(
            "utf-8"
        )
    text = json.dumps(sources | {"quickroll": PUBLIC}).encode()
    return b"%12d%s" % (len(text), text)


class Guest:
    """Another Python. It ends on `close()`, when this object is collected, and when this process exits or is killed."""

    def __init__(self, command: Sequence[str], log: Path | None = None, timeout: float | None = None) -> None:
        """The guest's output is appended to `log`. A call that takes more than `timeout` seconds ends the guest."""
        self._name, self._timeout = shlex.join(command), timeout
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
        self._log: IO[bytes] = log.open("a+b") if log else tempfile.TemporaryFile()  # noqa: SIM115
        self._log_start = self._log.seek(0, os.SEEK_END)  # What comes before it is another guest's.
        environment = {**os.environ, "PYTHONPATH": os.environ.get(USERS_PATH, os.environ.get("PYTHONPATH", ""))}
        lifeline, ours = os.pipe()
        with (
            tempfile.TemporaryDirectory() as private,
            socket.socket(socket.AF_UNIX) as door,
            contextlib.ExitStack() as held,
        ):
            held.callback(os.close, lifeline)
            if len(os.fsencode(address := f"{private}/guest")) > MAX_SOCKET_PATH:
                os.close(ours)
                raise QuickrollError(f"The path {address} is too long for a socket. Set TMPDIR to a shorter one.")
            door.bind(address)
            door.listen()
            self._process = subprocess.Popen(
                [*command, "-c", FIRST_LINE, address],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                process_group=0,
            )
            self.pid = self._process.pid
            self.close = weakref.finalize(self, _end, self._process, ours, self._log)
            self._wire = Wire(self._accepted(door))
            with contextlib.suppress(OSError):  # The first reply finds out why.
                self._wire.socket.sendall(_sources())
                socket.send_fds(self._wire.socket, [b"."], [lifeline, self._log.fileno()])
        try:
            self._reply(START_SECONDS)
        except ProcessLostError as error:
            raise QuickrollError(f"{error}\nIt must be a Python of version 3.8 or later that has NumPy.") from None

    def _accepted(self, door: socket.socket) -> socket.socket:
        door.settimeout(0.05)
        for _ in range(START_SECONDS * 20):
            with contextlib.suppress(TimeoutError):
                connection, _ = door.accept()
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
                return connection
            if self._process.poll() is not None:
                break
        said = self._last_words()
        self.close()
        raise QuickrollError(
            f"`{self._name}` does not start a Python that can reach quickroll: it "
            f"{describe_exit(self._process.returncode)}.\n{said}\nThe command must take `-c CODE` as Python does, "
            f"run on this machine, and see {tempfile.gettempdir()}."
        )

    def _last_words(self) -> str:
        return last_words(self._log, self._log_start) if self.close.alive else ""

    def hold(self, factory: str, /, **arguments: Any) -> None:
        """Make the object whose methods `call` calls. `factory` is `module:name`. Loading may take any time."""
        self._request(["hold", factory, arguments], None)

    def run(self, function: str, /, **arguments: Any) -> Any:
        """Call `module:name` there."""
        return self._request(["run", function, arguments], None)

    def call(self, method: str, /, **arguments: Any) -> Any:
        """Raises `CallError` for an exception there, and `ProcessLostError` if it dies or hangs."""
        return self._request(["call", method, arguments], self._timeout)

    def _request(self, message: list[Any], timeout: float | None) -> Any:
        try:
            with contextlib.suppress(OSError):  # The reply finds out why.
                self._wire.send(message)
            return self._reply(timeout)
        except (QuickrollError, CallError, TypeError):
            raise
        except BaseException:  # After Ctrl-C the reply is still to come, and would be taken for the next request's.
            self.close()
            raise

    def _reply(self, timeout: float | None) -> Any:
        try:
            self._await_word(timeout)
            reply = self._wire.receive()
        except (EOFError, OSError) as error:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0 if isinstance(error, TimeoutError) else 2)
            status, said = self._process.returncode, self._last_words()
            self.close()
            if status is None and timeout:
                ending = f"hung for {format_duration(timeout)}. If it is only slow, raise --eval.timeout_s"
            else:
                ending = describe_exit(self._process.returncode or 0)
            raise ProcessLostError(f"`{self._name}` {ending}.\n{said}".strip()) from None
        if "refusal" in reply:
            raise QuickrollError(reply["refusal"])
        if "error" in reply:
            raise CallError(reply["error"])
        return reply["result"]

    def _await_word(self, timeout: float | None) -> None:
        """A dead guest's own child may be keeping the socket open, so the process is watched too."""
        self._wire.socket.settimeout(timeout)
        deadline, poller = time.monotonic() + (timeout or math.inf), select.poll()
        poller.register(self._wire.socket, select.POLLIN)
        while not poller.poll(200):
            if self._process.poll() is not None:
                raise EOFError
            if time.monotonic() > deadline:
                raise TimeoutError


def _end(process: subprocess.Popen[bytes], lifeline: int, log: IO[bytes]) -> None:
    os.close(lifeline)
    kill_child(process)
    log.close()


@cache
def ask_once(command: tuple[str, ...], function: str, arguments: str) -> Any:
    """Call `module:name` in a new guest, with `arguments` as JSON. It is cached, since a study asks for each cell."""
    guest = Guest(command)
    try:
        return guest.run(function, **json.loads(arguments))
    except CallError as error:
        raise QuickrollError(f"In `{shlex.join(command)}`: {error}") from None
    finally:
        guest.close()


def guest_versions(command: Sequence[str], packages: Sequence[str]) -> dict[str, str]:
    """Return the guest's version of Python, of NumPy, and of each of `packages` that it has."""
    arguments = json.dumps({"packages": ["numpy", *packages]})
    return dict(ask_once(tuple(command), "quickroll.process.portable.serving:versions", arguments))
