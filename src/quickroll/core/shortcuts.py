"""The simulator of someone else's environment, on which shortcuts are taken only if they are known or declared."""

from abc import abstractmethod
from typing import Literal

from quickroll.core.records import Shortcuts
from quickroll.core.simulation import Simulator

type Frames = Literal["drawn", "stale", "blank"]


class Abridging(Simulator):
    """The worker sets the first three attributes, and a reset sets the others."""

    declared: Shortcuts | None = None  # The shortcuts to take. With None, those that are known to be safe.
    is_filmed = False  # The episode is a replay, so the environment may draw for the video.
    frames: Frames = "stale"  # What the environment gets for its pictures in the next reset or step, if it may skip.

    allowed: Shortcuts
    is_known: bool

    @abstractmethod
    def taken(self) -> Shortcuts:
        """The shortcuts that it has taken since the latest reset, and in it."""

    @abstractmethod
    def usage(self) -> dict[str, float]:
        """Since that reset: the seconds of "building" and of "rendering" inside steps, and "frames_drawn"."""
