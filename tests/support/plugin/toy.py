"""The toy benchmark as a LeRobot environment, so that stock `rollout` can play it."""

from dataclasses import dataclass

import gymnasium as gym
from lerobot.envs import EnvConfig

from bench.standins import Toy
from quickroll.core.observations import nest
from tests.support.plugin.environment import Slider, SliderConfig


class ToyEnv(Slider):
    def __init__(self, toy, task):
        super().__init__(task.text, "")
        self.simulator, self._max_episode_steps = toy.simulator(task), task.max_steps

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
class ToyConfig(SliderConfig):
    text: str = ""

    def create_envs(self, n_envs, use_async_envs=False):
        toy = Toy(self.task, text=self.text)
        return {"toy": {task.id: gym.vector.SyncVectorEnv([lambda t=task: ToyEnv(toy, t)]) for task in toy.tasks()}}
