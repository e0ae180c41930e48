"""Whether two objects touch, which most of LIBERO's goals ask after every step."""

from typing import Any

import numpy as np

from quickroll.interfaces.records import Array


class ContactCheck:
    """Answers as robosuite's `check_contact` does for two objects, without looking up the names in each contact."""

    def __init__(self, model: Any, data: Any) -> None:
        self._model, self._data = model, data
        self._masks: dict[Any, Array] = {}

    def __call__(self, first: Any, second: Any) -> bool:
        pairs = self._data.contact.geom
        return bool((self._mask(first)[pairs] & self._mask(second)[pairs[:, ::-1]]).any())

    def _mask(self, thing: Any) -> Array:
        if thing not in self._masks:
            geoms = [self._model.geom(name).id for name in thing.contact_geoms]
            self._masks[thing] = np.isin(np.arange(self._model.ngeom), geoms)
        return self._masks[thing]
