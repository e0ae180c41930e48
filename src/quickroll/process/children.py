"""Child processes that cannot outlive their parent, even if it is killed."""

import contextlib
import faulthandler
import gc
import itertools
import os
import re
import signal
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import psutil

from quickroll.process.lifeline import die_with_parent

USERS_PATH = "QUICKROLL_USERS_PYTHONPATH"  # A child's own names this Python's packages, which no other Python may get.
TAIL_BYTES = 2**16
CRASH_DUMP = re.compile(r"(?P<cause>Fatal Python error.*\n)(?:.*\n)*?(?P<stack>Current thread.*(?:\n  .*){0,6})")


def start_child(
    module: str,
    arguments: Sequence[str],
    environment: Mapping[str, str | None],
    log: IO[bytes],
    pass_fds: Sequence[int] = (),
    folder: Path | None = None,
) -> subprocess.Popen[bytes]:
    """Run `module`, which calls `die_with_parent`, in a fresh interpreter and a process group of its own.

    A variable that is None in `environment` is unset.
    """
    variables = {
        USERS_PATH: os.environ.get("PYTHONPATH", ""),
        **os.environ,
        "PYTHONPATH": os.pathsep.join(sys.path),
        **environment,
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-X", "faulthandler", "-m", module, *arguments],
        env={name: value for name, value in variables.items() if value is not None},
        stdin=subprocess.PIPE,  # Never written to: it closes when we are gone.
        stdout=log,
        stderr=log,
        pass_fds=pass_fds,
        cwd=folder,
        process_group=0,
    )


class Forked:
    """The part of `subprocess.Popen` that `kill_child` needs."""

    def __init__(self, pid: int, stdin: IO[bytes]) -> None:
        self.pid, self.stdin = pid, stdin
        self.returncode: int | None = None

    def wait(self, timeout: float) -> None:
        with contextlib.suppress(psutil.Error):
            self.returncode = int(psutil.Process(self.pid).wait(timeout) or 0)


type Child = subprocess.Popen[bytes] | Forked


def fork_child(work: Callable[[], None], log: IO[bytes], keep_fds: Sequence[int]) -> Forked:
    """As `start_child`, but the child is a copy of this process. It holds none of our files, sockets or locks."""
    lifeline, ours = os.pipe()

    def fork() -> int:
        with warnings.catch_warnings(action="ignore"):  # Of the other threads, whose locks the child never takes.
            if pid := os.fork():
                return pid
        try:
            _become_a_child(lifeline, log.fileno(), keep_fds)
            work()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    # OpenMP's threads do not survive a fork, and a thread that has used them would wait for them for ever.
    with ThreadPoolExecutor(1) as untouched:
        pid = untouched.submit(fork).result()
    os.close(lifeline)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)
    return Forked(pid, os.fdopen(ours, "wb"))


def _become_a_child(lifeline: int, log: int, keep_fds: Sequence[int]) -> None:
    gc.freeze()  # No finaliser of the parent's runs here, and its objects' pages stay shared.
    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for source, target in ((lifeline, 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    for after, before in itertools.pairwise([2, *sorted(keep_fds), os.sysconf("SC_OPEN_MAX")]):
        os.closerange(after + 1, before)
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1)
    faulthandler.enable(sys.stderr)
    die_with_parent()


def kill_child(child: Child) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # Stuck inside a driver.
        child.wait(5)
    if child.stdin:
        child.stdin.close()


def describe_exit(status: int) -> str:
    return f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"


def last_lines(log: IO[bytes], count: int = 8, since: int = 0) -> str:
    """Of what was written from byte `since` on."""
    start = max(since, os.fstat(log.fileno()).st_size - TAIL_BYTES)
    tail = os.pread(log.fileno(), TAIL_BYTES, start).decode(errors="replace")
    return "\n".join(line[:300] for line in tail.strip().splitlines()[-count:])


def last_words(log: IO[bytes], since: int = 0) -> str:
    """The last lines of a process that has died. A crash's dump says at its start where it happened, not at its end."""
    dump = CRASH_DUMP.search(last_lines(log, TAIL_BYTES, since))
    return dump["cause"] + dump["stack"] if dump else last_lines(log, since=since)


def tree_cpu_seconds(pid: int) -> float:
    """Of a process and those that it started. It is zero if the process has ended."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        return float(sum(sum(member.cpu_times()[:2]) for member in (root, *root.children(recursive=True))))
    return 0.0
