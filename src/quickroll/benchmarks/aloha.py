"""ALOHA."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from quickroll.benchmarks.lerobot_fields import NO_EFFECT, MirroredBenchmark, gym_task, match_name
from quickroll.interfaces.errors import MAX_STEPS, require_range
from quickroll.interfaces.observations import fitted
from quickroll.interfaces.records import PROGRESS, Array, Observation, Step, Task
from quickroll.interfaces.simulation import Simulator

TASKS = {"AlohaInsertion-v0": "insertion", "AlohaTransferCube-v0": "transfer_cube"}
HEIGHT, WIDTH = 480, 640
STAGES = 4  # The reward counts them.


@dataclass(frozen=True)
class Aloha(MirroredBenchmark):
    """ALOHA: two arms insert a peg or hand over a cube.

    Attributes:
        task: AlohaInsertion-v0 or AlohaTransferCube-v0.
        episode_length: The step limit.
        obs_type: Whether the policy gets the joint positions as well as the frame.
        observation_height: Frames are always 480 pixels high and 640 wide, as in LeRobot. Another value is refused.
        observation_width: The same holds for the width.
        instruction: A prompt to give the policy in place of LeRobot's.
    """

    task: str = "AlohaInsertion-v0"
    fps: int = 50
    episode_length: int = 400
    obs_type: Literal["pixels", "pixels_agent_pos"] = "pixels_agent_pos"
    observation_height: int = HEIGHT  # LeRobot does not pass the size on.
    observation_width: int = WIDTH
    instruction: str | None = None

    lerobot_type = "aloha"
    shares_a_process = True
    packages = ("gym-aloha", "dm-control", "mujoco")
    not_in_experiment = (*NO_EFFECT, "instruction", "fps", "observation_height", "observation_width")
    uses_opengl = True
    worker_gigabytes = 0.7

    def __post_init__(self) -> None:
        require_range("--env.episode_length", self.episode_length, 1, MAX_STEPS)

    def tasks(self) -> list[Task]:
        name = match_name(self.task, list(TASKS), "ALOHA task")
        return [task for task in self.catalog() if task.name == name]

    def experiment(self) -> dict[str, Any]:
        return super().experiment() | {"task": self.tasks()[0].name}  # Both may be aloha_0, so a folder holds one.

    def conditions(self) -> list[str]:
        return self._other_length(self.episode_length, Aloha.episode_length)

    def idle_flags(self) -> dict[str, str]:
        advice = f"Drop it. The frames are always {HEIGHT} pixels high and {WIDTH} wide."
        return super().idle_flags() | self._unless_default("observation_height", "observation_width", advice=advice)

    def catalog(self) -> list[Task]:
        return [gym_task(self.lerobot_type, name, self.instruction, self.episode_length) for name in TASKS]

    def simulator(self, task: Task) -> Simulator:
        return AlohaSimulator(TASKS[task.name], self.obs_type != "pixels")


class AlohaSimulator(Simulator):
    has_sketches = True

    def __init__(self, task: str, with_state: bool) -> None:
        from gym_aloha.env import AlohaEnv

        self._env = env = AlohaEnv(task, obs_type="pixels_agent_pos")
        self._with_state = with_state
        self.fps = env.metadata["render_fps"]
        self.action_bounds = env.action_space.low, env.action_space.high
        self.cameras = {"pixels/top": (HEIGHT, WIDTH, 3)}
        self._physics = env._env.physics
        self._render = self._physics.render
        self._physics.render = lambda **_: np.empty(0)  # The task draws three cameras at every step.

    def reset(self, index: int, seed: int) -> None:
        self._observation, _ = self._env.reset(seed=seed)
        self._stage = 0.0

    def step(self, action: Array) -> Step:
        self._observation, reward, terminated, _, info = self._env.step(action)
        self._stage = float(reward)
        return Step(float(reward), bool(info["is_success"]), bool(terminated))

    def measures(self) -> dict[str, float]:
        return {PROGRESS: self._stage / STAGES}

    def hold_action(self) -> Array:
        return np.array(self._observation["agent_pos"], np.float32)

    def state(self) -> Observation:
        return {"agent_pos": self._observation["agent_pos"]} if self._with_state else {}

    def render(self, camera: str) -> Array:
        return np.asarray(self._render(height=HEIGHT, width=WIDTH, camera_id="top"))

    def sketch(self, camera: str | None, longest_side: int) -> Array:
        plain = {"shadow": False, "reflection": False}
        return np.asarray(self._render(*fitted((HEIGHT, WIDTH), longest_side), "top", render_flag_overrides=plain))

    def close(self) -> None:
        self._physics.free()
