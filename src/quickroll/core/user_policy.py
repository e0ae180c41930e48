"""The public base class of a policy that is not LeRobot's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike


class Policy(ABC):
    """For what a plain function cannot say: batches, memory, the episode's seed, and which cameras it reads."""

    cameras: Sequence[str] | None = None  # Such as ["observation.images.image"]. No other is rendered. None is all.
    batch_size: int = 1  # The most observations that `act` gets at once.

    def start(self, seed: int) -> Any:
        """The memory of an episode that begins. With batches it must be one that `copy.deepcopy` takes."""
        return {}

    @abstractmethod
    def act(self, observations: Sequence[dict[str, Any]], memories: Sequence[Any]) -> Sequence[ArrayLike] | ArrayLike:
        """For each observation, in order, one action or a chunk of shape (steps, action size).

        Episodes run side by side, so keep what belongs to one in its memory, which is changed in place. The
        observations are yours to keep. If a batch raises, each row is tried alone with its memory as it was.
        """
