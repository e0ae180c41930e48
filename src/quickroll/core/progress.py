"""How a workflow tells its caller what is happening."""

import logging


class Progress:
    """Logs notices and ignores the rest. Its methods may be called from any thread."""

    def notice(self, text: str) -> None:
        logging.getLogger("quickroll").log(logging.WARNING if text.startswith("Warning") else logging.INFO, text)

    def update(self, finished: int, total: int, errors: int = 0, score: str = "") -> None:
        """Counts include the episodes that were stored before."""

    def frames(self, drawn: int, total: int) -> None:
        """Of a replay."""


class Silence(Progress):
    def notice(self, text: str) -> None:
        pass


class WithoutRepeats(Progress):
    """For many runs, which would each say much the same."""

    def __init__(self, inner: Progress) -> None:
        self._inner = inner
        self._told: set[str] = set()

    def notice(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._inner.notice(text)

    def update(self, finished: int, total: int, errors: int = 0, score: str = "") -> None:
        self._inner.update(finished, total, errors, score)
