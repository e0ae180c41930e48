"""What a Jupyter notebook shows: a run's progress, and an episode's video."""

import base64
import contextlib
import html
import sys
import time
from collections.abc import Iterator
from typing import Any

from quickroll.interfaces.notices import Progress
from quickroll.reports.progress import ProgressLine

REFRESH_SECONDS = 0.25


def in_words(text: str) -> str:
    """The classes keep a notebook from reading a `$` as mathematics."""
    return f'<span class="tex2jax_ignore mathjax_ignore">{html.escape(text)}</span>'


def video_html(video: bytes, caption: str) -> str:
    address = f"data:video/mp4;base64,{base64.b64encode(video).decode()}"
    return f'<p>{in_words(caption)}</p><video controls loop muted playsinline src="{address}"></video>'


class NotebookProgress(ProgressLine):
    """Draws one bar in the cell, however many evaluations the cell runs."""

    def __init__(self, shell: Any) -> None:
        super().__init__()
        self._shell = shell
        self._cell: int | None = None
        self._handle: Any = None
        self._drawn_at, self._has_begun = 0.0, False

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        self._has_begun, self._drawn_at = False, 0.0
        self._draw("<progress></progress> ", "Starting")
        try:
            yield
        finally:
            if not self._has_begun:  # It was refused, or had nothing to run.
                self._draw("", "")

    def show(self, ended: int, total: int, counts: str, time_left: str) -> None:
        self._has_begun = True
        if ended >= total or time.monotonic() - self._drawn_at > REFRESH_SECONDS:
            self._drawn_at = time.monotonic()
            self._draw(f'<progress value="{ended}" max="{total}"></progress> ', counts + time_left)

    def _draw(self, bar: str, text: str) -> None:
        from IPython.display import display

        content = {"text/html": bar + in_words(text), "text/plain": text}
        if self._cell == self._shell.execution_count:
            self._handle.update(content, raw=True)
        else:
            self._cell, self._handle = self._shell.execution_count, display(content, raw=True, display_id=True)  # type: ignore[no-untyped-call]


def progress_here() -> Progress:
    """Return a bar in a notebook. Anywhere else, a script's output stays its own."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return NotebookProgress(shell) if hasattr(shell, "kernel") else Progress()
