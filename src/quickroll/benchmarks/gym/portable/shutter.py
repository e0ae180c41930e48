"""Frames on demand for an environment that draws inside `step`, by silencing its physics engine's draw calls.

The environment's own code still runs, and gets a stand-in for each picture that was not drawn.
"""

from __future__ import annotations

import contextlib
import copy
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from quickroll.process.portable.patching import patched

T = TypeVar("T")

# Each engine's module and class, the call that draws, and the calls that fetch the picture. PyBullet's does both.
ENGINES = (
    ("mujoco", "", "mjr_render", ("mjr_readPixels",)),
    ("mujoco._render", "", "mjr_render", ("mjr_readPixels",)),
    ("pybullet", "", "", ("getCameraImage",)),
    ("sapien.render", "RenderCameraComponent", "take_picture", ("get_picture",)),
    ("sapien.core", "CameraEntity", "take_picture", ("get_float_texture", "get_uint32_texture")),
)


def has_an_engine() -> bool:
    return any(module in sys.modules for module, *_ in ENGINES)


class Shutter:
    """`frames` is "drawn", "stale" for the latest pictures as stand-ins, or "blank" for empty ones."""

    def __init__(self) -> None:
        # Of the latest step or reset:
        self.has_drawn = self.has_skipped = False
        self.seconds = 0.0  # In the engine's draw calls.
        self._pictures: dict[Any, Any] = {}
        self._most_in_a_step = 0
        self._fewest_in_a_reset = math.inf
        self._put_off: Callable[[], Any] | None = None

    def step(self, call: Callable[[], T], frames: str) -> T:
        result = self._skipping(0 if frames == "drawn" else math.inf, frames, call)
        self._most_in_a_step = max(self._most_in_a_step, self._draws)
        return result

    def reset(self, call: Callable[[], T], frames: str) -> T:
        """A reset may let the scene settle for some steps, of which only the last is observed, and so drawn."""
        expected = self._fewest_in_a_reset
        spare = expected - self._most_in_a_step if self._most_in_a_step and frames != "drawn" else 0
        result = self._skipping(spare, frames, call)
        self._fewest_in_a_reset = min(expected, self._draws)
        return self.reset(call, "drawn") if self.has_skipped and self._draws < expected else result

    def _skipping(self, first_draws: float, frames: str, call: Callable[[], T]) -> T:
        self._to_skip, self._is_blank, self._draws, self._fetches = first_draws, frames == "blank", 0, 0
        self.has_drawn, self.has_skipped, self.seconds = False, False, 0.0
        with contextlib.ExitStack() as silenced:
            # A draw call holds its renderer. Freed after its environment, that would wipe the next one's buffers.
            silenced.callback(setattr, self, "_put_off", None)
            for module, kind, draw, fetches in ENGINES:
                owner: Any = getattr(sys.modules.get(module), kind, None) if kind else sys.modules.get(module)
                if hasattr(owner, fetches[0]):
                    calls = {name: _through(self._fetch, getattr(owner, name), not draw) for name in fetches}
                    calls.update({draw: _through(self._draw, getattr(owner, draw))} if draw else {})
                    silenced.enter_context(patched(owner, **calls))
            return call()

    def _draw(self, real: Callable[[], Any], given: list[Any]) -> None:
        self._draws += 1
        self._put_off = real if self._draws <= self._to_skip else None
        if not self._put_off:
            self._timed(real)

    def _timed(self, real: Callable[[], T]) -> T:
        start = time.perf_counter()
        result = real()
        self.has_drawn, self.seconds = True, self.seconds + time.perf_counter() - start
        return result

    def _fetch(self, real: Callable[[], Any], given: list[Any], also_draws: bool) -> Any:
        """MuJoCo fills the arrays that it is given, and the others return theirs."""
        if also_draws:
            self._draw(lambda: None, given)
        buffers = [value for value in given if isinstance(value, np.ndarray) and not also_draws]
        self._fetches += 1
        key = self._fetches, *(one.shape for one in buffers), *(one for one in given if isinstance(one, (int, str)))
        if not self._put_off or key not in self._pictures:
            if self._put_off:
                self._timed(self._put_off)
            result = self._timed(real)
            self._pictures[key] = _stand_in((result, buffers), False)
            return result
        self.has_skipped = True
        result, contents = _stand_in(self._pictures[key], self._is_blank)
        for place, buffer in enumerate(buffers):
            buffer[...] = contents[place]
        return result


def _through(handler: Callable[..., Any], real: Callable[..., Any], *more: Any) -> Callable[..., Any]:
    """A plain function, so that it binds as a method where it replaces one."""
    return lambda *given, **named: handler(partial(real, *given, **named), [*given, *named.values()], *more)


def _stand_in(picture: Any, is_blank: bool) -> Any:
    if isinstance(picture, np.ndarray):
        is_segmentation = picture.dtype.kind in "iu" and picture.dtype != np.uint8  # Its ids must stay valid.
        return picture.copy() if not is_blank else picture[::-1].copy() if is_segmentation else np.zeros_like(picture)
    if isinstance(picture, (tuple, list)) and len(picture) > 5:  # The pixels of a PyBullet built without NumPy.
        return (0,) * len(picture) if is_blank else copy.copy(picture)
    return tuple(_stand_in(part, is_blank) for part in picture) if isinstance(picture, (tuple, list)) else picture
