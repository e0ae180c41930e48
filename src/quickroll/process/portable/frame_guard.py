"""A GPU can fail without an error: it hangs in a frame, or ignores the calls that draw it. These guards catch both."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import numpy as np

FRAME_LIMIT = "QUICKROLL_FRAME_SECONDS"  # Set in a worker that draws on a GPU, and so in its guests.
BINDINGS = "mujoco._render"  # The package takes its drawing functions from there.


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """Ends a worker whose GPU takes too long over a frame. Only the kernel can, since the driver never returns."""
    seconds = float(os.environ.get(FRAME_LIMIT, 0))
    # An outer limit may be running, or the simulator may have alarms of its own.
    if not seconds or signal.getitimer(signal.ITIMER_REAL)[0] or signal.getsignal(signal.SIGALRM) != signal.SIG_DFL:
        yield
        return
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def guard_mujocos_frames() -> None:
    """Guard every frame that MuJoCo draws on a GPU in this process, however late a simulator imports it."""
    if FRAME_LIMIT not in os.environ:
        return
    if BINDINGS in sys.modules:
        _guard(sys.modules["mujoco"])
        _guard(sys.modules[BINDINGS])
    else:
        sys.meta_path.insert(0, _GuardAtImport())


class _GuardAtImport:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == BINDINGS else None
        if spec:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_guard(module: Any) -> None:
                load(module)
                _guard(module)

            loader.exec_module = load_and_guard
        return spec


def _guard(module: Any) -> None:
    module.mjr_render = drawing()(module.mjr_render)
    module.mjr_readPixels = drawing()(_checking(module, module.mjr_readPixels))


def _checking(mujoco: Any, read_pixels: Callable[..., None]) -> Callable[..., None]:
    """A context that the driver has lost leaves the frame's array as it was, or fills it with zeros."""

    def still_draws(viewport: Any, context: Any) -> bool:
        corner = mujoco.MjrRect(viewport.left, viewport.bottom, 1, 1)
        before, white = np.zeros((2, 3), np.uint8)
        read_pixels(before, None, corner, context)
        mujoco.mjr_rectangle(corner, 1, 1, 1, 1)
        read_pixels(white, None, corner, context)
        mujoco.mjr_rectangle(corner, *before / 255, 1)  # The frame may be read again.
        return bool(white.any())

    @functools.wraps(read_pixels)
    def checked(rgb: Any, depth: Any, viewport: Any, con: Any) -> None:
        array, channels = (depth, 1) if rgb is None else (rgb, 3)
        frame = np.ravel(array)[: channels * viewport.width * viewport.height]  # The array may hold more than it.
        frame.fill(0)
        read_pixels(rgb, depth, viewport, con)
        if not frame.any() and not still_draws(viewport, con):  # A scene can really be black, or empty.
            raise RuntimeError("OpenGL error: the context no longer draws, so its frames are black.")

    return checked
