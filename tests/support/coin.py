"""`--env.type=coin`: episodes of one step, whose chance of success is known."""

from dataclasses import dataclass

import numpy as np

import quickroll


@dataclass(frozen=True)
class Coin(quickroll.Benchmark):
    """An episode succeeds if its start's luck is below `ease` plus the first value of the action."""

    task: str = "a"  # A task such as "near/a" is in the group "near".
    ease: float = 0.5
    init_states: int = 0
    broken: int = -1  # The index of an episode that always raises.
    headline: str = "success"  # Or "margin", which lies between -2 and 2, or "return".
    only_group: str = ""  # If set, the action counts only in this group, and counts against the policy in the others.

    packages = ("quickroll-standins",)
    not_in_experiment = ("task", "broken")

    def tasks(self):
        names = self.task.split(",")
        groups = [name.rpartition("/")[0] or "coin" for name in names]
        return [
            quickroll.Task(name, group, ord(name[-1]), "toss", 1, init_states=self.init_states or None)
            for name, group in zip(names, groups, strict=True)
        ]

    def scoring(self):
        return quickroll.Scoring(self.headline, {"margin": (-2, 2)})

    def simulator(self, task):
        return CoinSimulator(self, task)


class CoinSimulator(quickroll.Simulator):
    cameras, fps, action_bounds = {}, 1, (np.full(1, -1.0), np.full(1, 1.0))

    def __init__(self, flags, task):
        self._flags, self._task = flags, task

    def reset(self, index, seed):
        if index == self._flags.broken:
            raise RuntimeError("the coin is lost")
        start = index % self._flags.init_states if self._flags.init_states else seed
        self._luck = np.random.default_rng([start, *self._task.name.encode()]).random()

    def step(self, action):
        sign = 1 if self._flags.only_group in ("", self._task.group) else -1
        self._margin = self._flags.ease + sign * float(action[0]) - self._luck
        return quickroll.Step(self._margin, self._margin > 0, True)

    def measures(self):
        return {"margin": self._margin}

    def state(self):
        return {"agent_pos": np.zeros(1)}

    def render(self, camera):
        raise AssertionError


class Thrower(quickroll.Policy):
    """`--policy.entry=tests.support.coin:Thrower`."""

    def __init__(self, skill: float = 0, note: str = ""):
        self._skill = skill

    def act(self, observations, memories):
        return [[self._skill]] * len(observations)


COIN = [
    "--env.type=coin",
    "--policy.entry=tests.support.coin:Thrower",
    "--eval.video=none",
    "--eval.use_async_envs=false",
]


def toss(output_dir, skill=0, env=None, **options):
    policy = {"entry": "tests.support.coin:Thrower", "skill": skill}
    options = {"video": "none", "use_async_envs": False} | options
    return quickroll.evaluate(policy, {"type": "coin"} | (env or {}), output_dir=output_dir, **options)
