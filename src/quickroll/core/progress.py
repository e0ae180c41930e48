"""How a command tells its caller what is happening."""

import logging
from collections.abc import Callable

from quickroll.core.notices import Notice


class Progress:
    """Logs notices and ignores the rest. Its methods may be called from any thread."""

    def notice(self, notice: Notice) -> None:
        level = logging.WARNING if notice.severity == "warning" else logging.INFO
        logging.getLogger("quickroll").log(level, str(notice))

    def update(self, finished: int, total: int, errors: int = 0, score: str = "") -> None:
        """Show how far a run has come. The counts include the episodes that were stored before."""

    def frames(self, drawn: int, total: int) -> None:
        """Show how far a replay has come."""


class Filtered(Progress):
    """Passes on only the notices that are `wanted`, and each only once, since many runs would say much the same."""

    def __init__(self, inner: Progress, wanted: Callable[[Notice], bool] = lambda notice: True) -> None:
        self._inner, self._wanted = inner, wanted
        self._told: set[Notice] = set()

    def notice(self, notice: Notice) -> None:
        if notice not in self._told and self._wanted(notice):
            self._told.add(notice)
            self._inner.notice(notice)

    def update(self, finished: int, total: int, errors: int = 0, score: str = "") -> None:
        self._inner.update(finished, total, errors, score)
