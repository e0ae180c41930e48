"""A scripted expert that moves the hand through waypoints. It gives tests real successes, and is no baseline."""

from __future__ import annotations

from math import pi
from typing import Any, NamedTuple

import numpy as np

OPEN, CLOSED = 1, -1
FORWARD = pi / 2  # The yaw at which the fingers close from left and right.
SCALES = np.array([0.02] * 3 + [0.05] * 3)  # The metres and radians in a relative action of 1.
SPEED = 0.6
SAFE_HEIGHT = 0.56
BLOCKS = {"red": 6, "blue": 12, "pink": 18}  # Where each one's pose is in the scene's state.
SETTLING_STEPS = 4
MOST_STEPS_A_WAYPOINT = 50


class Waypoint(NamedTuple):
    x: float
    y: float
    z: float
    gripper: int
    yaw: float = FORWARD


class Expert:
    """For one subtask. It plans once, from CALVIN's `robot_obs` and `scene_obs`, and holds still if it has no plan."""

    def __init__(self, subtask: str, robot: Any, scene: Any) -> None:
        self._aim = _pose(Waypoint(robot[0], robot[1], robot[2], OPEN, robot[5]))
        plan = _plan(subtask, robot, scene)
        gripper = CLOSED if subtask.startswith(("place", "stack")) else OPEN
        out_of_the_way = Waypoint(robot[0], min(robot[1], -0.1), max(robot[2], SAFE_HEIGHT), gripper)
        self._waypoints = [out_of_the_way, *plan]
        self._steps = self._steps_there = 0

    def absolute_action(self, robot: Any) -> Any:
        waypoint = self._waypoints[0]
        goal = _pose(waypoint)
        self._aim += (goal - self._aim) / max(1, np.abs((goal - self._aim) / SCALES).max() / SPEED)
        self._steps += 1
        self._steps_there += np.linalg.norm(goal[:3] - robot[:3]) < 0.012 and np.allclose(goal, self._aim)
        if self._waypoints[1:] and (self._steps_there >= SETTLING_STEPS or self._steps >= MOST_STEPS_A_WAYPOINT):
            self._waypoints.pop(0)
            self._steps = self._steps_there = 0
        return np.array([*self._aim, waypoint.gripper], np.float32)

    def relative_action(self, robot: Any, target: Any) -> Any:
        action = self.absolute_action(robot)
        action[:6] = np.clip((action[:6] - target) / SCALES, -1, 1)
        return action


def _pose(waypoint: Waypoint) -> Any:
    return np.array([*waypoint[:3], pi, 0, waypoint.yaw])


def _plan(subtask: str, robot: Any, scene: Any) -> list[Waypoint]:
    words = subtask.split("_")
    slider, drawer = scene[:2]
    if words[-1] == "led":  # It presses twice, as the older simulator needs.
        return [Waypoint(-0.12, -0.12, z, CLOSED) for z in (SAFE_HEIGHT, 0.465, 0.52, 0.465)]
    if subtask in ("open_drawer", "close_drawer"):
        y, pull = -0.215 - drawer, -0.17 if words[0] == "open" else 0.17
        return [
            Waypoint(0.18, y, SAFE_HEIGHT, CLOSED),
            Waypoint(0.18, y, 0.355, CLOSED),
            Waypoint(0.18, y + pull, 0.355, CLOSED),
        ]
    if words[:2] == ["move", "slider"]:
        sign = -1 if words[2] == "left" else 1
        x = 0.04 - slider - 0.045 * sign
        return [
            Waypoint(x, -0.1, 0.55, CLOSED),
            Waypoint(x, 0.0, 0.55, CLOSED),
            Waypoint(x + 0.21 * sign, 0.0, 0.55, CLOSED),
        ]
    if subtask == "place_in_drawer":
        y = -0.05 - drawer
        return [Waypoint(0.18, y, SAFE_HEIGHT, CLOSED), Waypoint(0.18, y, 0.4, CLOSED), Waypoint(0.18, y, 0.4, OPEN)]
    if words[1] in BLOCKS and words[-1] != "slider":
        return _plan_for_a_block(words[0], words[-1], scene[BLOCKS[words[1]] :][:6])
    return []


def _plan_for_a_block(verb: str, side: str, pose: Any) -> list[Waypoint]:
    x, y, z = pose[:3]
    sign = -1 if side == "left" else 1
    if verb == "push":
        behind = x - 0.07 * sign
        return [
            Waypoint(behind, y, SAFE_HEIGHT, CLOSED),
            Waypoint(behind, y, z, CLOSED),
            Waypoint(x + 0.12 * sign, y, z, CLOSED),
        ]
    yaw = pose[5] % pi
    grasp = [Waypoint(x, y, SAFE_HEIGHT, OPEN, yaw), Waypoint(x, y, z, OPEN, yaw), Waypoint(x, y, z, CLOSED, yaw)]
    if verb == "lift":
        return [*grasp, grasp[-1], Waypoint(x, y, SAFE_HEIGHT, CLOSED, yaw)]
    return [*grasp, grasp[-1], Waypoint(x, y, z, CLOSED, yaw - 1.3 * sign), Waypoint(x, y, z, OPEN, yaw - 1.3 * sign)]
