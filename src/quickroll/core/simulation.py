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
    """

    cameras: Mapping[str, tuple[int, ...]]  # "pixels" or "pixels/NAME", to (height, width, 3).
    action_bounds: tuple[Array, Array]
    fps: float  # Steps in a simulated second.
    restarts_policy = False  # Whether the policy starts afresh when `prompt` changes.

    @abstractmethod
    def reset(self, index: int, seed: int) -> None:
        """Start an episode that depends on `index` and `seed` alone, and on no earlier episode."""

    @abstractmethod
    def step(self, action: Array) -> Step:
        """Apply one action. Never called after a step that was `done`, or past the task's `max_steps`."""

    @abstractmethod
    def state(self) -> Observation:
        """The observation without its cameras, in arrays that later steps leave alone."""

    @abstractmethod
    def render(self, camera: str) -> Array:
        """The uint8 frame of one of `cameras`, in an array that later steps leave alone."""

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        """An upright frame for a video, if there can be one. `seen` holds this step's rendered cameras."""
        if seen:
            return next(iter(seen.values()))
        return self.render(next(iter(self.cameras))) if self.cameras else None

    def measures(self) -> dict[str, float]:
        """Numbers about this moment besides its reward. Asked after every step.

        An episode keeps the best "progress", which goes from 0 to 1; for a truth value, whether it ever held;
        and the last of any other.
        """
        return {}

    def prompt(self) -> str | None:
        """Return the instruction of this moment, if it changes within an episode. None means the task's own text.

        It is asked after the reset and after every step. When it changes, the rest of the policy's action chunk is
        dropped and the policy is asked again. Set `restarts_policy` to clear the policy's memory then as well.
        """
        return None

    def hold_action(self) -> Array:
        """One that keeps the robot as it is at the start, until `--eval.latency` lets the first action through."""
        return np.asarray(np.clip(0, *self.action_bounds), np.float32)

    def expert_action(self) -> Array:
        """What a scripted expert would do now. Needed only if the benchmark `has_expert`."""
        raise NotImplementedError

    def caveats(self, seed: int) -> list[str]:
        """Reasons why episodes are not a pure function of index and seed. Asked once, before a `reset`."""
        return []

    def close(self) -> None:  # noqa: B027
        """Free the scene."""


@dataclass(frozen=True)
class Benchmark(ABC):
    """A frozen dataclass whose fields are the benchmark's `--env.*` flags.

    The main process lists its tasks, and each worker gets a copy to build simulators with. So a
    subclass imports its simulator inside `simulator`, not at the top of its module.
    """

    task: str = ""

    packages: ClassVar[tuple[str, ...]] = ()  # Must be installed. Their versions are part of the experiment.
    not_in_experiment: ClassVar[tuple[str, ...]] = ("task",)  # Fields that choose tasks or have no effect.
    uses_opengl: ClassVar[bool] = False
    has_expert: ClassVar[bool] = False
    worker_gigabytes: ClassVar[float] = 0.5

    @abstractmethod
    def tasks(self) -> list[Task]:
        """The tasks that the flags select. Raises `QuickrollError` for one that does not exist."""

    @abstractmethod
    def simulator(self, task: Task) -> Simulator:
        """Build a task's scene, in a worker."""

    def catalog(self) -> list[Task]:
        """Every task, for `quickroll list`."""
        return self.tasks()

    def experiment(self) -> dict[str, Any]:
        """The settings that can change a score, as JSON data."""
        return {name: value for name, value in asdict(self).items() if name not in self.not_in_experiment}

    def scoring(self) -> Scoring:
        """Say what the benchmark's score is. By default it is the share of episodes that succeed at any step."""
        return Scoring()

    def versions(self) -> dict[str, str]:
        return installed_versions(self.packages)

    def notices(self) -> list[str]:
        """Warnings about settings or versions that are known to move scores."""
        return []

    def prepare(self) -> None:  # noqa: B027
        """Fetch what the simulators need. Called on each machine before its workers start."""

    def lerobot_flags(self) -> dict[str, Any] | None:
        """The `--env.*` flags of the LeRobot environment type whose processors apply, if there is one."""
        return None
