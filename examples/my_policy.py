"""quickroll eval --policy.entry=examples/my_policy.py:Wanderer --policy.reach=40 --env.type=pusht"""

import numpy as np

import quickroll


class Wanderer(quickroll.Policy):
    cameras = ()  # It reads none, so none is rendered.
    batch_size = 8

    def __init__(self, reach: float = 20):
        self.reach = reach

    def start(self, seed):
        return np.random.default_rng([seed, 1])  # This episode's memory.

    def act(self, observations, memories):
        steps = [generator.normal(0, self.reach, (10, 2)) for generator in memories]  # A chunk of 10 each.
        return [seen["observation.state"] + own.cumsum(axis=0) for seen, own in zip(observations, steps, strict=True)]
