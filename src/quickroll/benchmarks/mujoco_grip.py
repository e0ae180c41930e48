"""Whether a two-fingered gripper holds something."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quickroll.interfaces.records import Array

LEAST_FORCE = 1.0  # Newtons, with which a finger's motor must be closing it.
LEAST_GAP = 0.0005  # Metres. Contacts are soft, so fingers that are shut can sink into an object.
LEAST_COSINE = 0.5  # A contact's normal lies within 60° of the direction in which the finger closes.


class Finger(NamedTuple):
    geoms: Sequence[int]
    joint: str  # Its slide joint.
    closing: int  # 1 if the joint's position grows as the finger closes, and -1 if it shrinks.


class Grip:
    """A grasp is an object that both fingers squeeze between their inner sides.

    Touching it with both fingers is not enough: a closed hand does that when it comes down on the object.
    """

    def __init__(self, model: Any, fingers: Sequence[Finger], least_gap: float) -> None:
        """The hand counts as shut, and so as empty, when its fingers have less than `least_gap` left to go."""
        self._least_gap = least_gap
        self._fingers = [
            (np.isin(np.arange(model.ngeom), finger.geoms), model.joint(finger.joint), finger.closing)
            for finger in fingers
        ]

    def held(self, data: Any, owners: Array) -> set[int]:
        """The objects in its grasp. `owners` has the number of the object that each geom belongs to."""
        if sum(_travel_left(data, joint, closing) for _, joint, closing in self._fingers) < self._least_gap:
            return set()
        pressed = []
        for is_own, joint, closing in self._fingers:
            if closing * data.qfrc_actuator[joint.dofadr[0]] < LEAST_FORCE:
                return set()
            pairs = data.contact.geom
            # A normal points from a contact's first geom to its second.
            cosines = data.contact.frame[:, :3] @ data.xaxis[joint.id] * closing
            presses = is_own[pairs] & (cosines[:, None] * (1, -1) > LEAST_COSINE)
            pressed.append(set(owners[pairs[:, ::-1][presses]].tolist()))
        return set.intersection(*pressed)


def _travel_left(data: Any, joint: Any, closing: int) -> float:
    return float(max(closing * (joint.range - data.qpos[joint.qposadr[0]])))
