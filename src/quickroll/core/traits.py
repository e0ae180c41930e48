"""What quickroll's own benchmarks and simulators can tell it beyond the public interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from quickroll.core.records import Array, Observation, Task
from quickroll.core.renderer import Renderer
from quickroll.core.simulation import Benchmark, Simulator
from quickroll.core.spaces import Space


@dataclass(frozen=True)
class Traits:
    """The defaults are what is assumed of a plugin's benchmark."""

    fps: float | None = None  # Steps in a simulated second, if that is known without building a simulator.
    usual_episodes: int | None = None  # For each task, if the authors prescribe another number than LeRobot's 50.
    shares_a_process: bool = False  # Its simulators keep nothing global, so their steps can interleave.
    is_lerobots_own: bool = False  # Its observations have been through LeRobot's environment already.
    served: bool = False  # Another process simulates it, which takes one client.
    unverifiable: str = ""  # Why it could change without its experiment changing, if it could.
    gripper: int | None = None  # The index of the action's gripper value, which is -1 to open and +1 to close.
    gripper_holds_at_zero: bool = False  # Only a negative value opens it, so a policy that gives 0 to 1 never does.
    overshoot: float = 10  # Sound policies' actions stay within this many times the bounds, at most steps.
    path: str = ""  # A sentence on how it is simulated, if the user should know.
    success_rule: str = ""  # A sentence on how success is read, if that is not the benchmark's own business.
    authors_method: str = ""  # What its authors' loop calls on a model, with the raw observation and the goal.
    perturbations: tuple[str, ...] = ()  # In the order of its paper's columns.
    fetched_tasks: str = ""  # A description of its tasks, if listing them needs a download.
    fetch: Callable[[Sequence[Task]], None] = lambda tasks: None  # Downloads what only these tasks need.
    details: Callable[[], dict[str, Any]] = field(default=dict)  # Parts of the experiment that older folders lack.
    how_to_install: str = ""  # In sentences, for a simulator that often lives in another Python.
    # If it does not draw through MuJoCo. It takes --eval.render_device, a resumed run's renderer, and the card.
    choose_renderer: Callable[[str, str | None, int], Renderer] | None = None


class WithTraits(ABC):
    @abstractmethod
    def traits(self) -> Traits: ...


def traits_of(benchmark: Benchmark) -> Traits:
    return benchmark.traits() if isinstance(benchmark, WithTraits) else Traits()


class Sketching(Simulator):
    """A simulator that can draw a cheaper frame for a video than the one that a policy gets."""

    @abstractmethod
    def sketch(self, camera: str | None, longest_side: int) -> Array | None:
        """Return an upright frame that only people will see, so it may be smaller and have no shadows."""


class Varying(Simulator):
    """A simulator that serves every task of one scene."""

    @abstractmethod
    def vary(self, task: Task) -> None:
        """Switch to another task of the same scene. A `reset` follows."""


class Sensing(Simulator):
    """A simulator whose `render` also takes the keys of `sensors`, which are drawn only for a policy that asks.

    For the camera "pixels/NAME" they are "depth/NAME", "segmentation/NAME", "intrinsics/NAME" and "extrinsics/NAME",
    and for the camera "pixels" they have no "/NAME".
    """

    sensors: Mapping[str, tuple[int, ...]]  # The shape of each.

    def segment_names(self) -> list[str]:
        """The name of each id of a segmentation in this scene. Id 0 is the background."""
        return []


class Raw(Simulator):
    """A simulator that can give its observation as its own package does, for a policy that was written for that."""

    action_space: Space  # The form of an action in that package.

    @abstractmethod
    def raw_observation(self) -> Observation:
        """Return the observation of this moment, as `pack_observation` packs it."""


def full_picture(simulator: Simulator, camera: str | None) -> Array | None:
    return simulator.picture({camera: simulator.render(camera)} if camera else {})
