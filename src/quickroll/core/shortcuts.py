"""The simulator of someone else's environment, on which shortcuts are taken only if they are known or declared."""

from abc import abstractmethod
from typing import Literal

from quickroll.core.records import FRAMES, Shortcuts
from quickroll.core.simulation import Simulator
from quickroll.core.spaces import Space, flat_space

type Frames = Literal["drawn", "stale", "blank"]


class Abridging(Simulator):
    """A simulator of someone else's environment. Its shortcuts may change an episode, so the worker checks them."""

    offered: Shortcuts
    allowed: Shortcuts = frozenset()
    frames: Frames = "drawn"  # What the environment gets for its pictures in the next reset or step.

    def allow(self, shortcuts: Shortcuts) -> None:
        """Comes before a reset."""
        self.allowed = shortcuts & self.offered
        self.expect("stale")

    def expect(self, frames: Frames) -> None:
        self.frames = frames if FRAMES in self.allowed else "drawn"

    @abstractmethod
    def taken(self) -> Shortcuts:
        """The shortcuts that it has taken since the latest reset, and in it."""


def action_space_of(simulator: Simulator) -> Space:
    return flat_space(len(simulator.action_bounds[0]))
