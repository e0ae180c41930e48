"""Where a LIBERO episode's fixtures stand.

An init state holds the joints and the movable objects, but not the fixtures, such as a cabinet or a stove. Every
reset draws their positions from NumPy's global generator. Every hard reset also appends the scene's initializers
to a list once more, and each entry of that list draws a number first. So the positions depend on the generator's
state, and on how many times the scene has been loaded.
"""

import itertools
from typing import Any

import numpy as np

from quickroll.benchmarks.libero.packages import RandomizationError

ATTEMPTS = 100
LOADS_IN_LEROBOT = 2  # It builds the environment and resets it once before its first episode.


class Placement:
    def __init__(self, env: Any, hard_reset: bool) -> None:
        self._env, self._hard_reset = env, hard_reset
        self._initializers = list(env.object_property_initializers)
        # For each seed, the generator's state and the number of loads before each reset of its sequence so far.
        self._sequences: dict[int, list[tuple[Any, int]]] = {}

    def reset_seeded(self, seed: int) -> None:
        """Reset as LeRobot does, which seeds the environment for each episode."""
        self._env.seed(seed)
        self._reset(LOADS_IN_LEROBOT)

    def reset_in_sequence(self, seed: int, position: int) -> None:
        """Reset as an environment does that was seeded once, and has been reset `position` times since.

        The earlier resets are run only the first time that they are needed, and without their settling steps.
        """
        before = self._sequences.setdefault(seed, [(np.random.RandomState(seed).get_state(), 1)])
        for number in range(min(position, len(before) - 1), position + 1):
            state, loads = before[number]
            np.random.set_state(state)
            loads = self._reset(loads)
            if number + 1 == len(before):
                before.append((np.random.get_state(), loads))

    def _reset(self, loads: int) -> int:
        """Returns the new number of loads. LIBERO's own loop is not used, since it swallows even Ctrl-C."""
        for attempt in itertools.count(1):
            if self._hard_reset:
                self._env.object_property_initializers = self._initializers * (loads + attempt)
            try:
                self._env.reset()
                break
            except RandomizationError:
                if attempt == ATTEMPTS:
                    raise
        return loads + attempt
