"""A scripted policy that puts the alphabet soup in the basket, which is task 0 of libero_object.

It reads only `observation.state`. In that task's init states the can always stands in the same place, and the
basket within 2 cm of one. It imports only NumPy and is valid Python 3.8, so that it can run in another Python.

    quickroll.evaluate(Script(), libero_script.ENV)
"""

import numpy as np

ENV = {"type": "libero", "task": "libero_object", "task_ids": [0]}
OPEN, CLOSE = -1.0, 1.0
CAN, BASKET = (-0.119, -0.24), (0.0, 0.26)
# How many steps each move takes, where the hand goes, and what the gripper does.
MOVES = [
    (28, (*CAN, 0.17), OPEN),
    (20, (*CAN, 0.045), OPEN),
    (12, (*CAN, 0.045), CLOSE),
    (20, (*CAN, 0.27), CLOSE),
    (48, (*BASKET, 0.27), CLOSE),
    (12, (*BASKET, 0.17), CLOSE),
    (20, (*BASKET, 0.17), OPEN),
]
PLAN = [(target, gripper) for steps, target, gripper in MOVES for _ in range(steps)]
GAIN = 12  # An action of 1 moves the hand by a little over 1 cm.


def action_at(step, hand):
    """The action for an episode's step, with the hand at the position `hand`."""
    target, gripper = PLAN[min(step, len(PLAN) - 1)]
    move = np.clip(GAIN * (np.array(target) - hand), -1, 1)
    return np.array([*move, 0, 0, 0, gripper], np.float32)


class Script:
    """It counts its own steps, so it fails unless it is reset before each episode and plays one at a time."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return action_at(self.steps - 1, observation["observation.state"][:3])
