import sys
from dataclasses import dataclass, field
from functools import partial

import gymnasium as gym
import numpy as np
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.envs import EnvConfig


class Slider(gym.Env):
    """It remembers its earlier episodes, as some real ones do."""

    _max_episode_steps = 10

    def __init__(self, task, quirk):
        self.task = self.task_description = task
        self.quirk, self.resets, self.render_mode = quirk, 0, "rgb_array"
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        pixels = gym.spaces.Dict({"view0": gym.spaces.Box(0, 255, (48, 48, 3), np.uint8)})
        self.observation_space = gym.spaces.Dict({"pixels": pixels, "agent_pos": gym.spaces.Box(-9, 9, (2,), float)})

    def reset(self, seed=None, options=None):
        generator = np.random.default_rng({"ignores seed": None, "starts alike": 0}.get(self.quirk, seed))
        self.position = generator.uniform(-0.5, 0.5, 2) + self.resets * (self.quirk != "starts alike")
        self.resets += 1
        if self.quirk == "rewords":
            self.task_description = f"{self.task} {'!' * (seed % 5)}"
        return self.observe(), {}

    def step(self, action):
        self.position = self.position + 0.1 * action
        success = bool(self.position[0] > 0.4)
        return (
            self.observe(),
            self.position[0],
            success,
            False,
            {} if self.quirk == "no flag" else {"is_success": success, "metrics": {"height": self.position[1]}},
        )

    def observe(self):
        return {"pixels": {"view0": self.render()}, "agent_pos": self.position}

    def render(self):
        return np.full((48, 48, 3), int(self.position.sum() * 100) % 256, np.uint8)


@dataclass
class PluginConfig(EnvConfig):
    """One whose `factories` serve either version of LeRobot."""

    task: str = "near,far"
    quirk: str = ""
    features: dict[str, PolicyFeature] = field(
        default_factory=lambda: {
            "action": PolicyFeature(FeatureType.ACTION, (2,)),
            "view0": PolicyFeature(FeatureType.VISUAL, (48, 48, 3)),
        }
    )
    features_map: dict[str, str] = field(
        default_factory=lambda: {"action": "action", "view0": "observation.images.view0"}
    )

    @property
    def gym_kwargs(self):
        return {}

    def sim_settings(self):
        return {"type": "plugin", "task": self.task, "kwargs": {"factories": self.factories}}

    if not hasattr(EnvConfig, "sim_settings"):

        def create_envs(self, n_envs, use_async_envs=False):
            return {
                group: {number: gym.vector.SyncVectorEnv([make] * n_envs) for number, make in members.items()}
                for group, members in self.factories().items()
            }


def env_fns(task, n_envs, factories):
    return {
        group: {number: [make] * n_envs for number, make in members.items()} for group, members in factories().items()
    }


if hasattr(EnvConfig, "sim_settings"):
    from lerobot.sim.integrations.utils import canonical_observation  # noqa: F401

    sys.modules["lerobot.sim.integrations.plugin"] = sys.modules[__name__]


@EnvConfig.register_subclass("slider")
@dataclass
class SliderConfig(PluginConfig):
    def factories(self):
        return {task: {0: partial(Slider, task, self.quirk)} for task in self.task.split(",")}
