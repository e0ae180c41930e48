"""A whole benchmark for quickroll: move a dot to a goal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from quickroll import Benchmark, QuickrollError, Simulator, Step, Task

GOALS = {"left": (-0.8, 0.0), "right": (0.8, 0.0)}
SIZE = 64


@dataclass(frozen=True)
class Reacher(Benchmark):
    task: str = "left,right"  # --env.task
    tolerance: float = 0.05  # --env.tolerance

    packages = ("quickroll-reacher",)
    has_expert = True

    def tasks(self) -> list[Task]:
        names = [name.strip() for name in self.task.split(",")]
        if unknown := set(names) - GOALS.keys():
            raise QuickrollError(f"Reacher has no task {unknown.pop()!r}. Choose from: {', '.join(GOALS)}.")
        return [Task(name, "reacher", list(GOALS).index(name), f"go to the {name}", max_steps=50) for name in names]

    def simulator(self, task: Task) -> Simulator:
        return ReacherSimulator(np.array(GOALS[task.name]), self.tolerance)


class ReacherSimulator(Simulator):
    def __init__(self, goal: NDArray[np.float64], tolerance: float) -> None:
        self.cameras = {"pixels": (SIZE, SIZE, 3)}
        self.action_bounds = np.full(2, -1.0), np.full(2, 1.0)
        self.fps = 10
        self._goal, self._tolerance = goal, tolerance

    def reset(self, index: int, seed: int) -> None:
        self._position = np.random.default_rng(seed).uniform(-0.5, 0.5, 2)

    def step(self, action: NDArray[np.float32]) -> Step:
        self._position = np.clip(self._position + 0.05 * np.clip(action, -1, 1), -1, 1)
        distance = float(np.linalg.norm(self._goal - self._position))
        return Step(reward=-distance, success=distance < self._tolerance, done=distance < self._tolerance)

    def state(self) -> dict[str, NDArray[np.float64]]:
        return {"agent_pos": self._position}

    def render(self, camera: str) -> NDArray[np.uint8]:
        frame = np.full((SIZE, SIZE, 3), 255, np.uint8)
        for point, colour in ((self._goal, (0, 160, 0)), (self._position, (200, 0, 0))):
            column, row = ((point + 1) / 2 * (SIZE - 4)).astype(int)
            frame[row : row + 4, column : column + 4] = colour
        return frame

    def expert_action(self) -> NDArray[np.float32]:
        return np.clip((self._goal - self._position) / 0.05, -1, 1).astype(np.float32)
