"""ManiSkill 3, on CPU physics."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from quickroll.benchmarks.gym.reading import other_success
from quickroll.benchmarks.lerobot_fields import MAX_PIXELS, match_name
from quickroll.benchmarks.maniskill.portable.player import ManiSkillTask, step_limits
from quickroll.benchmarks.proxy import GuestBenchmark, ProxySimulator, hold, python_command
from quickroll.interfaces.errors import MAX_STEPS, QuickrollError, install_command, require_range
from quickroll.interfaces.records import VULKAN_DEVICE, Array, Renderer, Task
from quickroll.interfaces.scoring import SUCCESS_AT_END, Scoring
from quickroll.interfaces.simulation import Simulator
from quickroll.process.guest import ask_once
from quickroll.process.vulkan import choose_vulkan
from quickroll.settings.flags import comma_list

HOW_TO_INSTALL = (
    f"Add the extra 'maniskill' with `{install_command('quickroll[maniskill]')}`, or run "
    "`pip install mani-skill` in another environment and pass --env.python=PATH/TO/bin/python."
)
# The step limits of the table-top tasks that need no download. Asking ManiSkill for one costs an import of PyTorch.
STEP_LIMITS = {
    "PickCube-v1": 50,
    "PushCube-v1": 50,
    "PullCube-v1": 50,
    "PokeCube-v1": 50,
    "StackCube-v1": 50,
    "StackPyramid-v1": 250,
    "LiftPegUpright-v1": 50,
    "PegInsertionSide-v1": 100,
    "PlaceSphere-v1": 50,
    "PlugCharger-v1": 200,
    "PullCubeTool-v1": 100,
    "PushT-v1": 100,
    "RollBall-v1": 80,
    "TwoRobotPickCube-v1": 100,
    "TwoRobotStackCube-v1": 100,
}
# ManiSkill's port of SimplerEnv's Bridge tasks, each with its name there.
BRIDGE = {
    "PutCarrotOnPlateInScene-v1": "carrot",
    "PutSpoonOnTableClothInScene-v1": "spoon",
    "StackGreenCubeOnYellowCubeBakedTexInScene-v1": "stack",
    "PutEggplantInBasketScene-v1": "eggplant",
}
ON_CPU_PHYSICS = (
    "The physics backend is physx_cpu. ManiSkill's authors say to evaluate on the backend of the demonstrations, so a "
    "policy that has learnt from physx_cuda may score differently here."
)
SET_BY_QUICKROLL = ("num_envs", "sim_backend", "render_backend", "obs_mode", "control_mode", "max_episode_steps")


@dataclass(frozen=True)
class ManiSkill(GuestBenchmark):
    """ManiSkill 3 on CPU physics. It has no one protocol, so give the control mode and step limit of your paper.

    Attributes:
        task: ManiSkill's ids, separated by commas, such as `PickCube-v1,StackCube-v1`.
        control_mode: One of the robot's controllers, such as `pd_ee_delta_pose`. By default it is the task's own,
            which for the Panda is `pd_joint_delta_pos`.
        obs_mode: `rgb` gives the cameras and what the robot knows. `state` gives no camera, and the objects' poses.
        observation_height: The height of every camera's frames, in place of the task's own.
        observation_width: The width of every camera's frames, in place of the task's own.
        episode_length: The step limit, in place of the task's own.
        success_at: Whether success counts at `any step` (ManiSkill's success once) or only at the `last step` (its
            success at end). The other figure is printed beside the score.
        instruction: The text that the policy gets. By default it is the task's name in words, such as `pick cube`.
        kwargs: More arguments for `gymnasium.make`, as in `--env.kwargs='{"robot_uids": "panda_wristcam"}'`.
    """

    task: str = "PickCube-v1"
    control_mode: str | None = None
    obs_mode: Literal["rgb", "state"] = "rgb"
    observation_height: int | None = None
    observation_width: int | None = None
    episode_length: int | None = None
    success_at: Literal["any step", "last step"] = "any step"
    instruction: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)

    packages = ("mani_skill", "sapien")
    not_in_experiment = ("task", "python", "success_at")  # The run itself records `success_at`.
    uses_opengl = True
    has_expert = True
    worker_gigabytes = 1.2
    how_to_install = HOW_TO_INSTALL

    def __post_init__(self) -> None:
        require_range("--env.observation_height", self.observation_height, 1, MAX_PIXELS)
        require_range("--env.observation_width", self.observation_width, 1, MAX_PIXELS)
        require_range("--env.episode_length", self.episode_length, 1, MAX_STEPS)
        for name in sorted(self.kwargs.keys() & SET_BY_QUICKROLL):
            raise QuickrollError(
                f"--env.kwargs cannot set {name}. quickroll runs one environment a worker on CPU physics, and has "
                "--env.obs_mode, --env.control_mode, --env.episode_length and --eval.render_device for the rest."
            )

    def tasks(self) -> list[Task]:
        if not (typed := comma_list(self.task)):
            raise QuickrollError("Name a task, as in --env.task=PickCube-v1. `quickroll list maniskill` shows some.")
        return [self._task(name, limit) for name, limit in dict(map(self._look_up, typed)).items()]

    def catalog(self) -> list[Task]:
        return [self._task(name, limit) for name, limit in STEP_LIMITS.items()]

    def _look_up(self, typed: str) -> tuple[str, int]:
        typed = typed if re.search(r"[-_ ]v\d+$", typed.lower()) else f"{typed}-v1"
        limits: Mapping[str, int] = STEP_LIMITS | dict.fromkeys(BRIDGE, 0)
        if typed.lower() not in map(str.lower, limits):
            limits = ask_once(python_command(self.python), step_limits)
        name = match_name(typed, list(limits), "ManiSkill task", "`quickroll list maniskill` shows the common ones.")
        if name in BRIDGE:
            raise QuickrollError(
                f"--env.type=maniskill does not run {name} or ManiSkill's other Bridge tasks. Run SimplerEnv's own, on "
                f"which papers report, with --env.type=simpler --env.task={BRIDGE[name]}."
            )
        return name, limits[name]

    def _task(self, name: str, limit: int) -> Task:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition("-")[0]).lower()
        return Task(name, name, 0, self.instruction or words, self.episode_length or limit)

    def simulator(self, task: Task) -> Simulator:
        size = {"height": self.observation_height, "width": self.observation_width}
        cameras = {name: pixels for name, pixels in size.items() if pixels} | self.kwargs.get("sensor_configs", {})
        arguments = self.kwargs | {"sensor_configs": cameras, "render_backend": os.environ.get(VULKAN_DEVICE) or "gpu"}
        arguments |= {
            "control_mode": self.control_mode and self.control_mode.strip().lower(),
            "obs_mode": self.obs_mode,
        }
        return ManiSkillSimulator(hold(self.python, ManiSkillTask, task.name, arguments))

    def scoring(self) -> Scoring:
        other = other_success(self.success_at)
        return Scoring(bounds={other: (0, 1)}, columns=[other], success_at=self.success_at)

    def conditions(self) -> list[str]:
        return [ON_CPU_PHYSICS]

    def choose_renderer(self, device: str, stored: str | None, card: int) -> Renderer:
        return choose_vulkan(device, stored, card)


class ManiSkillSimulator(ProxySimulator[ManiSkillTask]):
    def measures(self) -> dict[str, float]:
        return super().measures() | {SUCCESS_AT_END: float(self._latest["success"])}

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        frame: Array | None = super().picture(seen) if self.cameras else self._held.picture()
        return frame

    def hold_action(self) -> Array:
        action: Array = self._held.hold_action()
        return action
