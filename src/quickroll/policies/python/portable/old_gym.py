"""Reads Stable-Baselines3's pickles, also those from the time of `gym`, without that package."""

from __future__ import annotations

import io
import pickle
from typing import Any

import numpy as np


def unpickled(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("gym.utils.seeding", "numpy.random")):
            return _NewGenerator
        return super().find_class("gymnasium.spaces" if module.startswith("gym.spaces") else module, name)


class _NewGenerator(np.random.Generator):
    """Stands for a space's generator, whose pickle does not cross versions of NumPy. No action depends on it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(np.random.PCG64(0))

    def __setstate__(self, state: Any) -> None:
        pass
