"""Child processes that cannot outlive their parent, even if it is killed."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import IO


def start_child(
    module: str,
    arguments: Sequence[str],
    environment: Mapping[str, str | None],
    log: IO[bytes],
    pass_fds: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Run `module`, which calls `die_with_parent`, in a fresh interpreter and a process group of its own.

    A variable that is None in `environment` is unset.
    """
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
    return subprocess.Popen(
        [sys.executable, "-P", "-X", "faulthandler", "-m", module, *arguments],
        env={name: value for name, value in variables.items() if value is not None},
        stdin=subprocess.PIPE,  # Never written to: it closes when we are gone.
        stdout=log,
        stderr=log,
        pass_fds=pass_fds,
        process_group=0,
    )


def kill_child(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # Stuck inside a driver.
        child.wait(5)
    if child.stdin:
        child.stdin.close()


def die_with_parent() -> None:
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform == "linux":
        # The kernel itself sends the signal, so it works on a process that is stopped or stuck in C.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def describe_exit(status: int) -> str:
    return f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"


def last_lines(log: IO[bytes], count: int = 8) -> str:
    size = os.fstat(log.fileno()).st_size
    tail = os.pread(log.fileno(), 4000, max(0, size - 4000)).decode(errors="replace")
    return "\n".join(line[:300] for line in tail.strip().splitlines()[-count:])
