"""Policies for the toy benchmark, for any Python from 3.8 on. They import only NumPy and `quickroll.Policy`."""

import ctypes
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import quickroll


class Planner(quickroll.Policy):
    """Its actions depend on its frames, its history, its task, its memory and its arguments."""

    cameras, batch_size, history = ["observation.images.view1"], 3, 2

    def __init__(self, scale: float = 1, label: str = "", folder: Path = Path()):
        assert label in ("", "007") and isinstance(folder, Path)
        self.scale = scale

    def start(self, seed, task):
        return {"noise": np.random.default_rng([seed, ord(task.name)]), "calls": 0}

    def act(self, observations, memories):
        print(f"Python {sys.version_info[0]}.{sys.version_info[1]}, NumPy {np.__version__[0]}, {len(memories)} rows")
        return [self._chunk(seen, memory) for seen, memory in zip(observations, memories)]

    def _chunk(self, seen, memory):
        memory["calls"] += 1
        before, now = seen["observation.images.view1"][:, 0, 0, 0].tolist()
        return self.scale * memory["noise"].uniform(-1, 1, (4, 2)) + (now - before + memory["calls"]) / 512


class Queued:
    """It has its own queue of actions, and draws from the global generators."""

    def reset(self):
        self.queue = []

    def select_action(self, observation):
        self.queue = self.queue or [np.random.uniform(-1, 1, 2) * random.random() for _ in range(5)]
        return self.queue.pop(), {"left": len(self.queue)}


class Fragile:
    """It has the methods of `quickroll.Policy` without inheriting them, and breaks in the episode with seed 1002."""

    def __init__(self, fault: str = ""):
        self.fault = os.environ.get("FAULT", fault)
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        with Path("pids").open("a") as pids:
            print(os.getpid(), helper.pid, file=pids)

    def start(self, seed):
        return {"seed": seed, "calls": 0}

    def act(self, observations, memories):
        (memory,) = memories
        memory["calls"] += 1
        if (memory["seed"], memory["calls"]) == (1002, 2) and not Path("broke").exists():
            self.break_down()
        return [np.full((4, 2), memory["calls"] / 10)]

    def break_down(self):
        if self.fault.endswith("once"):
            Path("broke").touch()
        if self.fault.startswith("segfault"):
            ctypes.string_at(0)
        if self.fault.startswith("hang"):
            Path("hanging").touch()
            time.sleep(600)
        if self.fault == "interrupt once":
            os.kill(os.getppid(), 2)
        if self.fault == "raise":
            raise ValueError("the model broke")
