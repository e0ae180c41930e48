"""Plain data that passes between the packages and between processes."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quickroll.interfaces.errors import VIDEO_FPS, VIDEO_SIZE
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.scoring import SUCCESS
from quickroll.interfaces.spaces import FRAMES, REUSE, Space

type Array = NDArray[Any]
type Observation = dict[str, Array]  # Gymnasium's nested keys, joined by "/": "pixels/top", "agent_pos".
type Key = tuple[str, int]  # A task's name and an episode's index.
type VideoMode = Literal["seen", "full", "none"]
type Shortcuts = frozenset[str]

PROGRESS = "progress"  # The measure of how much of its goal an episode reached.
SHORTCUTS = frozenset({FRAMES, REUSE})
SOFTWARE = "software"
VULKAN_DEVICE = "QUICKROLL_VULKAN_DEVICE"  # Tells a worker which device SAPIEN is to draw on: "cpu", or "cuda:N".


@dataclass(frozen=True)
class Renderer:
    name: str  # Part of the experiment: "egl (software)", "egl (NVIDIA Corporation)".
    environment: dict[str, str] = field(default_factory=dict)
    card: int = 0  # As CUDA counts.
    passed_over: str = field(default="", compare=False)  # Why each device that was tried before it does not draw.

    @property
    def on_gpu(self) -> bool:
        return self.name != "none" and SOFTWARE not in self.name


NO_RENDERER = Renderer("none")


@dataclass(frozen=True)
class Task:
    """One task of a benchmark.

    Attributes:
        name: Identifies the task within its benchmark, whichever group it was asked for in.
        group: The suite or group that it is reported under.
        id: Its number in the group. The folder of its videos is `GROUP_ID`, so that pair must always mean this task.
        text: The instruction that the policy gets.
        max_steps: The step limit of an episode.
        init_states: Set this if an episode's index, and not its seed, picks one of a fixed number of init states.
            Episodes that start from the same init state then count as repeats, and not as new evidence.
    """

    name: str
    group: str
    id: int
    text: str
    max_steps: int
    init_states: int | None = field(default=None, kw_only=True)


def start_of(task: Task, index: int, run_seed: int) -> int:
    """The number of the init state, or else the seed, that fixes where this episode starts."""
    return index % task.init_states if task.init_states else run_seed + index


@dataclass(frozen=True)
class Variant(Task):
    """A task with one thing changed, in a benchmark of robustness."""

    base: str  # The name of the unchanged task.
    perturbation: str
    difficulty: int | None = None
    scene: str = ""  # If set, variants with the same one share a simulator.


@dataclass(frozen=True)
class Staged(Task):
    """A task that shares its simulator with the other tasks of its scene."""

    scene: str


def scene_of(task: Task) -> str:
    return task.scene if isinstance(task, Variant | Staged) and task.scene else task.name


class Step(NamedTuple):
    """What `Simulator.step` returns.

    Attributes:
        reward: The reward of this step.
        success: Whether the task is solved at this step. By default, an episode succeeds if any of its steps does.
        done: Whether the episode ends here. A success does not end it unless this is set too.
    """

    reward: float
    success: bool
    done: bool


@dataclass(frozen=True)
class Job:
    """One episode to run."""

    task: Task
    index: int
    seed: int
    video: VideoMode = "none"
    actions: Array | None = field(default=None, compare=False)  # Set to replay them, with no policy.
    video_size: int = VIDEO_SIZE
    video_fps: float = VIDEO_FPS
    latency: int = 0  # Steps.
    film_only_failure: bool = False
    success_at_end: bool = False  # Only the last step's success counts.
    env_shortcuts: bool | None = None  # As --eval.env_shortcuts.
    headline: str = SUCCESS  # An episode that has no value for it is an error.
    video_seconds: float = math.inf  # For frames that only the video needs. With 0, a video of those is left out.

    @property
    def key(self) -> Key:
        return self.task.name, self.index


@dataclass(frozen=True)
class Outcome:
    """How one attempt at a job ended. With an `error` it is neither a success nor a failure."""

    job: Job
    success: bool = False
    rewards: Array = field(default_factory=lambda: np.zeros(0))
    actions: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    video: bytes | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    measures: dict[str, float] = field(default_factory=dict)
    progress: tuple[tuple[int, float], ...] = ()  # The steps at which it rose, and to what.
    notices: tuple[Notice, ...] = ()  # That its simulator logged.
    symptoms: tuple[str, ...] = ()  # What looks wrong about the actions of an episode that failed.
    lost: bool = False  # The error is a lost process or connection, so the episode is tried again.
    blameless: bool = False  # It is tried again, and the error was not its fault.
    retries: int = 0  # Its earlier attempts, which were lost.
    shortcuts: Shortcuts = frozenset()  # Those that it took.
    state_checksum: float | None = None  # Of its last state and some earlier ones, which a replay must repeat.


@dataclass(frozen=True)
class EnvSpec:
    """What a real simulator gives and takes."""

    task: Task
    state: Observation
    cameras: dict[str, tuple[int, ...]]
    action_size: int
    fps: float
    notices: list[Notice]
    sensors: dict[str, tuple[int, ...]] = field(default_factory=dict)  # What it renders only for a policy that asks.
    raw: Observation | None = None  # The observation in the environment's own form, packed, if it has one.
    action_space: Space = field(default_factory=dict)
    action_bounds: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Needs:
    """What a policy reads, and so what a worker renders."""

    driver: Literal["policy", "expert", "random"] = "policy"  # The last two run inside the worker.
    cameras: tuple[str, ...] = ()
    history: int = 1  # Observations of consecutive steps that each call reads.
    every_camera: bool = False  # It reads whichever cameras a task has, in place of `cameras`.
    raw: bool = False  # It reads the observation in the environment's own form, and nothing else.
    picture: bool = False  # It reads only the picture that a video would show, as the camera "pixels".
