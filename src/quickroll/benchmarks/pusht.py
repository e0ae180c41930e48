"""PushT."""

import contextlib
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from quickroll.benchmarks.lerobot_fields import MAX_PIXELS, NO_EFFECT, MirroredBenchmark, gym_task, match_name
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import MAX_STEPS, require_range
from quickroll.interfaces.records import PROGRESS, Array, Observation, Step, Task
from quickroll.interfaces.scoring import MAX_REWARD, Scoring
from quickroll.interfaces.simulation import Simulator, installed_versions

FRAME_SIZE = 96


@dataclass(frozen=True)
class PushT(MirroredBenchmark):
    """PushT: push a T-shaped block onto its target, in two dimensions.

    Attributes:
        task: PushT-v0 is the only task.
        episode_length: The step limit.
        obs_type: What the policy gets.
        visualization_width: The width of the frames that are drawn for a video.
        visualization_height: The height of the frames that are drawn for a video.
        observation_width: The policy's frames are always 96×96, as in LeRobot. Another value is refused.
        observation_height: The same holds for the height.
        instruction: A prompt to give the policy in place of LeRobot's.
    """

    task: str = "PushT-v0"
    fps: int = 10
    episode_length: int = 300
    obs_type: Literal["pixels_agent_pos", "environment_state_agent_pos", "pixels", "state"] = "pixels_agent_pos"
    visualization_width: int = 384
    visualization_height: int = 384
    observation_width: int = 384  # LeRobot declares this size and does not pass it on: frames are 96×96.
    observation_height: int = 384
    instruction: str | None = None

    lerobot_type = "pusht"
    shares_a_process = True
    packages = ("gym-pusht", "pymunk", "pygame")
    not_in_experiment = (
        *NO_EFFECT,
        "instruction",  # It is the task's text.
        *("fps", "visualization_width", "visualization_height", "observation_width", "observation_height"),
    )
    worker_gigabytes = 0.2

    def __post_init__(self) -> None:
        require_range("--env.episode_length", self.episode_length, 1, MAX_STEPS)
        require_range("--env.visualization_width", self.visualization_width, 96, MAX_PIXELS)
        require_range("--env.visualization_height", self.visualization_height, 96, MAX_PIXELS)

    def tasks(self) -> list[Task]:
        name = match_name(self.task, [PushT.task], "PushT task")
        return [gym_task(self.lerobot_type, name, self.instruction, self.episode_length)]

    def versions(self) -> dict[str, str]:
        """pygame and pygame-ce install into the same folder and draw other frames, so the module itself is asked."""
        versions = installed_versions(["gym-pusht", "pymunk"])
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        with contextlib.suppress(ImportError), warnings.catch_warnings(action="ignore"):  # It uses pkg_resources.
            import pygame.version

            versions["pygame"] = pygame.version.ver + (" (pygame-ce)" if hasattr(pygame, "IS_CE") else "")
        return versions

    def conditions(self) -> list[str]:
        return self._other_length(self.episode_length, PushT.episode_length)

    def idle_flags(self) -> dict[str, str]:
        advice = f"Drop it. The policy's frames are always {FRAME_SIZE}×{FRAME_SIZE}."
        sizes = self._unless_default("observation_height", "observation_width", advice=advice, real=FRAME_SIZE)
        return super().idle_flags() | sizes

    def scoring(self) -> Scoring:
        return Scoring(bounds={MAX_REWARD: (0, 1)}, columns=[MAX_REWARD])

    def simulator(self, task: Task) -> Simulator:
        return PushTSimulator(self)


class PushTSimulator(Simulator):
    def __init__(self, flags: PushT) -> None:
        from gym_pusht.envs import PushTEnv

        self._flags = flags
        self._env = env = PushTEnv(
            obs_type="environment_state_agent_pos",  # So that a step draws nothing.
            visualization_width=flags.visualization_width,
            visualization_height=flags.visualization_height,
        )
        self._draw, env._draw = env._draw, self._draw_once
        self.fps = env.metadata["render_fps"]
        self.action_bounds = env.action_space.low, env.action_space.high
        self.cameras = (
            {"pixels": (env.observation_height, env.observation_width, 3)} if "pixels" in flags.obs_type else {}
        )

    def reset(self, index: int, seed: int) -> None:
        self._env._last_action = None  # Videos mark it.
        self._observation, _ = self._env.reset(seed=seed)
        self._screen: Any = None
        self._share = self._coverage = self._best_coverage = 0.0

    def step(self, action: Array) -> Step:
        self._observation, reward, terminated, _, info = self._env.step(action)
        self._screen, self._share = None, float(reward)
        self._coverage = float(info["coverage"])
        self._best_coverage = max(self._best_coverage, self._coverage)
        return Step(lerobot().reward(reward), bool(info["is_success"]), bool(terminated))

    def measures(self) -> dict[str, float]:
        """The reward is the share covered of the 95% that a success takes."""
        return {PROGRESS: self._share, "coverage": self._best_coverage, "final coverage": self._coverage}

    def hold_action(self) -> Array:
        return np.array(self._observation["agent_pos"], np.float32)

    def state(self) -> Observation:
        if self._flags.obs_type == "state":  # The agent's position, and the block's position and angle.
            block = self._env.block
            return {"agent_pos": np.array([*self._env.agent.position, *block.position, block.angle % (2 * np.pi)])}
        return {key: value for key, value in self._observation.items() if key in self._flags.obs_type}

    def _draw_once(self) -> Any:
        """For the camera and the video alike, and with three bytes a pixel, which NumPy copies in one go."""
        import pygame

        if self._screen is None:
            drawn = self._draw()
            self._screen = pygame.image.frombuffer(pygame.image.tobytes(drawn, "RGB"), drawn.get_size(), "RGB")
        return self._screen

    def render(self, camera: str) -> Array:
        return np.asarray(self._env._render())

    def picture(self, seen: Mapping[str, Array]) -> Array:
        return np.asarray(self._env.render())
