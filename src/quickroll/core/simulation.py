"""The interface that a benchmark implements."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from quickroll.core.experiment import installed_versions
from quickroll.core.records import Array, Observation, Step, Task
from quickroll.core.scoring import Scoring

SIMULATOR_LOG = logging.getLogger("quickroll.simulator")  # A worker's warnings here reach the user.


class Simulator(ABC):
    """One task's scene. It lives in a worker and plays one episode after another.

    `state` and `render` describe the moment after the latest `reset` or `step`. They may be called in
    any order or not at all, and must not change what happens next. Nothing is called before `reset`.

    Observations have LeRobot's keys, with "/" between levels. A policy gets `pixels` as `observation.image`,
    `pixels/NAME` as `observation.images.NAME`, and `agent_pos` as `observation.state`.

    Attributes:
        cameras: The shape (height, width, 3) of each camera's frame, under the key "pixels" or "pixels/NAME".
        action_bounds: The lowest and the highest value of each element of an action.
        fps: The number of steps in a simulated second.
        restarts_policy: Whether the policy starts afresh when `prompt` changes.
    """

    cameras: Mapping[str, tuple[int, ...]]
    action_bounds: tuple[Array, Array]
    fps: float
    restarts_policy: bool = False

    @abstractmethod
    def reset(self, index: int, seed: int) -> None:
        """Start an episode that depends on `index` and `seed` alone, and on no earlier episode."""

    @abstractmethod
    def step(self, action: Array) -> Step:
        """Apply one action. It is never called after a step that was `done`, or past the task's `max_steps`."""

    @abstractmethod
    def state(self) -> Observation:
        """Return the observation without its cameras, in arrays that later steps leave alone."""

    @abstractmethod
    def render(self, camera: str) -> Array:
        """Return the uint8 frame of one of `cameras`, in an array that later steps leave alone."""

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        """Return an upright frame for a video, or None. `seen` holds the cameras that were rendered at this step."""
        if seen:
            return next(iter(seen.values()))
        return self.render(next(iter(self.cameras))) if self.cameras else None

    def measures(self) -> dict[str, float]:
        """Return numbers that say how far the episode has come. It is asked after every step.

        An episode keeps the highest value of "progress", which goes from 0 to 1. For a bool it keeps whether that was
        ever true, and for any other number its last value. Give the bools in the order in which they should come
        true, and name them so that they can follow the word "never" in a report, as "grasped the cube" does.
        """
        return {}

    def prompt(self) -> str | None:
        """Return the instruction of this moment, if it changes within an episode. None means the task's own text.

        It is asked after the reset and after every step. When it changes, the rest of the policy's action chunk is
        dropped and the policy is asked again. Set `restarts_policy` to clear the policy's memory then as well.
        """
        return None

    def hold_action(self) -> Array:
        """Return an action that keeps the robot still. Under `--eval.latency` it runs until the first chunk comes."""
        return np.asarray(np.clip(0, *self.action_bounds), np.float32)

    def expert_action(self) -> Array:
        """Return what a scripted expert would do now. It is needed only if the benchmark sets `has_expert`."""
        raise NotImplementedError

    def caveats(self, seed: int) -> list[str]:
        """Return any reasons why an index and a seed may not fix an episode. It is asked once, before a `reset`."""
        return []

    def close(self) -> None:  # noqa: B027
        """Free the scene."""


@dataclass(frozen=True)
class Benchmark(ABC):
    """A frozen dataclass whose fields are the benchmark's `--env.*` flags.

    The main process lists its tasks, and each worker gets a copy to build simulators with. So a
    subclass imports its simulator inside `simulator`, not at the top of its module.

    Every field needs a default. To install a benchmark under a name for `--env.type`, register its class in the
    entry point group `quickroll.benchmarks`.

    Class variables:

    - `packages` names the packages that must be installed. Their versions are part of the experiment.
    - `not_in_experiment` names the fields that only choose tasks or have no effect, and so may change on a resume.
    - `uses_opengl` has quickroll choose a MuJoCo renderer, and set it in each worker's environment.
    - `has_expert` allows `--policy.type=expert`, which calls `Simulator.expert_action`.
    - `worker_gigabytes` is the memory of one simulator, which limits the default number of workers.
    """

    task: str = ""

    packages: ClassVar[tuple[str, ...]] = ()
    not_in_experiment: ClassVar[tuple[str, ...]] = ("task",)
    uses_opengl: ClassVar[bool] = False
    has_expert: ClassVar[bool] = False
    worker_gigabytes: ClassVar[float] = 0.5

    @abstractmethod
    def tasks(self) -> list[Task]:
        """Return the tasks that the flags select. Raise `QuickrollError` for one that does not exist."""

    @abstractmethod
    def simulator(self, task: Task) -> Simulator:
        """Build a task's simulator. This runs in a worker process."""

    def catalog(self) -> list[Task]:
        """Return every task, for `quickroll list`."""
        return self.tasks()

    def experiment(self) -> dict[str, Any]:
        """Return the settings that can change a score, as JSON data."""
        return {name: value for name, value in asdict(self).items() if name not in self.not_in_experiment}

    def scoring(self) -> Scoring:
        """Say what the benchmark's score is. By default it is the share of episodes that succeed at any step."""
        return Scoring()

    def versions(self) -> dict[str, str]:
        """Return the version of each of `packages` that is installed."""
        return installed_versions(self.packages)

    def notices(self) -> list[str]:
        """Return warnings about settings or versions that are known to move scores."""
        return []

    def prepare(self) -> None:  # noqa: B027
        """Fetch what the simulators need. It is called on each machine before its workers start."""

    def lerobot_flags(self) -> dict[str, Any] | None:
        """Return the `--env.*` flags of the LeRobot environment type whose processors apply, if there is one."""
        return None
