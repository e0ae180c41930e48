"""What a run tells its user. Code goes by a notice's severity and kind, and never by its words."""

from collections.abc import Callable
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
]

WARNING_PREFIX = "Warning: "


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
