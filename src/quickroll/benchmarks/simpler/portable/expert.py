"""A scripted expert that reads the objects' poses. It shows that an install can succeed, and is no upper bound."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

UP = np.array([0.0, 0.0, 1.0])
OUT = np.array([1.0, 0.0, 0.0])  # The way in which a drawer opens.


def actions(env: Any) -> Iterator[Any]:
    """Actions of eight values, of which the last asks to end the episode."""
    arm = Arm(env)
    if hasattr(env, "art_obj"):
        yield from _drawer(env, arm)
    elif arm.is_widowx:
        yield from _put_on(env, arm)
    else:
        yield from _pick(env, arm)
    for action in itertools.repeat(arm.still()):
        yield np.append(action[:7], 1)


class Arm:
    """Steers the hand to poses in the world's frame."""

    def __init__(self, env: Any) -> None:
        self._env, self.is_widowx = env, env.robot_uid.startswith("widowx")
        self._rotation = importlib.import_module("scipy.spatial.transform").Rotation
        self.is_closed = False

    def still(self) -> Any:
        gripper = 1 if self.is_closed != self.is_widowx else -1
        return np.array([0, 0, 0, 0, 0, 0, gripper, 0], np.float64)

    def go(self, position: Any, axes: Any, steps: int, speed: float = 0.03) -> Iterator[Any]:
        """`axes` is a rotation matrix. An action moves WidowX's last target, but the Google robot's hand itself."""
        for _ in range(steps):
            base = self._env.agent.robot.pose
            now = self._env.agent.controller.controllers["arm"]._target_pose if self.is_widowx else None
            now = (base * now if now else self._env.tcp.pose).to_transformation_matrix()
            to_base = base.to_transformation_matrix()[:3, :3].T
            turn = self._rotation.from_matrix(axes @ now[:3, :3].T).as_rotvec()
            move, turn = _at_most(position - now[:3, 3], speed), _at_most(turn, 0.3)
            yield np.concatenate([to_base @ move, to_base @ turn, self.still()[6:]])

    def pointing(self, forward: Any, across: Any) -> Any:
        """The hand's axes when it points `forward`, and its fingers close along `across`."""
        across = across - forward * (across @ forward)
        across = across / np.linalg.norm(across)
        across = across if across @ self._env.tcp.pose.to_transformation_matrix()[:3, 1] >= 0 else -across
        if self.is_widowx:
            return np.column_stack([forward, across, np.cross(forward, across)])
        return np.column_stack([np.cross(across, forward), across, forward])

    def grip(self, is_closed: bool, steps: int) -> Iterator[Any]:
        self.is_closed = is_closed
        return itertools.repeat(self.still(), steps)


def _at_most(vector: Any, length: float) -> Any:
    return vector * min(1.0, length / max(float(np.linalg.norm(vector)), 1e-9))


def _narrow_side(env: Any, thing: Any) -> Any:
    """The level direction in which the object is easiest to grasp."""
    box, axes = env.model_db[thing.name]["bbox"], thing.pose.to_transformation_matrix()[:3, :3]
    sizes = np.subtract(box["max"], box["min"]) * np.linalg.norm(axes[:2], axis=0)
    is_round = np.sort(sizes)[-1] < 1.2 * np.sort(sizes)[-2]
    return env.tcp.pose.to_transformation_matrix()[:3, 1] if is_round else np.cross(axes[:, np.argmax(sizes)], UP)


def _put_on(env: Any, arm: Arm) -> Iterator[Any]:
    thing, goal = env.episode_source_obj, env.episode_target_obj
    axes = arm.pointing(-UP, _narrow_side(env, thing))
    yield from arm.go(thing.pose.p + 0.08 * UP, axes, 10)
    yield from arm.go(thing.pose.p - 0.008 * UP, axes, 8, 0.015)
    yield from arm.grip(True, 4)
    yield from arm.go(env.tcp.pose.p + 0.1 * UP, axes, 6)
    height = (env.episode_source_obj_bbox_world[2] + env.episode_target_obj_bbox_world[2]) / 2
    place = goal.pose.p + (height + 0.005) * UP + env.tcp.pose.p - thing.pose.p
    yield from arm.go(place + 0.05 * UP, axes, 11)
    yield from arm.go(place, axes, 6, 0.015)
    yield from arm.grip(False, 3)
    yield from arm.go(place + 0.06 * UP, axes, 5)


def _pick(env: Any, arm: Arm) -> Iterator[Any]:
    thing, goal = getattr(env, "episode_source_obj", None) or env.obj, getattr(env, "episode_target_obj", None)
    forward = (-UP - 0.6 * OUT) / np.hypot(1, 0.6)  # Straight down is out of the arm's reach.
    axes = arm.pointing(forward, _narrow_side(env, thing))
    yield from arm.go(thing.pose.p - 0.15 * forward, axes, 18, 0.15)
    yield from arm.go(thing.pose.p + 0.01 * forward, axes, 14, 0.06)
    yield from arm.grip(True, 6)
    yield from arm.go(env.tcp.pose.p + 0.15 * UP, axes, 8, 0.1)
    if goal:
        place = goal.pose.p + _at_most((thing.pose.p - goal.pose.p) * [1, 1, 0], 0.1)
        yield from arm.go(place * [1, 1, 0] + env.tcp.pose.p * UP, axes, 14, 0.1)


def _drawer(env: Any, arm: Arm) -> Iterator[Any]:
    """The handle is in the middle of the drawer's front."""
    drawer, is_open = env.drawer_obj, env.art_obj.get_qpos()[env.joint_idx] > 0.1
    handle = max(((drawer.pose * shape.get_local_pose()).p for shape in drawer.get_collision_shapes()), key=OUT.dot)
    axes = arm.pointing((-OUT - 0.5 * UP) / np.hypot(1, 0.5), UP)
    yield from arm.grip(is_open, 1)
    yield from arm.go(handle + 0.08 * OUT + 0.04 * UP, axes, 25, 0.15)
    yield from arm.go(handle, axes, 12, 0.06)
    yield from arm.grip(True, 6)
    yield from arm.go(handle + (-0.2 if is_open else 0.22) * OUT, axes, 25, 0.06)
    yield from arm.grip(False, 2)
