"""Between a Gymnasium environment's observations and actions, and quickroll's flat arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from quickroll.core.errors import QuickrollError


def as_array(value: Any) -> Any:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def is_picture(array: Any) -> bool:
    return bool(array.dtype == np.uint8 and array.ndim == 3 and array.shape[2] == 3)


def flat_observation(observation: Any, is_batched: bool) -> tuple[dict[str, Any], str | None]:
    """Copies of its arrays, with the RGB frames under "pixels", and its text if it has any.

    A batched environment, such as ManiSkill's, gives each array a leading axis of one.
    """
    arrays, texts = {}, []
    for key, value in _leaves(observation, ""):
        array = as_array(value)
        if isinstance(value, str):
            texts.append(value)
        elif array.dtype.kind in "biuf":
            array = np.array(array[0] if is_batched and array.shape[:1] == (1,) else array, ndmin=1, order="C")
            inner = key[len("pixels/") :] if key.partition("/")[0] == "pixels" else key
            if is_picture(array):
                arrays[f"pixels/{inner.replace('/', '_')}".rstrip("/")] = array
            else:
                arrays[key.replace("pixels", "images", 1) if inner != key else key or "agent_pos"] = array
    return arrays, " ".join(texts) or None


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, (Mapping, tuple)):
        yield key, value
        return
    for name, part in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _leaves(part, f"{key}/{name}" if key else str(name))


def bounds(space: Any) -> tuple[Any, Any]:
    """The lowest and highest value of each number in a flat action. A discrete one is rounded to the nearest choice."""
    if hasattr(space, "spaces"):
        parts = space.spaces.values() if isinstance(space.spaces, Mapping) else space.spaces
        lows, highs = zip(*map(bounds, parts))
        return np.concatenate(lows), np.concatenate(highs)
    if hasattr(space, "low"):
        return np.ravel(space.low), np.ravel(space.high)
    first, last = _choices(space)
    return np.ravel(first - 0.5), np.ravel(last + 0.5)


def shaped_action(space: Any, flat: Any) -> Any:
    if hasattr(space, "spaces"):
        is_named = isinstance(space.spaces, Mapping)
        parts = list(space.spaces.values() if is_named else space.spaces)
        pieces = np.split(flat, np.cumsum([len(bounds(part)[0]) for part in parts])[:-1])
        values = tuple(map(shaped_action, parts, pieces))
        return dict(zip(space.spaces, values)) if is_named else values
    if hasattr(space, "low"):
        return flat.reshape(space.shape)
    return np.rint(flat).reshape(space.shape).astype(space.dtype)[()]


def _choices(space: Any) -> tuple[Any, Any]:
    kind = type(space).__name__
    if kind not in ("Discrete", "MultiDiscrete", "MultiBinary"):
        raise QuickrollError(f"The environment's action space is a {kind}. Wrap it so that it takes a Box.")
    counts = np.full(space.shape, 2) if kind == "MultiBinary" else space.nvec if kind == "MultiDiscrete" else space.n
    first = np.zeros_like(counts) + getattr(space, "start", 0)
    return first, first + counts - 1
