"""An environment that needs only NumPy, and that crashes or hangs where it is told to."""

import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np


class Fragile:
    action_space = SimpleNamespace(low=-np.ones(1), high=np.ones(1), shape=(1,))
    max_episode_steps = 4

    def __init__(self, fault="", task="walk"):
        self.fault, self.task_description = fault, task

    def reset(self, seed):
        Path(f"{os.getpid()}.pid").touch()
        self.seed, self.place = seed, np.zeros(1)
        if self.fault == "at first":
            os.kill(os.getpid(), signal.SIGSEGV)
        return self.place, {}

    def step(self, action):
        if self.fault and self.seed == 1001 and not Path("happened").exists():
            Path("happened").touch()
            time.sleep(999) if self.fault == "hangs" else os.kill(os.getpid(), signal.SIGKILL)
        self.place = self.place + action
        return self.place, float(self.place[0]), False, False, {"success": bool(self.place[0] > 0.5)}
