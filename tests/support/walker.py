"""`--policy.entry=tests.support.walker:Walker`: a policy with a memory, which needs no PyTorch."""

import os
import signal
from pathlib import Path

import numpy as np

import quickroll


class Walker(quickroll.Policy):
    """Each action depends on all that the episode has shown."""

    def __init__(self, dies_unless: str = ""):
        """If the file `dies_unless` is missing, an episode's third call makes it and kills the process."""
        self._marker = dies_unless

    def act(self, observations, memories):
        for observation, memory in zip(observations, memories, strict=True):
            memory.setdefault("seen", []).append(np.array(observation["observation.state"]))
            if self._marker and len(memory["seen"]) == 3 and not Path(self._marker).exists():
                Path(self._marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return [np.sin(7 * np.sum(memory["seen"], axis=0)) for memory in memories]
