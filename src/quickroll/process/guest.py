"""Starts a guest, which is another Python, and calls functions in it."""

import contextlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, cast

from quickroll.interfaces.errors import CallError, ProcessLostError, QuickrollError
from quickroll.process import lifeline
from quickroll.process.children import START_SECONDS, USERS_PATH, Child, Descriptors, Process, kill_group
from quickroll.process.portable import bootstrap, installs
from quickroll.process.portable.wire import Wire

PORTABLE = "**/portable/**/*.py"
SENT = (
    "interfaces/errors.py",
    "interfaces/observations.py",
    "interfaces/policy.py",
    "interfaces/spaces.py",
    "process/lifeline.py",
)
PUBLIC = "from quickroll.interfaces.errors import QuickrollError\nfrom quickroll.interfaces.policy import Policy\n"
# Some launchers accept only one line of code. This one receives the guest's modules over a socket and runs them.
# If quickroll has been killed meanwhile, it removes the folder of the socket.
FIRST_LINE = (
    "import json,os,socket,sys;"
    "sys.version_info<(3,8) and sys.exit('quickroll needs Python 3.8 or later there.');"
    "s=socket.socket(socket.AF_UNIX);a=sys.argv.pop();"
    "s.connect_ex(a) and (os.unlink(a),os.rmdir(os.path.dirname(a)),sys.exit(1));"
    "m=json.loads(s.recv(int(s.recv(12,socket.MSG_WAITALL)),socket.MSG_WAITALL));"
    "n={};exec(m['quickroll.process.portable.bootstrap'],n);n['main'](s,m)"
)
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
def _sources(top: str) -> dict[str, str]:
    """By name, the modules of a top package that are sent to a guest. The packages above them are left empty."""
    root, sources = Path(sys.modules[top].__path__[0]), dict[str, str]()
    patterns = (*SENT, PORTABLE) if top == "quickroll" else (PORTABLE,)
    for path in (path.relative_to(root.parent) for pattern in patterns for path in root.glob(pattern)):
        for package in path.parents[:-1]:
            sources.setdefault(".".join(package.parts), "")
        module = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
        sources[module] = (root.parent / path).read_text("utf-8")
    return sources


class Guest:
    """Another Python. What is passed to it and what it returns is plain data: JSON and arrays.

    A call raises `CallError` for an exception there, and `lost` if the guest dies or hangs.
    """

    def __init__(
        self,
        command: Sequence[str],
        log: Path | None = None,
        timeout: float | None = None,
        lost: type[Exception] = ProcessLostError,
    ) -> None:
        """A method that takes more than `timeout` seconds ends the guest. Loading may take any time."""
        self._timeout, self._lost, self._has_connected = timeout, lost, False
        self._packages = {"quickroll"}  # Those whose portable code it has.
        self.child = Child(f"`{shlex.join(command)}`", partial(self._launch, command), log, Wire)
        try:
            self._exchange(None, START_SECONDS)
        except ProcessLostError as error:
            if self._has_connected:
                raise QuickrollError(f"{error}\nIt must be a Python of version 3.8 or later that has NumPy.") from None
            raise QuickrollError(
                f"{error}\nIt does not start a Python that can reach quickroll. The command must take `-c CODE` as "
                f"Python does, run on this machine, and see {tempfile.gettempdir()}."
            ) from None

    def _launch(self, command: Sequence[str], given: Descriptors) -> Process:
        """A launcher such as `conda run` passes on no descriptor, so the guest comes to a door to fetch them."""
        environment = {**os.environ, "PYTHONPATH": os.environ.get(USERS_PATH, os.environ.get("PYTHONPATH", ""))}
        sources = json.dumps(_sources("quickroll") | {"quickroll": PUBLIC}).encode()
        with tempfile.TemporaryDirectory() as private, socket.socket(socket.AF_UNIX) as door:
            if len(os.fsencode(address := f"{private}/guest")) > MAX_SOCKET_PATH:
                raise QuickrollError(f"The path {address} is too long for a socket. Set TMPDIR to a shorter one.")
            door.bind(address)
            door.listen()
            process = subprocess.Popen(
                [*command, "-c", FIRST_LINE, address],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=given.log,
                stderr=given.log,
                process_group=0,
            )
            visitor = None
            try:
                visitor = _await_visitor(door, process)
            finally:
                if not visitor:
                    kill_group(process.pid)
        if visitor:
            self._has_connected = True
            with visitor, contextlib.suppress(OSError):  # The first reply finds out why.
                visitor.sendall(b"%12d%s" % (len(sources), sources))
                socket.send_fds(visitor, [b"."], given)
                visitor.recv(1)  # macOS drops descriptors that are closed while they are under way.
        return process

    def run[**P, T](self, function: Callable[P, T], /, *given: P.args, **named: P.kwargs) -> T:
        """Call a portable function there."""
        return cast(T, self.request("run", self._sent(function), given, named))

    def hold[**P, T](self, kind: Callable[P, T], /, *given: P.args, **named: P.kwargs) -> T:
        """Make an object of a portable class there, in place of any earlier one. Only its methods can be used."""
        self.request("hold", self._sent(kind), given, named)
        return cast(T, _Proxy(self))

    def _sent(self, function: Callable[..., Any]) -> str:
        """Return its name there. A plugin's `portable` folders are sent when they are first needed."""
        top, *inner = function.__module__.split(".")
        if "portable" in inner and top not in self._packages:
            self.run(bootstrap.make_importable, _sources(top))
            self._packages.add(top)
        return _name_of(function)

    def request(
        self, verb: Literal["run", "hold", "call"], name: str, given: Sequence[Any] = (), named: Mapping[str, Any] = {}
    ) -> Any:
        """The message behind a typed call. Only code that this Python cannot import is a reason to use it directly."""
        try:
            reply = self._exchange([verb, name, given, named], self._timeout if verb == "call" else None)
        except ProcessLostError as error:
            raise self._lost(str(error)) from None
        if "refusal" in reply:
            raise QuickrollError(reply["refusal"])
        if "error" in reply:
            raise CallError(reply["error"])
        return reply["result"]

    def _exchange(self, message: list[Any] | None, timeout: float | None) -> Any:
        try:
            self.child.limit_waits(timeout)
            if message:
                self.child.send(message)
            while (reply := self.child.receive()) is None:
                lifeline.heartbeat()
            return reply
        except TypeError:  # It was no plain data, and nothing was sent.
            raise
        except BaseException:  # After Ctrl-C the reply is still to come, and would be taken for the next request's.
            self.close()
            raise

    def close(self) -> None:
        self.child.close()


class _Proxy:
    """Stands for the object that a guest holds."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *given, **named: self._guest.request("call", method, given, named)

    def close(self) -> None:
        with contextlib.suppress(CallError, ProcessLostError):
            self._guest.request("call", "close")


def _await_visitor(door: socket.socket, process: subprocess.Popen[bytes]) -> socket.socket | None:
    door.settimeout(0.05)
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(TimeoutError):
            return door.accept()[0]
    return None


def _name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{function.__name__}"


_answers: dict[str, Any] = {}


def ask_once[**P, T](command: Sequence[str], function: Callable[P, T], /, *given: P.args, **named: P.kwargs) -> T:
    """Call a portable function in a new guest. The answer is kept, since a study asks for each cell."""
    question = json.dumps([command, _name_of(function), given, named])
    if question not in _answers:
        with contextlib.closing(Guest(command)) as guest:
            try:
                _answers[question] = guest.run(function, *given, **named)
            except CallError as error:
                raise QuickrollError(f"In `{shlex.join(command)}`: {error}") from None
    return cast(T, _answers[question])


def guest_versions(command: Sequence[str], packages: Sequence[str]) -> dict[str, str]:
    """Return the guest's version of Python, of NumPy, and of each of `packages` that it has."""
    return dict(ask_once(command, installs.versions, ["numpy", *packages]))
