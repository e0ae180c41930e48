"""A GPU can fail without an error: it hangs in a frame, or ignores the calls that draw it. These guards catch both."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

FRAME_LIMIT = "QUICKROLL_FRAME_SECONDS"  # Set in a worker that draws on a GPU, and so in its guests.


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
    """Guard every frame that MuJoCo draws on a GPU, also inside an environment's own resets and steps."""
    if FRAME_LIMIT not in os.environ:
        return
    modules: list[Any] = [sys.modules.get("mujoco"), sys.modules.get("mujoco._render")]
    for module in modules:
        if hasattr(module, "mjr_render") and not hasattr(module.mjr_render, "__wrapped__"):
            module.mjr_render = drawing()(module.mjr_render)
            module.mjr_readPixels = drawing()(_checking(module, module.mjr_readPixels))


def _checking(mujoco: Any, read_pixels: Callable[..., None]) -> Callable[..., None]:
    """A context that the driver has lost leaves the frame's array as it was, or fills it with black."""

    def still_draws(viewport: Any, context: Any) -> bool:
        corner, pixel = mujoco.MjrRect(viewport.left, viewport.bottom, 1, 1), np.zeros(3, np.uint8)
        mujoco.mjr_rectangle(corner, 1, 1, 1, 1)
        read_pixels(pixel, None, corner, context)
        mujoco.mjr_rectangle(corner, 0, 0, 0, 1)  # The frame may be read again.
        return bool(pixel.any())

    @functools.wraps(read_pixels)
    def checked(rgb: Any, depth: Any, viewport: Any, con: Any) -> None:
        if rgb is not None:
            rgb.fill(0)
        read_pixels(rgb, depth, viewport, con)
        if rgb is not None and not rgb.any() and not still_draws(viewport, con):  # A scene can really be black.
            raise RuntimeError("OpenGL error: the context no longer draws, so its frames are black.")

    return checked
