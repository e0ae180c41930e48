"""The worker's side of SimplerEnv's simulator, whose own code is in `portable`."""

import os
from dataclasses import asdict

import numpy as np

from quickroll.benchmarks.proxy import ProxySimulator, hold
from quickroll.benchmarks.simpler.grids import GOOGLE_ROBOT, RAY_TRACED, cells
from quickroll.benchmarks.simpler.portable.player import Player
from quickroll.interfaces.records import VULKAN_DEVICE, Array, Step, Task
from quickroll.interfaces.scoring import SUCCESS_AT_END


class SimplerSimulator(ProxySimulator[Player]):
    restarts_policy = True

    def __init__(
        self, task: Task, python: str | None, may_terminate: bool, traces_rays: bool, ends_at_success: bool = False
    ) -> None:
        device = os.environ.get(VULKAN_DEVICE, "")
        super().__init__(hold(python, Player, may_terminate, device))
        self._may_terminate, self._traces_rays = may_terminate, traces_rays
        self._ends_at_success = ends_at_success
        self.vary(task)

    def step(self, action: Array) -> Step:
        step = super().step(action)
        return step._replace(done=True) if step.success and self._ends_at_success else step

    def vary(self, task: Task) -> None:
        self._start = cells()[task.name].start
        start = asdict(self._start)
        for name in () if self._traces_rays else RAY_TRACED:
            start["arguments"].pop(name, None)
        self._held.choose(start)

    def prompt(self) -> str | None:
        """The environment has the last word. Only a prompt that differs from the task's text may change."""
        return None if (said := super().prompt()) == self._start.text else said

    def measures(self) -> dict[str, float]:
        return super().measures() | {SUCCESS_AT_END: float(self._latest["success"])}

    def hold_action(self) -> Array:
        gripper = 0 if self._start.robot == GOOGLE_ROBOT else 1
        action = np.zeros(8 if self._may_terminate else 7, np.float32)
        action[6] = gripper
        return action
