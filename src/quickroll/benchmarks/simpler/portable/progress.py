"""How much of a SimplerEnv task is done, from 0 to 1. It only reads the scene."""

from __future__ import annotations

from typing import Any

import numpy as np

GRASPED = "grasped"
SHORT_OF_SUCCESS = 0.95
NEAR = 0.05  # Metres from the hand to the object's centre.
MOVED = 0.1  # Of the way that a drawer has to go.
OPEN, SHUT = 0.15, 0.05  # How far a drawer is out, in metres, when it counts as open or as closed.


class Progress:
    """A task with an object has three equal stages: reach it, grasp it, and bring it to its goal or lift it."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._object = getattr(env, "episode_source_obj", None) or getattr(env, "obj", None)
        self._goal = getattr(env, "episode_target_obj", None) or getattr(env, "drawer_link", None)
        self._first_reach = self._apart(env.tcp) if self._object else np.inf
        self._first_gap = self._apart(self._goal) if self._goal else np.inf
        self._first_out = self._drawer() if hasattr(env, "art_obj") else None

    def measures(self, info: dict[str, Any]) -> dict[str, Any]:
        """The truth values are milestones, in the order in which they are reached."""
        measures: dict[str, Any] = {}
        parts = []
        if self._first_out is not None:
            parts.append(self._drawer_moved())
            measures["moved the drawer"] = parts[0] > MOVED
        if self._object:
            is_held = bool(info.get("is_grasped", False) or self._env.agent.check_grasp(self._object))
            measures.update({"near": is_held or self._apart(self._env.tcp) < NEAR, GRASPED: is_held})
            parts.append(self._object_moved(is_held))
        return {**measures, "progress": 1.0 if info["success"] else min(SHORT_OF_SUCCESS, float(np.mean(parts)))}

    def _drawer_moved(self) -> float:
        assert self._first_out is not None
        wanted = SHUT if self._first_out > OPEN else OPEN
        return _share((self._drawer() - self._first_out) / (wanted - self._first_out))

    def _object_moved(self, is_held: bool) -> float:
        if not is_held:
            return _share(1 - self._apart(self._env.tcp) / self._first_reach) / 3
        return (2 + (_share(1 - self._apart(self._goal) / self._first_gap) if self._goal else 0)) / 3

    def _drawer(self) -> float:
        return float(self._env.art_obj.get_qpos()[self._env.joint_idx])

    def _apart(self, other: Any) -> float:
        return float(np.linalg.norm(self._object.pose.p - other.pose.p))  # type: ignore[union-attr]


def _share(value: float) -> float:
    return min(1.0, max(0.0, value))
