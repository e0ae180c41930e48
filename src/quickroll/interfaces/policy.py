"""The public base class of a policy that is not LeRobot's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Policy(ABC):
    """The base class for a policy that needs batches, memory, earlier observations, or a choice of cameras.

    ```python
    class Wanderer(quickroll.Policy):
        cameras = ["observation.images.image"]
        batch_size = 8

        def start(self, seed):
            return {"noise": np.random.default_rng([seed, 1])}

        def act(self, observations, memories):
            return [memory["noise"].uniform(-1, 1, (10, 7)) for memory in memories]


    quickroll.evaluate(Wanderer(), "libero")
    ```

    Only `act` is required. A class with the same methods and attributes works without inheriting from this one, but
    plays one episode at a time unless it is declared stateless.

    Episodes run side by side, so keep the state of an episode in the memory that `start` returns. If the object has
    to keep that state itself, give it a `reset()` method. quickroll then calls `reset()` before each episode, and
    gives each replica of the policy one episode at a time.

    Attributes:
        cameras: The names of the images to render, such as `["observation.images.image"]`. The default, None, means
            every RGB camera. Depth, segmentation and camera matrices, such as `"observation.depth.image"`, are
            rendered only if they are listed here.
        batch_size: The largest number of observations that `act` gets in one call.
        history: If this is a number N, every array of an observation gets a leading axis that holds the last N
            steps, oldest first. At the start of an episode, the first observation is repeated to fill that axis.
    """

    cameras: Sequence[str] | None = None
    batch_size: int = 1
    history: int | None = None

    def start(self, seed: int) -> Any:
        """Begin an episode and return its memory, which may be any object. The default is an empty dictionary.

        To learn the task, define `start(self, seed, task)`. The task is its instruction as a string, and has the
        attributes `suite`, `name`, `id`, `max_steps` and `text`.

        Args:
            seed: The episode's seed. Draw any noise from it, so that the episode repeats exactly.

        Returns:
            The memory that `act` gets with each observation of this episode. If `batch_size` is above 1,
            `copy.deepcopy` must be able to copy it.
        """
        return {}

    @abstractmethod
    def act(self, observations: Sequence[dict[str, Any]], memories: Sequence[Any]) -> Sequence[ArrayLike] | ArrayLike:
        """Choose the next actions for one or more episodes.

        If a call with several observations raises, quickroll restores the memories and tries each observation
        alone, so that one bad episode does not end the others. If none of them fails alone, they all end in that error.

        Args:
            observations: One dictionary for each episode. It holds NumPy arrays under LeRobot's names, such as
                `"observation.state"`, and the instruction under `"task"`. The arrays are copies that you may keep.
            memories: The memory of each episode, as `start` returned it. Change it in place.

        Returns:
            For each observation in order, one action or a chunk of shape (steps, action size). The simulator runs the
            whole chunk before it asks again.
        """
