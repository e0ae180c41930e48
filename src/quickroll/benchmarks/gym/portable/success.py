"""Reading success, and other numbers, from a step's info."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.spaces import as_array

USUAL_KEYS = ("is_success", "success")
NO_KEY = "none"
WAYS_OUT = (
    "Name the flag with --env.success_key=KEY or KEY.INNER_KEY, compute it with --env.success_function=FILE.py:NAME, "
    f"or score by the return with --env.success_key={NO_KEY}."
)


def flags_in(info: Mapping[str, Any], key: str) -> dict[str, bool]:
    """The success flags that the info holds, by their keys. `key` is the one that the user has named, if any."""
    values = {name: _at(info, name) for name in ([key] if key else USUAL_KEYS) if name.lower() != NO_KEY}
    flags = {name: truth(value, f"info['{name}']") for name, value in values.items() if value is not None}
    if len(set(flags.values())) > 1:
        raise QuickrollError(f"The environment's info['is_success'] and info['success'] disagree. {WAYS_OUT}")
    return flags


def _at(info: Any, path: str) -> Any:
    if not isinstance(info, Mapping):
        return None
    head, _, rest = path.partition(".")
    return info.get(path) if path in info or not rest else _at(info.get(head), rest)


def truth(value: Any, source: str) -> bool:
    """Only true, false, 1 and 0 are a flag, alone or as an array's one value."""
    if isinstance(value, bool):
        return value
    array = None if isinstance(value, (Mapping, list, tuple)) and len(value) != 1 else as_array(value)
    if array is None or array.size != 1 or array.dtype.kind not in "biuf" or array.item() not in (0, 1):
        raise QuickrollError(f"Success must be true or false, and {source} is {str(value)[:80]}. {WAYS_OUT}")
    return bool(array.item())


def numbers_in(info: Mapping[str, Any]) -> dict[str, Any]:
    """Its single numbers and truth values, and those under "metrics". Gymnasium's masks start with an underscore."""
    entries = {**info, **info["metrics"]} if isinstance(info.get("metrics"), Mapping) else info
    return {
        str(name): value.item() if hasattr(value, "item") else value
        for name, value in entries.items()
        if name not in USUAL_KEYS and not str(name).startswith("_") and _is_number(value)
    }


def _is_number(value: Any) -> bool:
    if isinstance(value, (int, float)):
        return True
    return getattr(value, "shape", None) in ((), (1,)) and as_array(value).dtype.kind in "biuf"
