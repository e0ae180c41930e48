"""What a command tells its user. Code goes by a notice's severity and kind, and never by its words."""

import contextlib
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

type Kind = Literal[
    "progress",  # What is being run, and how.
    "score",  # Something that may move the score.
    "repeatability",  # Episodes may come out differently next time.
    "reuse",  # Episodes of several commands count together, although a part may have changed between them.
    "sample",  # Only some of the episodes are run.
    "speed",
    "fault",
    "override",  # The user has switched a check off.
    "protocol",  # The run departs from the protocol of the benchmark's paper.
    "success",  # The rule for success.
    "retry",  # Episodes were run again after a lost process or connection.
    "missing",  # Episodes ended in an error or never ran.
    "uncounted",  # The folder holds episodes that the score leaves out.
    "advice",  # What to check if the score is lower than expected.
    "videos",  # Some were left out.
]

WARNING_PREFIX = "Warning: "
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # And those that reverse text.


@dataclass(frozen=True)
class Notice:
    text: str
    kind: Kind = "progress"
    severity: Literal["info", "warning", "condition"] = "info"

    def __str__(self) -> str:
        return WARNING_PREFIX + self.text if self.severity == "warning" else self.text


type Notify = Callable[[Notice], None]


def condition(text: str, kind: Kind) -> Notice:
    """A full sentence that qualifies the score. It is stored with the run, and goes wherever the score does."""
    return Notice(text, kind, "condition")


def warning(text: str, kind: Kind = "score") -> Notice:
    """The text is printed after "Warning: ", so it starts in lower case. A plugin's may have that prefix already."""
    return Notice(text.removeprefix(WARNING_PREFIX), kind, "warning")


class Progress:
    """Logs notices and ignores the rest. Its methods may be called from any thread."""

    def notice(self, notice: Notice) -> None:
        level = logging.WARNING if notice.severity == "warning" else logging.INFO
        logging.getLogger("quickroll").log(level, str(notice))

    def update(self, finished: int, total: int, errors: int = 0, score: str = "") -> None:
        """Show how far a run has come. The counts include the episodes that were stored before."""

    def frames(self, drawn: int, total: int) -> None:
        """Show how far a replay has come."""

    def shown(self) -> contextlib.AbstractContextManager[None]:
        """Return a context for one evaluation, from before its start-up."""
        return contextlib.nullcontext()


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


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def encodable(text: str) -> str:
    """Python carries a byte that is not UTF-8 as a lone surrogate, which no file or database takes."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """With what a terminal would obey spelt out."""
    return CONTROLS.sub(lambda match: ascii(match[0]).strip("'"), encodable(text))
