"""LIBERO's flags and tasks."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from packaging.version import Version

from quickroll.benchmarks.lerobot_fields import MAX_PIXELS, NO_EFFECT, MirroredBenchmark, match_name
from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.protocols import PROTOCOLS, SUITE_STEPS
from quickroll.core.errors import QuickrollError
from quickroll.core.limits import MAX_SEED, MAX_STEPS, require_range
from quickroll.core.records import Task, Variant
from quickroll.core.simulation import Simulator
from quickroll.core.traits import Traits
from quickroll.settings.flags import comma_list

PAPER_NAMES = {"libero_long": "libero_10"}
CAMERAS = {"agentview_image": "image", "robot0_eye_in_hand_image": "image2"}
CONTROL_RATE = 20
# LeRobot lacks these flags. At their defaults they are left out of the experiment, as in folders from before them.
PROTOCOL_FLAGS = ("protocol", "num_steps_wait", "fixture_seed")
NOT_IN_LEROBOT = (*PROTOCOL_FLAGS, "texture_colors")
FIRST_TO_READ_SRGB = Version("3.3.3")  # From this MuJoCo on, a texture whose PNG has the sRGB flag is drawn darker.
FIRST_TO_BREAK_A_TASK = Version("3.4")
BROKEN_BY_MUJOCO_3_4 = "libero_spatial/pick_up_the_black_bowl_on_the_ramekin_and_place_it_on_the_plate"


@dataclass(frozen=True)
class Libero(MirroredBenchmark):
    """LIBERO: a Panda arm follows language instructions in 130 tasks of five suites.

    Attributes:
        task: A comma list of the suites libero_spatial, libero_object, libero_goal, libero_10 (or libero_long) and
            libero_90.
        task_ids: The ids of the tasks to run in each suite, such as [0,1]. By default all of them run.
        fps: The control rate. Scores at another rate do not compare with published ones.
        episode_length: The step limit. By default each suite has its own.
        obs_type: Whether the policy gets the robot's state as well as the frames.
        camera_name: A comma list of the cameras to render.
        camera_name_mapping: The name of each camera in the observation. By default they are image and image2.
        init_states: Start episode N from LIBERO's init state N. If false, the seed places the objects.
        hard_reset: Make each episode independent of the ones before it. Turning it off saves little time.
        observation_height: The height of a frame, in pixels.
        observation_width: The width of a frame, in pixels.
        control_mode: Whether an action is a movement of the end effector or its target pose.
        is_libero_plus: LeRobot's flag for the LIBERO-plus fork. Use --env.type=libero_plus instead.
        protocol: Whose evaluation loop to follow. It sets the frame size, the step limits and the fixture seed.
        num_steps_wait: The number of steps in which the objects settle before the policy acts.
        fixture_seed: Seed each task once with this number, and let each reset draw the next places of the fixtures,
            as OpenVLA-OFT and openpi do. By default each episode's own seed places them.
        texture_colors: Draw the textures as in LIBERO's demonstrations, or as the installed MuJoCo draws them, which
            from 3.3.3 on is darker. lerobot-eval does the latter.
    """

    task: str = "libero_10"
    task_ids: list[int] | None = None
    fps: int = CONTROL_RATE
    episode_length: int | None = None
    obs_type: Literal["pixels", "pixels_agent_pos"] = "pixels_agent_pos"
    camera_name: str = ",".join(CAMERAS)
    camera_name_mapping: dict[str, str] | None = None
    init_states: bool = True
    hard_reset: bool = True
    observation_height: int = 360
    observation_width: int = 360
    control_mode: Literal["relative", "absolute"] = "relative"
    is_libero_plus: bool = False
    protocol: Literal["lerobot", "openvla", "openpi"] = field(default="lerobot", kw_only=True)
    num_steps_wait: int = field(default=10, kw_only=True)
    fixture_seed: int | None = field(default=None, kw_only=True)
    texture_colors: Literal["original", "installed"] = field(default="original", kw_only=True)

    lerobot_type = "libero"
    packages = ("hf-libero", "robosuite", "mujoco")
    not_in_experiment: ClassVar[tuple[str, ...]] = (
        *NO_EFFECT,
        "task_ids",
        "is_libero_plus",
        "camera_name",
        "camera_name_mapping",
        *NOT_IN_LEROBOT,
    )
    uses_opengl = True
    worker_gigabytes = 1.3
    _suites: ClassVar[tuple[str, ...]] = tuple(SUITE_STEPS)

    def __post_init__(self) -> None:
        require_range("--env.fps", self.fps, 1, 500)
        require_range("--env.observation_height", self.observation_height, 4, MAX_PIXELS)
        require_range("--env.observation_width", self.observation_width, 4, MAX_PIXELS)
        if self.episode_length is not None:
            require_range("--env.episode_length", self.episode_length, 1, MAX_STEPS)
        require_range("--env.num_steps_wait", self.num_steps_wait, 0, 1000)
        if self.fixture_seed is not None:
            require_range("--env.fixture_seed", self.fixture_seed, 0, MAX_SEED)
            if dropped := [name for name in ("init_states", "hard_reset") if not getattr(self, name)]:
                raise QuickrollError(
                    f"--env.{dropped[0]}=false cannot be combined with --env.fixture_seed={self.fixture_seed}, which "
                    "--env.protocol sets: that sequence of fixtures is one of hard resets to LIBERO's init states. "
                    f"Drop --env.{dropped[0]}, or pass --env.fixture_seed=null to seed each episode by itself."
                )
        if not self.hard_reset and not self.init_states:
            raise QuickrollError("--env.hard_reset=false needs --env.init_states=true.")
        if self.is_libero_plus and self.lerobot_type != "libero_plus":
            raise QuickrollError("For LIBERO-plus, use --env.type=libero_plus.")
        if not self.camera_names():
            raise QuickrollError(f"--env.camera_name is empty. Choose from: {', '.join(CAMERAS)}.")

    def camera_names(self) -> dict[str, str]:
        """From LIBERO's name of each chosen camera to the observation's."""
        mapping = CAMERAS if self.camera_name_mapping is None else self.camera_name_mapping
        chosen = [match_name(word, list(CAMERAS), "LIBERO camera") for word in comma_list(self.camera_name)]
        if unmapped := [camera for camera in chosen if camera not in mapping]:
            raise QuickrollError(f"--env.camera_name_mapping has no name for {unmapped[0]}. Add one.")
        names = {camera: mapping[camera] for camera in chosen}
        if len(set(names.values())) < len(names):
            raise QuickrollError("--env.camera_name_mapping gives both cameras one name. Give each a name of its own.")
        return names

    def experiment(self) -> dict[str, Any]:
        changed = {name: value for name in PROTOCOL_FLAGS if (value := getattr(self, name)) != getattr(Libero, name)}
        if self.restores_colors:  # Otherwise the flag changes no frame.
            changed["texture_colors"] = self.texture_colors
        return super().experiment() | {"cameras": self.camera_names()} | changed

    @property
    def restores_colors(self) -> bool:
        return self.texture_colors == "original" and self._mujoco() >= FIRST_TO_READ_SRGB

    def _mujoco(self) -> Version:
        return Version(self.versions().get("mujoco", "0"))

    def implied_flags(self) -> Mapping[str, Any]:
        return PROTOCOLS[self.protocol].flags

    def lerobot_flags(self) -> dict[str, Any]:
        return {name: value for name, value in super().lerobot_flags().items() if name not in NOT_IN_LEROBOT}

    def traits(self) -> Traits:
        return replace(
            super().traits(),
            fps=self.fps,
            gripper=6,
            gripper_holds_at_zero=True,
            # The demonstrations never leave the bounds. Absolute poses are in metres and radians, and ignore them.
            overshoot=1.2 if self.control_mode == "relative" else math.inf,
            path=self._what_the_protocol_set(),
            details=lambda: {"camera_order": list(self.camera_names())},
        )

    def _what_the_protocol_set(self) -> str:
        if self.protocol == Libero.protocol:
            return ""
        protocol = PROTOCOLS[self.protocol]
        kept = [f"--env.{name}={value}" for name, value in protocol.flags.items() if getattr(self, name) == value]
        text = f"--env.protocol={self.protocol} follows {protocol.origin}'s evaluation loop."
        if kept:
            text += f" It sets {' '.join(kept)}."
        if self.episode_length is None:
            limits = ", ".join(f"{steps} on {suite}" for suite, steps in protocol.step_limits.items())
            text += f" Its step limits are {limits}."
        return text

    def _departures(self) -> list[str]:
        """The user's flags that override the protocol."""
        names = ("episode_length", "init_states", "num_steps_wait", "fixture_seed")
        usual = {name: getattr(Libero, name) for name in names} | dict(self.implied_flags())
        given = {name: getattr(self, name) for name, value in usual.items() if getattr(self, name) != value}
        return [f"--env.{name}={json.dumps(value)}" for name, value in given.items()]

    def tasks(self) -> list[Task]:
        tasks = self._chosen()
        if self._mujoco() >= FIRST_TO_BREAK_A_TASK and (broken := list(filter(_is_broken_by_mujoco_3_4, tasks))):
            raise QuickrollError(
                f"MuJoCo {self._mujoco()} breaks task {broken[0].id} of {broken[0].group}, since 3.4 changed how boxes "
                "collide. Run `pip install 'mujoco<3.4'`, or choose other tasks with --env.task_ids."
            )
        return tasks

    def _chosen(self) -> list[Task]:
        suites = [suite for word in comma_list(self.task) for suite in self._groups_named(word)]
        if not suites or self.task_ids == []:
            raise QuickrollError(
                "No task is selected. Give a suite, as in --env.task=libero_10 --env.task_ids='[0,1]'."
            )
        tasks = []
        for suite in dict.fromkeys(suites):
            members = self._suite(suite)
            for task_id in range(len(members)) if self.task_ids is None else sorted(set(self.task_ids)):
                require_range(f"--env.task_ids of {suite}", task_id, 0, len(members) - 1)
                tasks.append(members[task_id])
        return tasks

    def catalog(self) -> list[Task]:
        return [task for suite in self._suites for task in self._suite(suite)]

    def _groups_named(self, word: str) -> list[str]:
        name = match_name(word, [*self._suites, *PAPER_NAMES], "LIBERO suite")
        return [PAPER_NAMES.get(name, name)]

    def conditions(self) -> list[str]:
        conditions = []
        if self.texture_colors == "installed" and self._mujoco() >= FIRST_TO_READ_SRGB:
            conditions.append(
                f"With --env.texture_colors=installed, MuJoCo {self._mujoco()} draws some textures darker than in "
                "LIBERO's demonstrations, above all libero_object's floor."
            )
        if departures := self._departures():
            conditions.append(
                f"This run departs from --env.protocol={self.protocol} by {' '.join(departures)}, "
                f"so its scores may not compare with {PROTOCOLS[self.protocol].origin}'s."
            )
        if self.fps != CONTROL_RATE:
            conditions.append(
                f"--env.fps={self.fps} changes the control rate. "
                f"LIBERO's is {CONTROL_RATE}, and scores at another do not compare with published ones."
            )
        if not self.hard_reset:
            conditions.append(
                "With --env.hard_reset=false an episode may depend on the ones before it on its worker, "
                "and scores do not compare with those of hard resets."
            )
        return conditions

    def idle_flags(self) -> dict[str, str]:
        return {}  # Its `fps` is the control rate.

    def prepare(self) -> None:
        files.fetch_assets()

    def simulator(self, task: Task) -> Simulator:
        from quickroll.benchmarks.libero.simulator import LiberoSimulator

        return LiberoSimulator(self, files.problem_file(task.name), files.start_states_file(task.name))

    def _count(self, init_states: int) -> int | None:
        """Without init states, the seed places the objects."""
        return init_states if self.init_states else None

    def _step_limit(self, suite: str) -> int:
        return self.episode_length or PROTOCOLS[self.protocol].step_limits[suite]

    def _suite(self, suite: str) -> list[Task]:
        steps = self._step_limit(suite)
        names = files.task_names()[suite]
        return [
            Task(f"{suite}/{name}", suite, i, files.task_text(name), steps, init_states=self._count(files.INIT_STATES))
            for i, name in enumerate(names)
        ]


def _is_broken_by_mujoco_3_4(task: Task) -> bool:
    return (task.base if isinstance(task, Variant) else task.name) == BROKEN_BY_MUJOCO_3_4
