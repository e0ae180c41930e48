"""Between a Gymnasium environment's observations and actions, and quickroll's flat arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.spaces import Space, as_array, leaves


def is_picture(array: Any) -> bool:
    return bool(array.dtype == np.uint8 and array.ndim == 3 and array.shape[2] == 3)


def flat_observation(observation: Any, is_batched: bool) -> tuple[dict[str, Any], str | None]:
    """Copies of its arrays, with the RGB frames under "pixels", and its text if it has any.

    A batched environment, such as ManiSkill's, gives each array a leading axis of one.
    """
    arrays, texts = {}, []
    for path, value in leaves(observation):
        if isinstance(value, str):
            texts.append(value)
            continue
        array = as_array(value)
        if array.dtype.kind not in "biuf":
            continue
        array = np.array(array[0] if is_batched and array.shape[:1] == (1,) else array, ndmin=1, order="C")
        key = _key([str(name) for name in path], is_picture(array))
        if key in arrays:
            raise QuickrollError(f"Two parts of the environment's observation would both be '{key}'. Rename one.")
        arrays[key] = array
    return arrays, " ".join(texts) or None


def _key(path: list[str], is_camera: bool) -> str:
    is_under_pixels = path[:1] == ["pixels"]
    rest = path[1:] if is_under_pixels else path
    if is_camera:
        return f"pixels/{'_'.join(rest).replace('/', '_')}".rstrip("/")
    return "/".join(["images", *rest] if is_under_pixels else rest) or "agent_pos"


class Actions:
    """An action space, and the flat vectors that stand for its values."""

    def __init__(self, space: Any, keys: Sequence[str] = ()) -> None:
        """`keys` is the order of a Dict's parts in a flat vector, if the user has named it."""
        self._space = space
        self._parts: list[Actions] = []
        self._keys: list[str] | None = None
        parts = getattr(space, "spaces", None)
        if keys and (not isinstance(parts, Mapping) or sorted(keys) != sorted(parts)):
            has = f"the keys {','.join(parts)}" if isinstance(parts, Mapping) else "no keys"
            raise QuickrollError(f"--env.action_keys must name each key of the action once, and it has {has}.")
        self.form: Space
        if isinstance(parts, Mapping):
            self._keys = list(keys or parts)
            self._parts = [Actions(parts[key]) for key in self._keys]
            self.form = {"dict": {key: part.form for key, part in zip(self._keys, self._parts)}, "ordered": bool(keys)}
        elif parts is not None and type(space).__name__ != "OneOf":
            self._parts = [Actions(part) for part in parts]
            self.form = {"tuple": [part.form for part in self._parts]}
        else:
            low, high, self._is_whole = _range(space)
            self.low, self.high = (np.broadcast_to(end, space.shape).flatten() for end in (low, high))
            self.form = {"shape": [int(size) for size in space.shape], "whole": self._is_whole}
            return
        self.low = np.concatenate([part.low for part in self._parts])
        self.high = np.concatenate([part.high for part in self._parts])

    def shaped(self, flat: Any) -> Any:
        if not self._parts:
            values = flat.reshape(self._space.shape)
            return np.rint(values).astype(self._space.dtype)[()] if self._is_whole else values
        pieces = np.split(flat, np.cumsum([len(part.low) for part in self._parts])[:-1])
        values = tuple(part.shaped(piece) for part, piece in zip(self._parts, pieces))
        return values if self._keys is None else dict(zip(self._keys, values))


def _range(space: Any) -> tuple[Any, Any, bool]:
    """The lowest and the highest value, and whether only integers are taken."""
    first = getattr(space, "start", 0)
    if hasattr(space, "low"):
        return space.low, space.high, np.dtype(getattr(space, "dtype", float)).kind in "biu"
    if hasattr(space, "nvec"):
        return first, first + space.nvec - 1, True
    if any(kind.__name__ == "MultiBinary" for kind in type(space).__mro__):
        return 0, 1, True
    if hasattr(space, "n"):
        return first, first + space.n - 1, True
    raise QuickrollError(f"The environment's action space is a {type(space).__name__}. Wrap it so that it takes a Box.")
