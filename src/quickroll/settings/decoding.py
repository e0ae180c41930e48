"""From what was typed to the value of a field, as the field's type decides."""

import contextlib
import copy
import dataclasses
import os
import types
import typing
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError, unknown, unknown_flag
from quickroll.settings import notation

NULLS = ("null", "None")
LONGEST_NAME = 255  # Of a file, in bytes.
WANTED = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    list: "a list such as '[0,1]'",
    tuple: "a list such as '[0,1]'",
    dict: """a mapping such as '{"a": "b"}'""",
}


def decode[T](settings_class: type[T], flags: Mapping[str, Any], prefix: str = "") -> T:
    """Build a dataclass from flags named after its fields. A file's null leaves a required value at its default."""
    hints = typing.get_type_hints(settings_class)
    names = [field.name for field in dataclasses.fields(settings_class) if field.init]  # type: ignore[arg-type]
    values = {}
    for name, value in flags.items():
        if name not in names:
            raise unknown_flag(prefix, name, names)
        if value is not None or type(None) in typing.get_args(hints[name]):
            values[name] = decode_value(hints[name], value, f"--{prefix}{name}")
    return settings_class(**values)


def decode_value(hint: Any, value: Any, flag: str) -> Any:
    if typing.get_origin(hint) not in (types.UnionType, typing.Union):
        return _decode_as(hint, value, flag)
    choices = [choice for choice in typing.get_args(hint) if choice is not type(None)]
    if type(None) in typing.get_args(hint) and (value is None or (isinstance(value, str) and value in NULLS)):
        return None
    for choice in choices[:-1]:
        with contextlib.suppress(QuickrollError):
            return _decode_as(choice, value, flag)
    return _decode_as(choices[-1], value, flag)


def _decode_as(hint: Any, value: Any, flag: str) -> Any:
    import draccus

    kind = typing.get_origin(hint) or hint
    refusal = f"{flag} must be {WANTED.get(kind, hint)}, not '{str(value)[:80]}'"
    if kind is Any:
        return _like(None, value, flag)
    if kind is bool:
        if (truth := {**notation.TRUTHS, "1": True, "0": False}.get(str(value).strip().lower())) is None:
            raise QuickrollError(f"{refusal}.")
        return truth
    if value is True:
        raise QuickrollError(f"{flag} has no value. Write {flag}=VALUE, with {WANTED.get(kind, 'its value')}.")
    if kind is typing.Literal:
        choices = {str(choice).lower(): choice for choice in typing.get_args(hint)}
        if str(value).strip().lower() not in choices:
            raise unknown(f"{flag} value", str(value), choices)
        return choices[str(value).strip().lower()]
    if kind is Path:
        return as_path(_decode_as(str, value, flag), flag)
    if kind is str and isinstance(value, list | tuple):
        value = ",".join(_decode_as(str, item, flag) for item in value)
    if isinstance(value, str) and (kind in (list, tuple, set, dict) or dataclasses.is_dataclass(kind)):
        value = _parse(f"[{value.strip('()')}]" if kind in (list, tuple, set) and value[:1] != "[" else value, flag)
    with contextlib.suppress(Exception):  # draccus raises whatever the type's constructor does.
        decoded = draccus.decode(hint, value)
        if _kept_its_shape(value, decoded) and not _has_a_gap(hint, decoded):
            return notation.guessed(decoded)
    raise QuickrollError(f"{refusal}.")


def _parse(text: str, flag: str) -> Any:
    try:
        return notation.read_yaml(text)
    except ValueError as error:
        raise QuickrollError(f"Cannot read {flag}='{text[:80]}': {error}.") from None


def _kept_its_shape(given: Any, decoded: Any) -> bool:
    """draccus makes text of anything, a list of any text, and a number of a truth value."""
    if isinstance(decoded, dict):
        return isinstance(given, Mapping) and all(map(_kept_its_shape, given.values(), decoded.values()))
    if isinstance(decoded, list | tuple):
        return not isinstance(given, str | Mapping) and all(map(_kept_its_shape, given, decoded))
    if type(decoded) in (str, int, float):
        return given is not None and not isinstance(given, bool | list | dict)
    return True


def _has_a_gap(hint: Any, decoded: Any) -> bool:
    """draccus also lets a null pass for an item of any type."""
    item_types = typing.get_args(hint)
    items = decoded.values() if isinstance(decoded, dict) else decoded
    return bool(item_types) and item_types[-1] in (*WANTED, ...) and any(item is None for item in items)


def as_path(text: str, what: str) -> Path:
    if not text or "\0" in text:
        raise QuickrollError(f"{what} is empty or is not a valid path.")
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        raise QuickrollError(f"{what} starts with the home of an unknown user: '{text}'. Spell the path out.") from None
    if any(len(os.fsencode(part)) > LONGEST_NAME for part in path.parts):
        raise QuickrollError(f"{what} has a file or folder name that is over the limit of {LONGEST_NAME} bytes.")
    return path


def with_overrides(saved: Mapping[str, Any], overrides: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A copy of the nested `saved` with dotted names set. Each takes the type of the value that it replaces."""
    merged = copy.deepcopy(dict(saved))
    for name, value in overrides.items():
        *parents, leaf = name.split(".")
        level = merged
        for parent in parents:
            if not isinstance(level.get(parent), dict):
                level[parent] = {}
            level = level[parent]
        level[leaf] = _like(level.get(leaf), value, f"--{prefix}{name}")
    return merged


def _like(example: Any, value: Any, flag: str) -> Any:
    if isinstance(value, str) and not isinstance(value, Enum) and not isinstance(example, str):
        if isinstance(example, list) and value[:1] != "[" and value not in NULLS:
            value = f"[{value.strip('()')}]"
        value = _parse(value, flag) if value[:1] in ("[", "{") else notation.Unquoted(value)
    return _merged(example, None if isinstance(value, str) and value == "null" else value)


def _merged(example: Any, value: Any) -> Any:
    """A mapping adds to the saved one, as in draccus."""
    if isinstance(example, dict) and isinstance(value, Mapping):
        return example | {str(key): _merged(example.get(key), inner) for key, inner in value.items()}
    if isinstance(example, list) and example and isinstance(value, list | tuple):
        return [notation.guessed(item) if isinstance(item, dict) else _merged(example[0], item) for item in value]
    if isinstance(value, notation.Unquoted) and isinstance(example, str):
        return str(value)
    if isinstance(value, str) and isinstance(example, int | float) and value.isdecimal():
        value = int(value)
    value = notation.guessed(value)
    return bool(value) if isinstance(example, bool) and value in (0, 1) else value
