"""The public base class of a policy that is not LeRobot's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Policy(ABC):
    """A policy that needs more than a plain function can say: batches, memory, a history, or fewer cameras.

    ```python
    class Mine(quickroll.Policy):
        cameras = ["observation.images.image"]

        def start(self, seed):
            return {"noise": np.random.default_rng(seed)}

        def act(self, observations, memories):
            return [memory["noise"].uniform(-1, 1, (10, 7)) for memory in memories]
    ```

    A class that has the same methods and attributes works too, without inheriting from this one.

    Attributes:
        cameras: The only images that are rendered for it. The default, None, is every RGB camera. Depth, segmentation
            and camera matrices, such as `"observation.depth.image"`, are rendered only if they are named here.
        batch_size: The most observations that `act` gets in one call.
        history: If this is a number N, every array gets a leading axis of the last N steps, oldest first. At the
            start of an episode, the first observation stands in for the steps before it.
    """

    cameras: Sequence[str] | None = None
    batch_size: int = 1
    history: int | None = None

    def start(self, seed: int) -> Any:
        """Return the memory of an episode that begins. With batches, `copy.deepcopy` must be able to copy it.

        To learn the task, write `start(self, seed, task)`. The task has a `suite`, a `name`, an `id` and a `text`.
        """
        return {}

    @abstractmethod
    def act(self, observations: Sequence[dict[str, Any]], memories: Sequence[Any]) -> Sequence[ArrayLike] | ArrayLike:
        """Return one action, or a chunk of shape (steps, action size), for each observation in order.

        Episodes run side by side, so keep what belongs to one episode in its memory, and change that in place. The
        observations are yours to keep. If a batch raises, each row is tried alone with its memory as it was.
        """
