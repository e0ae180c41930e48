"""The toy benchmark as a LeRobot environment, so that stock `rollout` can play it."""

from dataclasses import dataclass
from functools import partial

import gymnasium as gym
from lerobot.envs import EnvConfig

from bench.standins import Toy
from quickroll.interfaces.observations import nest
from tests.support.plugin.environment import PluginConfig, Slider


class ToyEnv(Slider):
    def __init__(self, toy, task):
        super().__init__(task.text, "")
        self.simulator, self._max_episode_steps = toy.simulator(task), task.max_steps
        self.action_space = gym.spaces.Box(-1, 1, (toy.axes,))
        self.observation_space["agent_pos"] = gym.spaces.Box(-9, 9, (toy.axes,), float)

    def reset(self, seed=None, options=None):
        self.simulator.reset(0, seed)
        return self.observe(), {}

    def step(self, action):
        reward, success, done = self.simulator.step(action)
        return self.observe(), reward, done, False, {"is_success": success}

    def observe(self):
        return nest(self.simulator.state() | {"pixels/view0": self.simulator.render("pixels/view0")})


@EnvConfig.register_subclass("toy_in_lerobot")
@dataclass
class ToyConfig(PluginConfig):
    text: str = ""
    steps: int = Toy.steps
    axes: int = Toy.axes

    def __post_init__(self):
        self.toy = Toy(self.task, text=self.text, steps=self.steps, axes=self.axes)
        self.task = "toy"  # LeRobot takes `task` to list the groups.

    def factories(self):
        return {"toy": {task.id: partial(ToyEnv, self.toy, task) for task in self.toy.tasks()}}
