"""Text and tables on standard output. Progress on standard error: a live bar on a terminal, and lines elsewhere."""

import re
import sys
import time
from typing import Self

import rich.table
from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bar
from rich.text import Text

from quickroll.interfaces.notices import Notice, printable
from quickroll.reports.layout import TIED, TextTable
from quickroll.reports.progress import ProgressLine

LINE_SECONDS = 5


def console(stderr: bool = False) -> Console:
    """Users' text is never markup, and a log's lines are not cut to a terminal's width."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


def say(text: str) -> None:
    print(printable(text))


def emit(document: str) -> None:
    """Print a document whose writer has already made its text safe for a terminal."""
    sys.stdout.write(document)


class _Label:
    """Where it must wrap, it does so between the words of a name."""

    def __init__(self, text: str) -> None:
        self._words = re.split(r"(?<=[ _/-])", " ".join(printable(text).split()))

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        widths = [Text(word).cell_len for word in self._words]
        return Measurement(max(widths), sum(widths))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = [""]
        for word in self._words:
            if lines[-1] and Text(lines[-1] + word.rstrip()).cell_len > options.max_width:
                lines.append("")
            lines[-1] += word
        yield Text("\n".join(map(str.rstrip, lines)), overflow="fold")


def show(table: TextTable, whole: bool = False) -> None:
    """Print a table and its notes. With `whole`, one that is too wide runs off the screen and loses no digit."""
    drawn, n_labels = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False), len(table.labels)
    for label in table.labels:
        drawn.add_column(printable(label), no_wrap=label == "Id")
    for number in table.numbers:
        drawn.add_column(printable(number), justify="right", no_wrap=True)
    for row in table.rows:
        cells = table.written(row, printable, {"best": "* {}", "tied": "{}" + TIED})
        drawn.add_row(*map(_Label, cells[:n_labels]), *map(Text, cells[n_labels:]), style="bold" if row.bold else None)
    screen = console()
    if whole:
        screen.width = max(screen.width, screen.measure(drawn, options=screen.options.update_width(9999)).minimum)
    screen.print(drawn)
    for note in table.notes:
        say(note)


class Display(ProgressLine):
    def __init__(self) -> None:
        super().__init__()
        self._console = console(stderr=True)
        self._bar: tuple[Bar, TaskID] | None = None
        self._last_line = 0.0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()

    def notice(self, notice: Notice) -> None:
        style = "yellow" if notice.severity == "warning" else None
        self._console.print(printable(str(notice)), style=style, soft_wrap=True)

    def show(self, ended: int, total: int, counts: str, time_left: str) -> None:
        now = time.monotonic()
        if sys.stderr.isatty():
            self._draw_bar(ended, total, counts + time_left)
        elif counts != self._last_line[1] and (now - self._last_line[0] >= LINE_SECONDS or ended >= total):
            self._last_line = now, counts
            self.notice(Notice(counts + time_left))
        if ended >= total:
            self._end_bar()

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
