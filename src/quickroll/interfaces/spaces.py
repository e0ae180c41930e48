"""An environment's own form of actions and observations, and the flat arrays in which they travel and are stored."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, Dict

import numpy as np

from quickroll.interfaces.errors import CallError, QuickrollError

# An action space as JSON data: {"shape": [...]} for an array, which has "whole": true if it takes only integers;
# {"tuple": [space, ...]}; or {"dict": {key: space}}, which has "ordered": true if the user has named its keys' order.
Space = Dict[str, Any]

RAW = "#raw"  # The keys of an observation in the environment's own form start with this.
# The shortcuts on someone else's environment: not drawing unread frames, and keeping it from one episode to the next.
FRAMES, REUSE = "frames", "reuse"


def as_array(value: Any) -> Any:
    """A tensor may be on a GPU, or in bfloat16, which NumPy lacks."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    return np.asarray(value)


def flat_space(size: int) -> Space:
    return {"shape": [size]}


def parts_of(space: Space) -> list[Space]:
    return list(space["dict"].values() if "dict" in space else space["tuple"])


def size_of(space: Space) -> int:
    return math.prod(space["shape"]) if "shape" in space else sum(map(size_of, parts_of(space)))


def whole_values(space: Space) -> list[bool]:
    """Say of each value of a flat action whether it must be an integer."""
    if "shape" in space:
        return [bool(space.get("whole"))] * size_of(space)
    return [is_whole for part in parts_of(space) for is_whole in whole_values(part)]


def random_action(generator: np.random.Generator, low: Any, high: Any, space: Space) -> Any:
    """Return a flat action from inside the bounds. An open end is put at 1 or -1, or that far from the other end."""
    is_whole, low, high = np.array(whole_values(space)), np.asarray(low, float), np.asarray(high, float)
    low = np.where(np.isfinite(low), low, np.minimum(-1, high - 1))
    high = np.where(np.isfinite(high), high, np.maximum(1, low + 1))
    action = generator.uniform(low - is_whole / 2, high + is_whole / 2)
    return np.where(is_whole, np.rint(action), action).clip(low, high).astype(np.float32)


def in_words(space: Space) -> str:
    if "dict" in space:
        return "{" + ", ".join(f"{key!r}: {in_words(part)}" for key, part in space["dict"].items()) + "}"
    if "tuple" in space:
        return f"({', '.join(map(in_words, space['tuple']))})"
    noun = "integer" if space.get("whole") else "number"
    return f"{noun}s of shape {tuple(space['shape'])}" if space["shape"] else f"one {noun}"


def require_flat_order(space: Space) -> None:
    """Refuse a flat vector for a Dict space, since Gymnasium sorts the keys and the policy's author may not have."""
    if len(space.get("dict", ())) > 1 and not space.get("ordered"):
        raise QuickrollError(
            f"The environment's action is a dictionary, {in_words(space)}, and the policy gave a flat vector. Return "
            f"a dictionary, or name the order of the vector's parts, as in --env.action_keys={','.join(space['dict'])}."
        )
    for part in () if "shape" in space else parts_of(space):
        require_flat_order(part)


def as_chunk(actions: Any, space: Space) -> Any:
    """Return an array of shape (steps, action size) for one action or several, flat or in the space's own form."""
    if _has_form_of(actions, space):
        return _joined(actions, space)
    if isinstance(actions, list) and actions and all(_has_form_of(action, space) for action in actions):
        return np.concatenate([_joined(action, space) for action in actions])
    if isinstance(actions, (tuple, list)) and len({np.shape(as_array(part)) for part in actions}) > 1:
        raise CallError(f"it returned {len(actions)} things of different shapes. Return only the actions")
    chunk = as_array([as_array(part) for part in actions] if isinstance(actions, (tuple, list)) else actions)
    if chunk.dtype.kind not in "biuf":
        raise CallError(f"its actions are not numbers, but {str(actions)[:80]}")
    require_flat_order(space)
    size = size_of(space)
    own = tuple(space.get("shape", [size]))
    # A row of values for a single choice is more likely its logits than a chunk, so that takes the shape (steps, 1).
    is_one = chunk.shape in (own, (size,)) or (chunk.shape == () and size == 1)
    is_several = chunk.ndim > 1 and len(chunk) > 0 and chunk.shape[1:] in (own, (size,))
    if not (is_one or is_several):
        raise CallError(f"its actions have shape {chunk.shape}, and the simulator takes {own} or (steps, {size})")
    return chunk.astype(np.float32 if chunk.dtype == np.float32 else np.float64).reshape(-1, size)


def _has_form_of(action: Any, space: Space) -> bool:
    if "dict" in space:
        return isinstance(action, Mapping)
    return "tuple" in space and isinstance(action, tuple) and len(action) == len(space["tuple"])


def _joined(action: Any, space: Space) -> Any:
    if "dict" in space and set(action) != set(space["dict"]):
        raise CallError(f"its action has the keys {list(action)}, and the environment takes {in_words(space)}")
    values = [action[key] for key in space["dict"]] if "dict" in space else action
    chunks = [as_chunk(value, part) for value, part in zip(values, parts_of(space))]
    if len({len(chunk) for chunk in chunks}) > 1:
        raise CallError("the parts of its action hold different numbers of steps")
    return np.concatenate(chunks, axis=1)


def pack_observation(observation: Any) -> dict[str, Any]:
    """Return copies of an observation's leaves, each under a key that says where it lay and what it was."""
    packed = {}
    for path, leaf in leaves(observation):
        is_text = isinstance(leaf, str)
        array = np.frombuffer(leaf.encode(), np.uint8) if is_text else np.array(as_array(leaf), order="C")
        if array.dtype.kind in "biuf":
            packed[RAW + json.dumps([path, is_text])] = array
    return packed


def unpack_observation(packed: Mapping[str, Any]) -> Any:
    """Return a copy of the observation that `pack_observation` was given."""
    found = []
    for key in (key for key in packed if key.startswith(RAW)):
        path, is_text = json.loads(key[len(RAW) :])
        found.append((path, packed[key].tobytes().decode() if is_text else packed[key].copy()[()]))
    return _tree(found)


def leaves(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Yield each leaf of nested dictionaries and tuples, with the keys and places that lead to it."""
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from leaves(part, (*path, str(name)))
    elif isinstance(value, tuple):
        for place, part in enumerate(value):
            yield from leaves(part, (*path, place))
    else:
        yield path, value


def _tree(found: list[tuple[list[Any], Any]]) -> Any:
    if len(found) == 1 and not found[0][0]:
        return found[0][1]
    branches: dict[Any, list[tuple[list[Any], Any]]] = {}
    for (head, *rest), leaf in found:
        branches.setdefault(head, []).append((rest, leaf))
    tree = {head: _tree(branch) for head, branch in branches.items()}
    return tuple(tree.values()) if isinstance(next(iter(tree), ""), int) else tree
