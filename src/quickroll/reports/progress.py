"""A run's progress as a line of words, for a terminal or a notebook to show."""

import time
from abc import ABC, abstractmethod

from quickroll.interfaces.notices import Progress, count
from quickroll.process.timing import format_duration


class ProgressLine(Progress, ABC):
    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None

    def update(self, finished: int, total: int, errors: int = 0, score: str = "") -> None:
        parts = [f"{finished}/{total} episodes"]
        if finished and score:
            parts.append(score)
        if errors:
            parts.append(count(errors, "error"))
        self._advance(finished + errors, total, ", ".join(parts))

    def frames(self, drawn: int, total: int) -> None:
        self._advance(drawn, total, f"{drawn}/{total} frames")

    @abstractmethod
    def show(self, ended: int, total: int, counts: str, time_left: str) -> None:
        """`time_left` is empty, or can follow `counts` as it is."""

    def _advance(self, ended: int, total: int, counts: str) -> None:
        now, time_left = time.monotonic(), ""
        since, before = self._first or (now, ended)
        self._first = (since, before) if ended < total else None
        if before < ended < total:
            time_left = f", {format_duration((now - since) / (ended - before) * (total - ended))} left"
        self.show(ended, total, counts, time_left)
