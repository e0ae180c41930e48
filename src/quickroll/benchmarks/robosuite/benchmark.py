"""robosuite's own tasks, and the flags of every benchmark that is built on it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import util
from typing import Any, ClassVar, Literal, NamedTuple

from quickroll.benchmarks.gym.simulator import GymSimulator, Rules
from quickroll.benchmarks.lerobot_fields import MAX_PIXELS
from quickroll.benchmarks.proxy import GuestBenchmark, hold
from quickroll.benchmarks.robosuite.portable.player import RobosuitePlayer, Setup
from quickroll.interfaces.errors import MAX_STEPS, QuickrollError, require_range, unknown
from quickroll.interfaces.records import Array, Step, Task
from quickroll.interfaces.scoring import SUCCESS_ONCE, Scoring
from quickroll.interfaces.simulation import Simulator
from quickroll.settings.flags import comma_list

OWN_TASKS = (
    "Lift Stack Door Wipe ToolHang NutAssembly NutAssemblySingle NutAssemblySquare NutAssemblyRound PickPlace "
    "PickPlaceSingle PickPlaceMilk PickPlaceBread PickPlaceCereal PickPlaceCan TwoArmLift TwoArmPegInHole "
    "TwoArmHandover TwoArmTransport"
)
APART = "in an environment of its own, and pass --env.python=PATH/TO/bin/python."
TWO_ARMED = ("baxter", "tiago", "gr1")
ARM_CONTROLLERS = ("OSC_POSE", "OSC_POSITION", "IK_POSE", "JOINT_POSITION", "JOINT_VELOCITY", "JOINT_TORQUE")
SET_BY_FLAGS = {
    "robots": "robot",
    "horizon": "episode_length",
    "ignore_done": "episode_length",
    "camera_names": "cameras",
    "use_camera_obs": "cameras",
    "has_renderer": "cameras",
    "has_offscreen_renderer": "cameras",
}


class Spec(NamedTuple):
    env: str  # The name that robosuite knows it by.
    steps: int
    arguments: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Robosuite(GuestBenchmark):
    """robosuite's own tasks. It has no one protocol, so give the robot, controller and step limit of your paper.

    Attributes:
        task: The tasks' names, separated by commas.
        robot: A robot such as `Sawyer`, or two separated by a comma, in place of the task's own.
        controller: A controller such as `JOINT_VELOCITY`, in place of `OSC_POSE`.
        control_mode: Whether an arm's action is `relative` to its present pose, or `absolute`.
        cameras: The cameras' names, separated by commas, or `none`, in place of the task's own.
        observation_height: The height of every camera's frames, in place of the task's own.
        observation_width: The width of every camera's frames, in place of the task's own.
        episode_length: The step limit, in place of the task's own.
        success_at: With `any step`, an episode ends at its first success. With `last step` it runs to its limit.
        instruction: The text that the policy gets, in place of the task's own.
        hold_action: The action that holds the robot still, which `--eval.latency` needs unless actions are relative.
        kwargs: More arguments for `robosuite.make`, as in `--env.kwargs.reward_shaping=true`.
    """

    task: str = "Lift"
    robot: str = ""
    controller: str = ""
    control_mode: Literal["relative", "absolute"] = "relative"
    cameras: str | list[str] = ""
    observation_height: int | None = None
    observation_width: int | None = None
    episode_length: int | None = None
    success_at: Literal["any step", "last step"] = "any step"
    instruction: str | None = None
    hold_action: list[float] | float | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)

    packages: ClassVar[tuple[str, ...]] = ("robosuite", "mujoco")
    not_in_experiment = ("task", "python", "success_at", "checkpoint")  # The run itself records `success_at`.
    worker_gigabytes = 1.0
    specs: ClassVar[Mapping[str, Spec]] = {name: Spec(name, 1000) for name in OWN_TASKS.split()}
    shared_setup: ClassVar[Setup] = {}
    protocol_of: ClassVar[str] = ""  # Whose published protocol the specs are, if anyone's.
    gripper_holds_at_zero = True
    how_to_install = f"Run `pip install robosuite==1.5.1 mujoco==3.2.6 h5py` {APART}"

    def __post_init__(self) -> None:
        require_range("--env.observation_height", self.observation_height, 1, MAX_PIXELS)
        require_range("--env.observation_width", self.observation_width, 1, MAX_PIXELS)
        require_range("--env.episode_length", self.episode_length, 1, MAX_STEPS)
        for name in sorted(self.kwargs.keys() & SET_BY_FLAGS):
            raise QuickrollError(f"--env.kwargs cannot set {name}. Use --env.{SET_BY_FLAGS[name]}.")
        if "controller_configs" in self.kwargs and self._names_a_controller():
            raise QuickrollError(
                "Pass either --env.kwargs.controller_configs, or --env.controller and --env.control_mode."
            )
        if self.control_mode == "absolute" and self._controller() not in ("OSC_POSE", "OSC_POSITION", "JOINT_POSITION"):
            raise QuickrollError(f"--env.control_mode=absolute does not go with --env.controller={self._controller()}.")

    @property
    def uses_opengl(self) -> bool:  # type: ignore[override]
        """The renderer is chosen with this Python's MuJoCo."""
        return util.find_spec("mujoco") is not None

    @property
    def gripper_index(self) -> int | None:  # type: ignore[override]
        is_usual = not self.robot.strip() and self._controller() == "OSC_POSE" and not self.kwargs
        return 6 if is_usual and "Wipe" not in self.names() else None

    def names(self) -> list[str]:
        if not (typed := comma_list(self.task)):
            raise QuickrollError(f"Name a task, as in --env.task={next(iter(self.specs))}.")
        return list(dict.fromkeys(name for word in typed for name in self.matches(word)))

    def matches(self, typed: str) -> list[str]:
        """`pick_place_can` is PickPlaceCan, as in the names of data sets."""
        if not (found := [name for name in self.specs if plain(name) == plain(typed)]):
            raise unknown("task", typed, self.specs)
        return found

    def spec(self, name: str) -> Spec:
        return self.specs[name]

    def tasks(self) -> list[Task]:
        return list(map(self._task, self.names()))

    def catalog(self) -> list[Task]:
        return list(map(self._task, self.specs))

    def _task(self, name: str) -> Task:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.partition("_")[0].replace("PnP", "PickAndPlace")).lower()
        return Task(name, name, 0, self.instruction or words, self.episode_length or self.spec(name).steps)

    def _names_a_controller(self) -> bool:
        return bool(self.controller.strip()) or self.control_mode == "absolute"

    def _controller(self) -> str:
        return self.controller.strip().upper() or "OSC_POSE"

    def _cameras(self) -> list[str]:
        typed = self.cameras if isinstance(self.cameras, str) else ",".join(self.cameras)
        return [name.removesuffix("_image") for name in comma_list(typed.lower())]

    def setup(self, name: str) -> Setup:
        spec = self.spec(name)
        arguments = {"robots": ["Panda"], **spec.arguments, "has_renderer": False, "ignore_done": True}
        robots = comma_list(self.robot) or arguments["robots"]
        lacks_an_arm = (
            spec.env.startswith("TwoArm") and len(robots) == 1 and not robots[0].lower().startswith(TWO_ARMED)
        )
        cameras = self._cameras()
        given = {
            "robots": robots * 2 if lacks_an_arm else robots,
            "camera_names": cameras != ["none"] and cameras,
            "camera_heights": self.observation_height,
            "camera_widths": self.observation_width,
        }
        arguments |= {name: value for name, value in given.items() if value} | self.kwargs
        arguments |= dict.fromkeys(("use_camera_obs", "has_offscreen_renderer"), cameras != ["none"])
        is_configured = "controller_configs" in arguments and not self._names_a_controller()
        own: Setup = {
            "name": spec.env,
            "arguments": arguments,
            "controller": "" if is_configured else self._controller(),
            "is_absolute": self.control_mode == "absolute",
            "state": ["eef_pos", "eef_quat", "gripper_qpos"],
            "ends_at_success": self.success_at == "any step",
        }
        return own | self.shared_setup

    def simulator(self, task: Task) -> Simulator:
        setup = self.setup(task.name)
        is_relative = setup["controller"] in ARM_CONTROLLERS and not setup["is_absolute"]
        still = [0] if self.hold_action is None and is_relative else self.hold_action
        rules = Rules(
            reports_success=False,  # It has no measure of success at the last step, since an episode ends at the first.
            has_fixed_prompt=self.instruction is not None,
            hold_action=[still] if isinstance(still, int | float) else still or (),
        )
        return RobosuiteSimulator(hold(self.python, RobosuitePlayer, setup), task, rules)

    def experiment(self) -> dict[str, Any]:
        clean = {"robot": comma_list(self.robot.lower()), "controller": self.controller.strip().upper()}
        return super().experiment() | clean | {"cameras": self._cameras()}

    def scoring(self) -> Scoring:
        columns = [SUCCESS_ONCE] if self.success_at == "last step" else []
        return Scoring(bounds=dict.fromkeys(columns, (0, 1)), columns=columns, success_at=self.success_at)

    def conditions(self) -> list[str]:
        if not self.protocol_of:
            return []
        own = {task: self.specs[task.name].steps for task in self.tasks() if task.name in self.specs}
        other = [task for task, steps in own.items() if task.max_steps != steps]
        found = [
            f"The step limit of {task.name} is {task.max_steps}, where {self.protocol_of}'s is {own[task]}."
            + (f" It differs on {len(other)} tasks." if other[1:] else "")
            for task in other[:1]
        ]
        flags = [f"--env.{name}" for name in ("robot", "controller") if getattr(self, name).strip()]
        flags += ["--env.control_mode"] if self.control_mode == "absolute" else []
        flags += ["--env.instruction"] if self.instruction and self.shared_setup.get("has_scenes") else []
        flags += [f"--env.kwargs.{name}" for name in self.kwargs]
        if flags:
            found.append(f"The environment is {self.protocol_of}'s, but for {' and '.join(flags)}.")
        if self.success_at == "last step":
            found.append(f"Success counts only at the last step, where {self.protocol_of} counts it at any step.")
        return found


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.lower())


class RobosuiteSimulator(GymSimulator):
    """Its videos are drawn apart from the policy's frames, which are often too small to watch."""

    _player: RobosuitePlayer
    has_sketches = True
    restarts_policy = True  # A prompt never changes within an episode, so no frame is drawn in case it does.

    def step(self, action: Array) -> Step:
        if self.is_filmed:
            self.frames = "stale"
        return super().step(action)

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        return next(iter(seen.values())) if seen else self.sketch(None, MAX_PIXELS)

    def sketch(self, camera: str | None, longest_side: int) -> Array | None:
        frame: Array = self._player.sketch(camera, longest_side)
        return frame
