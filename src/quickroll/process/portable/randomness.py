"""Gives each episode its own state of Python's, NumPy's and PyTorch's global random number generators."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np


class _Generator(NamedTuple):
    seed: Callable[[int], Any]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    are_equal: Callable[[Any, Any], bool]


class Randomness:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._states: dict[str, Any] = {}
        self.has_drawn = False  # During the last use.

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Swap this state in, and the caller's back afterwards. If the block raises, its draws are undone."""
        generators = _generators()
        callers = {name: generator.get_state() for name, generator in generators.items()}
        for name, generator in generators.items():
            if name in self._states:
                generator.set_state(self._states[name])
            else:
                generator.seed(self._seed)
                self._states[name] = generator.get_state()
        try:
            yield
            before, self._states = self._states, {name: one.get_state() for name, one in generators.items()}
            self.has_drawn = not all(
                one.are_equal(before[name], self._states[name]) for name, one in generators.items()
            )
        finally:
            for name, generator in generators.items():
                generator.set_state(callers[name])


def _generators() -> dict[str, _Generator]:
    """PyTorch's exist only once the policy has imported it, and a GPU's once the policy has used one."""
    found = {
        "python": _Generator(random.seed, random.getstate, random.setstate, tuple.__eq__),
        "numpy": _Generator(np.random.seed, np.random.get_state, np.random.set_state, _equal_in_numpy),
    }
    torch = sys.modules.get("torch")
    if torch:
        on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
        for number, one in enumerate([torch.default_generator, *on_gpus]):
            found[f"torch {number}"] = _Generator(one.manual_seed, one.get_state, one.set_state, torch.equal)
    return found


def _equal_in_numpy(one: Any, other: Any) -> bool:
    return bool(one[2:] == other[2:] and np.array_equal(one[1], other[1]))


def generator_names() -> set[str]:
    return set(_generators())
