"""The interface that a benchmark implements."""

import inspect
import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata
from typing import Any, ClassVar, Literal

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Array, Observation, Renderer, Shortcuts, Step, Task
from quickroll.interfaces.scoring import Scoring
from quickroll.interfaces.spaces import Space, flat_space

# In a worker, its warnings reach the user, and its infos are stored as conditions of the score.
SIMULATOR_LOG = logging.getLogger("quickroll.simulator")
SIMULATOR_LOG.setLevel(logging.INFO)
type Frames = Literal["drawn", "stale", "blank"]


class Simulator(ABC):
    """The scene of one task. It lives in a worker process, and plays one episode after another.

    A subclass sets `cameras`, `action_bounds` and `fps`, and implements `reset`, `step`, `state` and `render`. The
    other methods are optional.

    `state` and `render` describe the moment after the latest `reset` or `step`. They may be called in any order or not
    at all, so they must not change what happens next. Only `caveats` and `close` are called before the first `reset`.
    An exception ends the episode in an error, and the next episode gets a new simulator. A `QuickrollError`
    stops the whole run.

    Attributes:
        cameras: The shape (height, width, 3) of each camera's frames. The key is `"pixels"` for a single camera, which
            a policy gets as `observation.image`, or `"pixels/NAME"`, which it gets as `observation.images.NAME`.
        action_bounds: The lowest and the highest action, as two arrays of the action's size.
        fps: The number of steps in a simulated second.
        restarts_policy: Whether the policy's memory is cleared when `prompt` changes.
        has_sketches: Whether `sketch` gives cheaper frames than `render`, so that a video takes only those.
    """

    cameras: Mapping[str, tuple[int, ...]]
    action_bounds: tuple[Array, Array]
    fps: float
    restarts_policy = False
    has_sketches = False

    @abstractmethod
    def reset(self, index: int, seed: int) -> None:
        """Start an episode. It must depend on `index` and `seed` alone, and on no earlier episode.

        `index` counts the task's episodes from 0, and `seed` is the run's `--seed` plus `index`.
        """

    @abstractmethod
    def step(self, action: Array) -> Step:
        """Apply one action. This is never called after a step that was `done`, or past the task's `max_steps`."""

    @abstractmethod
    def state(self) -> Observation:
        """Return the observation without its cameras, such as `{"agent_pos": array}`.

        Later steps must not change the arrays, so copy any that belong to the physics engine.
        """

    @abstractmethod
    def render(self, camera: str) -> Array:
        """Return the uint8 frame of one of `cameras`. Later steps must not change the array."""

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        """Return an upright frame for the video, or None if there is none. By default it is the first camera's.

        `seen` holds the frames that have been rendered for the policy in this step, which cost nothing to use.
        """
        if seen:
            return next(iter(seen.values()))
        return self.render(next(iter(self.cameras))) if self.cameras else None

    def sketch(self, camera: str | None, longest_side: int) -> Array | None:
        """Return an upright frame that only people will see. By default it is `picture`'s.

        Set `has_sketches` if yours is cheaper, for instance because it is smaller or has no shadows.
        """
        return self.picture({camera: self.render(camera)} if camera else {})

    def sensor_shapes(self) -> Mapping[str, tuple[int, ...]]:
        """Return the shape of each further key that `render` takes. They are drawn only for a policy that asks.

        For the camera `"pixels/NAME"` they are `"depth/NAME"`, `"segmentation/NAME"`, `"intrinsics/NAME"` and
        `"extrinsics/NAME"`. For the camera `"pixels"` they have no `/NAME`.
        """
        return {}

    def segment_names(self) -> list[str]:
        """Return the name of each id of a segmentation in this scene. Id 0 is the background."""
        return []

    def raw_observation(self) -> Observation | None:
        """Return the observation in its own package's form, packed into arrays, or None if it has no such form."""
        return None

    def action_form(self) -> Space:
        """Return the form in which a policy may give an action. By default it is a flat vector."""
        return flat_space(len(self.action_bounds[0]))

    def vary(self, task: Task) -> None:
        """Switch to another task of the same scene. Only tasks that share a scene need this. A `reset` follows."""
        raise NotImplementedError

    def measures(self) -> dict[str, float]:
        """Return further numbers about this moment, such as `{"progress": 0.5, "grasped": True}`.

        This is called after every step. An episode stores the highest value of `"progress"`, which goes from 0 to 1.
        Of a boolean it stores whether it was ever true, and of any other number the last value.
        """
        return {}

    def prompt(self) -> str | None:
        """Return the instruction of this moment, if it changes within an episode. None means the task's own text.

        It is asked after the reset and after every step. When it changes, the rest of the policy's action chunk is
        dropped and the policy is asked again. Set `restarts_policy` to clear the policy's memory then as well.
        """
        return None

    def hold_action(self) -> Array:
        """Return an action that keeps the robot still at the start of an episode.

        With `--eval.latency`, it is applied until the policy's first action arrives. Without this method, that flag is
        refused. Return zeros if the actions are changes, and the robot's present position if they are positions.
        """
        raise QuickrollError(
            "--eval.latency needs an action that holds the robot still until the policy's first one arrives, and none "
            "is known for this benchmark. Drop the flag, or give its Simulator a hold_action method."
        )

    def expert_action(self) -> Array:
        """Return what a scripted expert would do now. This is needed only if the benchmark sets `has_expert`."""
        raise NotImplementedError

    def caveats(self, seed: int) -> list[str]:
        """Return a sentence for each reason why an episode may depend on more than its index and seed.

        This is called on the run's first simulator, before its `reset`. The user sees each sentence as a warning.
        """
        return []

    def close(self) -> None:  # noqa: B027
        """Release the scene and its renderer."""


@dataclass(frozen=True)
class Benchmark(ABC):
    """A set of tasks, and the way to simulate each. It is a frozen dataclass whose fields are the `--env.*` flags.

    ```python
    @dataclass(frozen=True)
    class Reacher(quickroll.Benchmark):
        distance: float = 0.2  # --env.distance

        def tasks(self):
            return [quickroll.Task("reach", "reacher", 0, "Touch the ball.", max_steps=100)]

        def simulator(self, task):
            from reacher.simulator import ReacherSimulator

            return ReacherSimulator(self.distance)
    ```

    The main process lists the tasks, and each worker gets a copy of the benchmark to build simulators with. Import the
    simulator inside `simulator`, so that the main process does not load it.

    Only `tasks` and `simulator` are required. Every other method and class variable has a safe default. Where a class
    variable depends on the flags, make it a property.

    Attributes:
        task: The value of `--env.task`, from which `tasks` selects.
        packages: The distributions that must be installed. Their versions are part of the experiment, so a run does
            not resume under other versions.
        not_in_experiment: The fields that only select tasks or cannot change a score. A run may resume with other
            values of these.
        uses_opengl: Whether the simulator renders with OpenGL. If so, quickroll chooses a renderer for the workers.
        has_expert: Whether `Simulator.expert_action` is implemented, which `--policy.type=expert` needs.
        worker_gigabytes: An estimate of one worker's memory, which limits the default number of workers.
        usual_episodes: The episodes for each task, if its authors prescribe another number than LeRobot's 50.
        gripper_index: The place of the gripper in an action, if it takes -1 to open and +1 to close. A run then warns
            of a policy whose gripper seems to be reversed.
        gripper_holds_at_zero: Whether only a negative value opens the gripper.
        action_overshoot: At most steps, a sound policy's actions stay within this many times the bounds.
        authors_method: The method that its authors' loop calls on a model, with the raw observation and the goal.
        known_as: The built-in `--env.type` whose observations and actions it has. They are converted as that one's are.
        perturbation_order: The kinds of its variants, in the order of its paper's columns.
        catalog_summary: What `quickroll list` says of its tasks, if listing them needs a download.
        how_to_install: Sentences on installing a simulator that often lives in another Python.
        shares_a_process: Whether its simulators keep nothing global, so that their steps can interleave in one process.
            The current OpenGL context is global, so each must make its own current before it draws. A subclass that
            has its own `simulator` method does not inherit it.
        is_served: Whether another process simulates it, and takes one client.
        is_lerobots_own: Whether its observations have been through LeRobot's environment already.
    """

    task: str = ""

    packages: ClassVar[tuple[str, ...]] = ()
    not_in_experiment: ClassVar[tuple[str, ...]] = ("task",)
    uses_opengl: ClassVar[bool] = False
    has_expert: ClassVar[bool] = False
    worker_gigabytes: ClassVar[float] = 0.5
    usual_episodes: ClassVar[int | None] = None
    gripper_index: ClassVar[int | None] = None
    gripper_holds_at_zero: ClassVar[bool] = False
    action_overshoot: ClassVar[float] = 10
    authors_method: ClassVar[str] = ""
    known_as: ClassVar[str] = ""
    perturbation_order: ClassVar[tuple[str, ...]] = ()
    catalog_summary: ClassVar[str] = ""
    how_to_install: ClassVar[str] = ""
    shares_a_process: ClassVar[bool] = False
    is_served: ClassVar[bool] = False
    is_lerobots_own: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"simulator", "shares_a_process"})
        if "shares_a_process" not in nearest:  # A base class can vouch only for the simulators that it builds.
            cls.shares_a_process = False

    @abstractmethod
    def tasks(self) -> list[Task]:
        """Return the tasks that the flags select. Raise `QuickrollError` if they name one that does not exist."""

    @abstractmethod
    def simulator(self, task: Task) -> Simulator:
        """Build a task's scene. This is called in a worker."""

    def catalog(self) -> list[Task]:
        """Return every task, for `quickroll list`. By default these are the ones that `tasks` returns."""
        return self.tasks()

    def experiment(self) -> dict[str, Any]:
        """Return the settings that can change a score, as JSON data. A run resumes only if they are unchanged."""
        return {name: value for name, value in asdict(self).items() if name not in self.not_in_experiment}

    def experiment_details(self) -> dict[str, Any]:
        """Return settings that belong in `experiment`, but were added later. A run folder may lack them."""
        return {}

    def unverified_reason(self) -> str:
        """Say why it could change although its experiment does not. Such a run resumes only with `--resume=true`."""
        return ""

    def implied_flags(self) -> Mapping[str, Any]:
        """Return the values that a flag such as a protocol gives to other fields. The user's own values win."""
        return {}

    def idle_flags(self) -> dict[str, str]:
        """Return the flags whose values would be ignored, each with what to do instead. A run refuses them."""
        return {}

    def scoring(self) -> Scoring:
        """Say what the benchmark's score is. By default it is the share of episodes that succeed at any step."""
        return Scoring()

    def versions(self) -> dict[str, str]:
        """Return the installed version of each of `packages`."""
        return installed_versions(self.packages)

    def notices(self) -> list[str]:
        """Return a warning for each setting or version that is known to change scores."""
        return []

    def how_it_runs(self) -> str:
        """Return a sentence on how it is simulated, which the run prints."""
        return ""

    def how_success_is_read(self) -> str:
        """Return a sentence on the rule for success, which is shown beside the score."""
        return ""

    def conditions(self) -> list[str]:
        """Return a full sentence for each way in which these flags depart from the benchmark's published protocol.

        They are stored with the run, and shown wherever its score is.
        """
        return []

    def prepare(self) -> None:  # noqa: B027
        """Download what the simulators need. This is called on each machine before its workers start."""

    def is_prepared(self) -> bool:
        """Return False if `prepare` has yet to download something. `quickroll doctor` then does not try it."""
        return True

    def prepare_tasks(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Download what only these tasks need. This is called on each machine that runs them."""

    def known_fps(self) -> float | None:
        """Return the number of steps in a simulated second, if that is known without building a simulator."""
        return None

    def choose_renderer(self, device: str, stored: str | None, card: int) -> Renderer | None:
        """Return the workers' renderer, or None if it draws through MuJoCo. It is asked only with `uses_opengl`.

        `device` is `--eval.render_device`, `stored` names a resumed run's renderer, and `card` is the GPU's number.
        """
        return None

    def lerobot_flags(self) -> dict[str, Any] | None:
        """Return the `--env.*` flags of the LeRobot environment whose processors a checkpoint needs, if any."""
        return None


def with_its_methods[T: (Benchmark, Simulator)](subject: T) -> T:
    """Refuse a field or an attribute that hides a method of the interface."""
    interface = Benchmark if isinstance(subject, Benchmark) else Simulator
    for name, _ in inspect.getmembers(interface, inspect.isfunction):
        if not name.startswith("_") and not callable(getattr(subject, name)):
            raise QuickrollError(
                f"{type(subject).__name__}.{name} hides the method {interface.__name__}.{name}(). Rename it."
            )
    return subject


class ShortcutSimulator(Simulator):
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


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    """The versions of those `packages` that are installed."""
    return {name: version for name in packages if (version := _version(name, *sys.path))}


@cache
def _version(package: str, *search_path: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=package)), None)
