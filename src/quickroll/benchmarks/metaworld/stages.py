"""How far a Meta-World episode has come: near its object, with it grasped, or with it placed.

Meta-World's own `near_object` and `grasp_success` mean something else in each task, and in many are constants.
"""

import math
from typing import Any

import numpy as np

from quickroll.benchmarks.mujoco_grip import LEAST_GAP, Finger, Grip
from quickroll.interfaces.records import PROGRESS, Array

NEAR = 0.1  # Metres from the fingertips.
NOTHING = -1
NO_OBJECT = ("reach",)
# Their scripted experts push, press or hook.
NO_GRASP = (
    *("button", "coffee-button", "dial", "door", "drawer", "faucet", "handle", "lever", "plate", "window", "soccer"),
)
GRASPED_SHUT = "box-close"  # Its expert never opens the hand, and lifts the lid with shut fingers sunk into its handle.
LEFT, RIGHT, PALM = 1, 2, 4
HAND = {"leftpad": LEFT, "leftclaw": LEFT, "rightpad": RIGHT, "rightclaw": RIGHT, "hand": PALM, "right_hand": PALM}


class Stages:
    def __init__(self, task: str, model: Any) -> None:
        if task.startswith(NO_OBJECT):
            self._names = ["placed"]
        elif task.startswith(NO_GRASP):
            self._names = ["near", "placed"]
        else:
            self._names = ["near", "grasped", "placed"]
        bodies = model.geom_bodyid
        self._hand_part = np.array([HAND.get(model.body(body).name, 0) for body in bodies])
        is_robot = model.body_rootid[bodies] == model.body_rootid[model.body("hand").id]
        self._can_move = (model.body_weldid[bodies] != 0) & ~is_robot
        self._objects = np.where(self._can_move, model.body_rootid[bodies], NOTHING)
        fingers = [
            Finger(np.flatnonzero(self._hand_part == LEFT).tolist(), "l_close", -1),
            Finger(np.flatnonzero(self._hand_part == RIGHT).tolist(), "r_close", 1),
        ]
        self._grip = Grip(model, fingers, -math.inf if task.startswith(GRASPED_SHUT) else LEAST_GAP)

    def measure(self, env: Any, thing: Array, placed: bool) -> dict[str, float]:
        """A success is full progress, also where the object was pushed to its goal and never grasped."""
        pairs = env.data.contact.geom
        touching = np.bitwise_or.reduce(self._hand_part[pairs] * self._can_move[pairs[:, ::-1]], axis=None)
        near = placed or bool(touching) or math.dist(env.tcp_center, thing) < NEAR
        grasped = bool(touching & LEFT and touching & RIGHT and self._grip.held(env.data, self._objects) - {NOTHING})
        reached = {"near": near, "grasped": grasped, "placed": placed}
        stages = {name: reached[name] for name in self._names}
        return {**stages, PROGRESS: 1.0 if placed else sum(stages.values()) / len(stages)}
