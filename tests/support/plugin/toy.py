"""The toy benchmark as a LeRobot environment, so that stock `rollout` can play it."""

from dataclasses import dataclass
from functools import partial

from lerobot.envs import EnvConfig

from bench.standins import Toy
from quickroll.core.observations import nest
from tests.support.plugin.environment import PluginConfig, Slider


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
class ToyConfig(PluginConfig):
    text: str = ""

    def __post_init__(self):
        self.toy, self.task = Toy(self.task, text=self.text), "toy"  # LeRobot takes `task` to list the groups.

    def factories(self):
        return {"toy": {task.id: partial(ToyEnv, self.toy, task) for task in self.toy.tasks()}}
