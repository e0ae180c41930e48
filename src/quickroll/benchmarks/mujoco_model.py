"""Compiling a MuJoCo model, and reusing it."""

import contextlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

ASSET_FIELDS = ("tex_", "mesh_", "bvh_")  # Large, and no benchmark writes to them.
# Before this version each `mj_forward` moved the solver's warm start, so even a repeated one counted.
FORWARD_IS_IDEMPOTENT = mujoco.mj_version() >= 337


class PristineModel:
    """A model that can be put back as it was compiled, since environments move things by writing to it."""

    def __init__(self, model: Any) -> None:
        self.model = model
        fields = (getattr(model, name) for name in dir(model) if not name.startswith(("_", *ASSET_FIELDS)))
        self._saved = [(field, field.copy()) for field in fields if isinstance(field, np.ndarray)]

    def restore(self) -> Any:
        for field, saved in self._saved:
            field[...] = saved
        return self.model

    @contextlib.contextmanager
    def amended(self) -> Iterator[Any]:
        """What is written to the model meanwhile stays, as if it had been compiled so."""
        yield self.restore()
        for field, saved in self._saved:
            saved[...] = field


def compile_model(xml: str) -> Any:
    """Leaves no other copy of the model's assets in memory."""
    if hasattr(mujoco, "mj_setCacheCapacity"):  # Or else it keeps a copy of every mesh and texture that it reads.
        assets = mujoco.mj_getCache()
        mujoco.mj_clearCache(assets)  # Shrinking a used cache can crash, and so does a capacity of 0.
        mujoco.mj_setCacheCapacity(assets, 1)
    model = mujoco.MjModel.from_xml_string(xml)
    mujoco.MjModel.from_xml_string("<mujoco/>")  # It also holds on to the last model's source.
    return model


@cache
def library_file() -> str:
    """MuJoCo's C library. Its wheel brings one along, and other builds link to the system's."""
    with Path("/proc/self/maps").open() as mappings:
        return next(line[line.index("/") : -1] for line in mappings if "/libmujoco.so" in line)
