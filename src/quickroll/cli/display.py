"""Progress on standard error: a live bar on a terminal, and plain lines elsewhere."""

import contextlib
import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bar

from quickroll.core.progress import Progress
from quickroll.core.timing import format_duration

LINE_SECONDS = 5


def console(stderr: bool = False) -> Console:
    """Users' text is never markup, and a log's lines are not cut to a terminal's width."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


class Display(Progress):
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._bar: tuple[Bar, TaskID] | None = None
        self._first: tuple[float, int] | None = None
        self._last_line = 0.0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()

    def notice(self, text: str) -> None:
        with contextlib.suppress(OSError):  # A full disk under the log must not end the run.
            self._console.print(text, style="yellow" if text.startswith("Warning") else None, soft_wrap=True)

    def update(self, finished: int, total: int, successes: int, errors: int) -> None:
        now, ended = time.monotonic(), finished + errors
        self._first = since, before = self._first or (now, ended)
        parts = [f"{finished}/{total} episodes"]
        if finished:
            parts.append(f"{100 * successes / finished:.1f}% success")
        if errors:
            parts.append(f"{errors} errors")
        counts = ", ".join(parts)
        if before < ended < total:
            parts.append(f"{format_duration((now - since) / (ended - before) * (total - ended))} left")
        if sys.stderr.isatty():
            self._draw_bar(ended, total, ", ".join(parts))
        elif counts != self._last_line[1] and (now - self._last_line[0] >= LINE_SECONDS or ended >= total):
            self._last_line = now, counts
            self.notice(", ".join(parts))
        if ended >= total:
            self._end_bar()
            self._first = None

    def _draw_bar(self, ended: int, total: int, text: str) -> None:
        if self._bar is None:
            bar = Bar(BarColumn(), TextColumn("{task.description}"), console=self._console, refresh_per_second=4)
            self._bar = bar, bar.add_task(text)
            bar.start()
        self._bar[0].update(self._bar[1], completed=ended, total=total, description=text)

    def _end_bar(self) -> None:
        if self._bar:
            self._bar[0].stop()
            self._bar = None
