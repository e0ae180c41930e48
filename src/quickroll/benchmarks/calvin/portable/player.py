"""CALVIN's protocol: subtasks follow each other in one scene, until the first that is not solved in time."""

from __future__ import annotations

from math import pi
from typing import Any

import numpy as np

from quickroll.benchmarks.calvin.portable.expert import Expert
from quickroll.benchmarks.calvin.portable.world import World

FPS = 30
SUBTASK_STEPS = 360
LENGTH = "average length"
# Only the random policy keeps to these. No action is clipped.
RELATIVE_BOUNDS = [-1] * 7, [1] * 7
ABSOLUTE_BOUNDS = [-0.4, -0.5, 0.3, -pi, -pi, -pi, -1], [0.4, 0.1, 0.8, pi, pi, pi, 1]


def solved(number: int) -> str:
    """The measure of whether a chain got at least this far."""
    return f"solved {number}"


class ChainPlayer:
    """The object behind a `ProxySimulator`."""

    def __init__(self, use_egl: bool, is_absolute: bool, subtask_steps: int = SUBTASK_STEPS) -> None:
        self._world, self._is_absolute, self._subtask_steps = World(use_egl), is_absolute, subtask_steps
        self._expert: Expert | None = None

    def choose(self, robot: Any, scene: Any, subtasks: list[str], sentences: list[str]) -> None:
        self._start, self._subtasks, self._sentences = (robot, scene), subtasks, sentences

    def reset(self, index: int, seed: int) -> dict[str, Any]:
        self._world.start(*self._start)
        self._length = 0
        self._begin_subtask()
        low, high = np.array(ABSOLUTE_BOUNDS if self._is_absolute else RELATIVE_BOUNDS, np.float32)
        return {
            "cameras": {f"pixels/{name}": (*shape, 3) for name, shape in self._world.shapes.items()},
            "sensors": {f"depth/{name}": shape for name, shape in self._world.shapes.items()},
            "low": low,
            "high": high,
            "fps": FPS,
            "prompt": self._sentences[0],
        }

    def step(self, action: Any) -> dict[str, Any]:
        # The environment takes only +1 and -1 for the gripper. This is the rule of the authors' own wrapper.
        action[6] = gripper = 1 if action[6] > 0 else -1
        self._world.step((action[:3], action[3:6], gripper) if self._is_absolute else action)
        self._steps += 1
        subtask, total = self._subtasks[self._length], len(self._subtasks)
        is_solved = self._world.has_solved(subtask)
        if is_solved:
            self._length += 1
            self._begin_subtask()
        return {
            "reward": is_solved,
            "success": self._length == total,
            "done": self._length == total or self._steps == self._subtask_steps,
            "prompt": self._sentences[min(self._length, total - 1)],
            "measures": {
                LENGTH: self._length,
                "progress": self._length / total,
                **{solved(number): self._length >= number for number in range(1, total + 1)},
                f"subtask/{subtask}": is_solved,
            },
        }

    def state(self) -> dict[str, Any]:
        return dict(zip(("agent_pos", "environment_state"), self._world.state()))

    def render(self, camera: str) -> Any:
        kind, _, name = camera.partition("/")
        colours, depth = self._world.look(name)
        return depth if kind == "depth" else colours

    def expert_action(self) -> Any:
        robot, scene = self._world.state()
        self._expert = self._expert or Expert(self._subtasks[self._length], robot, scene)
        if self._is_absolute:
            return self._expert.absolute_action(robot)
        return self._expert.relative_action(robot, self._world.target())

    def close(self) -> None:
        self._world.close()

    def _begin_subtask(self) -> None:
        self._world.begin_subtask()
        self._steps = 0
        self._expert = None
