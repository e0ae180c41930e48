"""Reusing a compiled MuJoCo model."""

from typing import Any

import numpy as np

ASSET_FIELDS = ("tex_", "mesh_", "bvh_")  # Large, and no benchmark writes to them.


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
