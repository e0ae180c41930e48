"""The worker's side of CALVIN's simulator, whose own code is in `process/portable/calvin`."""

import numpy as np

from quickroll.benchmarks.calvin.chains import HAND_POSE, ROBOT_START, SENTENCES, chains
from quickroll.benchmarks.held import Held, HeldSimulator
from quickroll.core.records import Array, Task


class CalvinSimulator(HeldSimulator):
    restarts_policy = True

    def __init__(self, task: Task, python: str | None, use_egl: bool, is_absolute: bool) -> None:
        factory = "quickroll.benchmarks.calvin.portable.player:ChainPlayer"
        super().__init__(Held(python, factory, use_egl=use_egl, is_absolute=is_absolute))
        self._hold = np.array([*(HAND_POSE if is_absolute else [0] * 6), 1], np.float32)
        self.vary(task)

    def vary(self, task: Task) -> None:
        start, subtasks = chains()[task.id]
        sentences = [SENTENCES[name] for name in subtasks]
        self._held.call(
            "choose", robot=np.array(ROBOT_START), scene=start.scene(), subtasks=subtasks, sentences=sentences
        )

    def hold_action(self) -> Array:
        return self._hold
