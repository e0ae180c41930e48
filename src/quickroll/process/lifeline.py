"""Ending a child process when its parent does, however that ends. Guests run this too, so it is valid Python 3.8."""

import fcntl
import os
import signal
import sys
import threading
from typing import Callable

# Long work calls this between its steps, so that it is not taken for a hang. A child whose parent listens replaces it.
heartbeat: Callable[[], None] = lambda: None  # noqa: E731


def die_with_parent() -> None:
    """Standard input is a pipe that the parent holds open, and never writes to."""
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
