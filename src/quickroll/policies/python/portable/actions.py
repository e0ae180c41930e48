"""Finds the actions in what a policy returns, and refuses where that would take a guess."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from quickroll.interfaces.errors import CallError, QuickrollError
from quickroll.interfaces.spaces import Space, as_array, as_chunk, parts_of, size_of

ALL = "all"  # As --policy.output: the whole answer is the actions.
KEYS = ("actions", "action")


def chunks_of(answer: Any, spaces: list[Space], output: str | None, is_batch: bool) -> list[Any]:
    """Return a chunk for each episode of a call. `output` names a part of a batch's answer, or else of each row."""
    if is_batch and isinstance(answer, (tuple, Mapping)):
        answer, output = _actions(answer, None, output), None
    rows = answer if is_batch else [answer]
    if not hasattr(rows, "__len__") or len(rows) != len(spaces):
        raise CallError(
            f"act must return a list with one action or chunk for each observation, and this call had {len(spaces)}"
        )
    return [as_chunk(_actions(row, space, output), space) for row, space in zip(rows, spaces)]


def _actions(answer: Any, space: Space | None, output: str | None) -> Any:
    if output is not None:
        return answer if output == ALL else _actions(_part(answer, output), space, None)
    if isinstance(answer, tuple) and not (space and _is_one_action(answer, space)):
        if len(answer) == 2 and (answer[1] is None or isinstance(answer[1], Mapping)):
            return _actions(answer[0], space, None)
        if len(answer) > 1:
            raise QuickrollError(
                f"The policy returns a tuple of {len(answer)} things. Which is meant as the actions? Pass "
                f"--policy.output=0 for the first, and so on, or --policy.output={ALL} if each of them is an action."
            )
    if isinstance(answer, Mapping) and not (space and answer.keys() & space.get("dict", {}).keys()):
        keys = [key for key in KEYS if key in answer]
        if len(keys) != 1:
            raise QuickrollError(
                f"The policy returns a dictionary with the keys {', '.join(map(str, answer))[:200]}. Which is meant as "
                "the actions? Name it with --policy.output=KEY."
            )
        return _actions(answer[keys[0]], space, None)
    return answer


def _is_one_action(answer: tuple[Any, ...], space: Space) -> bool:
    """Whether a tuple is in the form of a Tuple space, or holds just the numbers of one action."""
    if "tuple" in space and len(answer) == len(space["tuple"]):
        pairs = zip(answer, parts_of(space))
        return all(part is not None and isinstance(part, Mapping) <= ("dict" in own) for part, own in pairs)
    numbers = [as_array(part) for part in answer if not isinstance(part, (tuple, list))]
    return len(answer) == size_of(space) == sum(one.shape == () and one.dtype.kind in "biuf" for one in numbers)


def _part(answer: Any, name: str) -> Any:
    if isinstance(answer, Mapping) and name in answer:
        return answer[name]
    if isinstance(answer, (tuple, list)) and name.isdecimal() and int(name) < len(answer):
        return answer[int(name)]
    if not isinstance(answer, Mapping) and not callable(getattr(answer, name, len)):
        return getattr(answer, name)
    has = f" with the keys {', '.join(map(str, answer))[:200]}" if isinstance(answer, Mapping) else ""
    raise QuickrollError(
        f"The policy returns a {type(answer).__name__}{has}, which has no part '{name}'. --policy.output takes a place "
        "in a tuple, counted from 0, or the name of a key or an attribute."
    )
