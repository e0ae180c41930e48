"""From what was typed to the value of a field, as the field's type decides."""

import contextlib
import copy
import dataclasses
import os
import types
import typing
from collections.abc import Mapping
from enum import Enum, EnumType
from numbers import Number
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError, unknown, unknown_flag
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
    if isinstance(hint, typing.TypeAliasType):
        return decode_value(hint.__value__, value, flag)
    if typing.get_origin(hint) not in (types.UnionType, typing.Union):
        return _decode_as(hint, value, flag)
    choices = [choice for choice in typing.get_args(hint) if choice is not type(None)]
    if type(None) in typing.get_args(hint) and (value is None or (isinstance(value, str) and value in NULLS)):
        return None
    for choice in choices[:-1]:
        with contextlib.suppress(QuickrollError):
            return decode_value(choice, value, flag)
    return decode_value(choices[-1], value, flag)


def _decode_as(hint: Any, value: Any, flag: str) -> Any:
    """Read the command line's own notation, and leave the rest to pydantic."""
    kind = typing.get_origin(hint) or hint
    if kind is Any:
        return _like(None, value, flag)
    if value is None and kind in (
        str,
        int,
        float,
    ):  # Some of LeRobot's fields are None by default, whatever their type.
        return None
    if value is True and kind is not bool:
        raise QuickrollError(f"{flag} has no value. Write {flag}=VALUE, with {WANTED.get(kind, 'its value')}.")
    if (choices := _choices(hint)) and not isinstance(value, Enum):
        if str(value).strip().lower() not in choices:
            raise unknown(f"{flag} value", str(value), choices)
        return choices[str(value).strip().lower()]
    if kind is Path:
        return as_path(_decode_as(str, value, flag), flag)
    if kind is str and isinstance(value, list | tuple):
        return ",".join(_decode_as(str, item, flag) for item in value)
    if kind is str and isinstance(value, str | os.PathLike | Number) and value is not False:
        return str(value)  # A name on a command line need not be valid Unicode, as pydantic's text must be.
    parsed = value
    if isinstance(value, str) and (kind in (list, tuple, set, dict) or dataclasses.is_dataclass(kind)):
        parsed = _parse(f"[{value.strip('()')}]" if kind in (list, tuple, set) and value[:1] != "[" else value, flag)
    try:
        return notation.guessed(_validated(hint, parsed))
    except ValueError:
        raise QuickrollError(f"{flag} must be {WANTED.get(kind, hint)}, not '{str(value)[:80]}'.") from None


def _choices(hint: Any) -> dict[str, Any]:
    if isinstance(hint, EnumType):
        members: list[Enum] = list(hint)
        return {str(word).lower(): member for member in members for word in (member.name, member.value)}
    if typing.get_origin(hint) is typing.Literal:
        return {str(choice).lower(): choice for choice in typing.get_args(hint)}
    return {}


def _validated(hint: Any, value: Any) -> Any:
    import pydantic  # It takes a tenth of a second, which the help and the workers do without.

    if all(part in (int, float, ...) for part in typing.get_args(hint) or [hint]):
        for number in value if isinstance(value, list | tuple) else [value]:
            if isinstance(number, str | bool):
                float(str(number))  # It raises where pydantic would read 0-4 as -4, or true as 1.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, extra="forbid")
    # Inside a tuple, the config also holds for a dataclass.
    return pydantic.TypeAdapter(tuple[hint], config=config).validate_python([value])[0]


def _parse(text: str, flag: str) -> Any:
    try:
        return notation.read_yaml(text)
    except ValueError as error:
        raise QuickrollError(f"Cannot read {flag}='{text[:80]}': {error}.") from None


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
