"""The global random number generators of Python, NumPy and PyTorch, as one episode has them."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


class Randomness:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._state: dict[str, Any] | None = None
        self.has_drawn = False  # During the last use.

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """If what runs inside raises, the state stays as it was. The caller's own generators are left alone."""
        callers, torch = _state(), sys.modules.get("torch")
        if self._state is None:
            random.seed(self._seed)
            np.random.seed(self._seed)
        if torch and "torch" not in (self._state or {}):
            torch.manual_seed(self._seed)
        _restore(self._state or {})
        before = _state()
        try:
            yield
            self._state = _state()
            self.has_drawn = not all(_same(before[name], self._state[name]) for name in before)
        finally:
            _restore(callers)


def _state() -> dict[str, Any]:
    state: dict[str, Any] = {"python": random.getstate(), "numpy": np.random.get_state()}
    torch = sys.modules.get("torch")
    if torch:
        state["torch"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            state["cuda"] = torch.cuda.get_rng_state()
    return state


def _restore(state: dict[str, Any]) -> None:
    if "python" in state:
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])
    if "torch" in state:
        sys.modules["torch"].set_rng_state(state["torch"])
    if "cuda" in state:
        sys.modules["torch"].cuda.set_rng_state(state["cuda"])


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, tuple) and isinstance(one[1], np.ndarray):
        return bool(one[2:] == other[2:] and np.array_equal(one[1], other[1]))
    return bool(one == other if isinstance(one, tuple) else one.equal(other))
