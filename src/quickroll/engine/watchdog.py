"""Telling the user of a policy that has not returned. A call in this process cannot be broken off safely."""

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from quickroll.interfaces.notices import Notice, Notify
from quickroll.process.timing import format_duration, repeating

QUICKROLL = str(Path(__file__).parents[1])


class Watchdog:
    def __init__(self, timeout: float, notify: Notify) -> None:
        self._timeout, self._notify = timeout, notify
        self._since: dict[int, float] = {}  # By thread.

    def running(self) -> contextlib.AbstractContextManager[None]:
        return repeating(self._look, min(5, self._timeout / 4))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._since[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            self._since.pop(threading.get_ident(), None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Time in which a watched thread waits for a simulator is not the policy's."""
        since = self._since.pop(threading.get_ident(), None)
        try:
            yield
        finally:
            if since is not None:
                self._since[threading.get_ident()] = time.monotonic()

    def _look(self) -> None:
        for thread, since in self._since.copy().items():
            if time.monotonic() - since > self._timeout:
                self._since.pop(thread, None)
                place = _place_of(thread)
                text = (
                    f"The policy has not answered for {format_duration(self._timeout)}, so it may hang.{place} "
                    "Ctrl-C stops the run, and the same command resumes it. If it is only slow, raise --eval.timeout_s."
                )
                self._notify(Notice(text, "fault"))


def _place_of(thread: int) -> str:
    """Where the thread left quickroll's code for the policy's, if it is in this process."""
    stack = traceback.extract_stack(sys._current_frames().get(thread))
    inner = stack[max(place for place, frame in enumerate(stack) if frame.filename.startswith(QUICKROLL)) + 1 :]
    if not inner or (
        Path(inner[0].filename).is_relative_to(Path(traceback.__file__).parent)
        and "site-packages" not in inner[0].filename
    ):
        return ""
    return f" It is at {inner[0].filename}, line {inner[0].lineno}."
