"""Benchmarks as users write them, which go wrong if a run keeps more episodes under way than they can bear."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.standins import StandIn, Toy, ToySimulator
from tests.support.cards import DrawnToy


class WindySimulator(ToySimulator):
    def reset(self, index, seed):
        np.random.seed(seed)
        super().reset(index, seed)

    def step(self, action):
        return super().step(action + np.random.normal(size=2))


@dataclass(frozen=True)
class Windy(Toy):
    def simulator(self, task):
        return WindySimulator(self, task)


@dataclass(frozen=True)
class Jointed(Toy):
    gripper_index: int = 7  # Among the robot's joints.


class FlickeringSimulator(ToySimulator):
    def step(self, action):
        for marker in Path().glob("fault*"):
            marker.unlink()
            raise RuntimeError("Offscreen framebuffer is not complete")
        return super().step(action)


@dataclass(frozen=True)
class Flickering(DrawnToy):
    """It fails to draw once for each file named fault*."""

    shares_a_process = False

    def simulator(self, task):
        return FlickeringSimulator(self, task)


@dataclass(frozen=True)
class Heavy(Toy):
    """Its workers take far more memory than it says."""

    worker_gigabytes = 0.001
    shares_a_process = False


class Batching(StandIn):
    """With a batch of one, the policy would be full with one episode, and the run would add no more."""

    def load(self, context):
        super().load(context).batch_size = 16
        return self
