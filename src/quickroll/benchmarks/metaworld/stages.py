"""How far a Meta-World episode has come: near its object, with it grasped, or with it placed."""

import math
from collections.abc import Mapping
from typing import Any

from quickroll.core.records import PROGRESS, Array

NEAR = 0.1  # Metres from the fingertips. Meta-World's own `near_object` means something else in each task.
NO_OBJECT = ("reach",)
# Their `grasp_success` is a constant, or their scripted expert succeeds without it.
NO_GRASP = (*("button", "coffee-button", "dial", "door", "drawer", "faucet", "handle-press", "plate", "window"),)


def stages(task: str, fingertips: Array, thing: Array, info: Mapping[str, Any]) -> dict[str, float]:
    """A later stage counts for those before it."""
    placed = bool(info["success"])
    near = placed or math.dist(fingertips, thing) < NEAR
    reached = {"near": near, "grasped": placed or (near and bool(info["grasp_success"])), "placed": placed}
    if task.startswith(NO_GRASP + NO_OBJECT):
        del reached["grasped"]
    if task.startswith(NO_OBJECT):
        del reached["near"]
    return {**reached, PROGRESS: sum(reached.values()) / len(reached)}
