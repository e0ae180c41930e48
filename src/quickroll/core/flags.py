"""Flags as one flat mapping, such as {"eval.n_episodes": "10"}, from a command line, a file or Python."""

import contextlib
import dataclasses
import json
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import draccus
import yaml

from quickroll.core.errors import QuickrollError, unknown

type Flags = dict[str, Any]

SECTIONS = ("policy", "env", "eval", "ray", "slurm", "wandb")


def parse_arguments(arguments: Sequence[str], switches: Sequence[str] = ()) -> tuple[Flags, list[str]]:
    """Split `--a=b`, `--a b`, `a=b` and a bare `--a` (true) from the positional words.

    A flag in `switches` never takes the next word as its value.
    """
    flags: Flags = {}
    positional = []
    words = [word.strip() for word in arguments if word.strip()]
    while words:
        word = words.pop(0)
        name, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") and (not equals or "/" in name or Path(word).is_dir()):
            positional.append(word)
            continue
        name = name.strip().lower().replace("-", "_")
        if not equals:
            has_value = words and not words[0].startswith("--") and name not in switches
            value = words.pop(0) if has_value else "true"
        flags[name] = value.strip()
    return flags, positional


def to_arguments(flags: Mapping[str, Any]) -> list[str]:
    return [
        f"--{name}={value if isinstance(value, str | Path) else json.dumps(value)}" for name, value in flags.items()
    ]


def flatten(nested: Mapping[str, Any]) -> Flags:
    flags: Flags = {}
    for name, value in nested.items():
        if name in SECTIONS and isinstance(value, Mapping):
            flags |= {f"{name}.{key}": inner for key, inner in value.items()}
        elif value is not None:
            flags[str(name)] = value
    return flags


def with_config_file(flags: Flags) -> Flags:
    """Replace `config_path` by the file's flags, which the others override."""
    if "config_path" not in flags:
        return flags
    flags = dict(flags)
    path = Path(flags.pop("config_path")).expanduser()
    try:
        content = (json.loads if path.suffix.lower() == ".json" else yaml.safe_load)(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise QuickrollError(f"Cannot read --config_path={path} as YAML or JSON: {error}") from None
    if not isinstance(content, dict):
        raise QuickrollError(f"{path} must hold a mapping of flags, such as 'env: {{type: metaworld}}'.")
    return flatten(content) | flags


def section(flags: Mapping[str, Any], name: str) -> Flags:
    return {key.removeprefix(f"{name}."): value for key, value in flags.items() if key.startswith(f"{name}.")}


def literal(value: Any) -> Any:
    """What a typed word stands for: a number, a truth value, None, a list, a mapping or itself."""
    if not isinstance(value, str):
        return value
    words = {"none": None, "true": True, "false": False}
    if value.lower() in words:
        return words[value.lower()]
    for parse in (int, float, yaml.safe_load):
        with contextlib.suppress(ValueError, yaml.YAMLError):
            return parse(value)
    return value


def with_overrides(saved: Mapping[str, Any], overrides: Mapping[str, Any]) -> Flags:
    """A copy of the nested mapping `saved` with dotted names set."""
    merged: Flags = json.loads(json.dumps(saved))
    for name, value in overrides.items():
        *parents, leaf = name.split(".")
        level = merged
        for parent in parents:
            if not isinstance(level.get(parent), dict):
                level[parent] = {}
            level = level[parent]
        is_text = isinstance(level.get(leaf), str) and value != "null"
        level[leaf] = value if is_text else literal(value)
    return merged


def decode[T](settings_class: type[T], flags: Mapping[str, Any], prefix: str = "") -> T:
    """Build a dataclass from flags named after its fields."""
    hints = typing.get_type_hints(settings_class)
    names = [field.name for field in dataclasses.fields(settings_class) if field.init]  # type: ignore[arg-type]
    values = {}
    for name, value in flags.items():
        if name not in names:
            raise unknown("flag", f"--{prefix}{name}", (f"--{prefix}{known}" for known in names))
        values[name] = decode_value(hints[name], value, f"--{prefix}{name}")
    return settings_class(**values)


def decode_value(hint: Any, value: Any, flag: str) -> Any:
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        if value is None or value in ("null", "None"):
            return None
        hint = typing.get_args(hint)[0]
    origin = typing.get_origin(hint) or hint
    if origin is typing.Literal:
        if str(value).strip().lower() not in typing.get_args(hint):
            raise unknown(f"{flag} value", str(value), typing.get_args(hint))
        return str(value).strip().lower()
    if origin in (str, Path):
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        if origin is Path and not text:
            raise QuickrollError(f"{flag} is empty. Give it a path.")
        return Path(text).expanduser() if origin is Path else text
    parsed = literal(f"[{value}]" if origin is list and str(value)[:1] not in "[(" else value)
    if origin is bool and parsed in (0, 1):
        return bool(parsed)
    if not isinstance(parsed, bool) and parsed is not None and not (origin is int and isinstance(parsed, float)):
        with contextlib.suppress(Exception):  # draccus raises whatever the type's constructor does.
            return draccus.decode(hint, parsed)
    wanted = {
        int: "a whole number",
        float: "a number",
        bool: "true or false",
        list: "a list such as '[0,1]'",
        dict: """a mapping such as '{"a": "b"}'""",
    }
    raise QuickrollError(f"{flag} must be {wanted.get(origin, hint)}, not '{value}'.")


def comma_list(text: str) -> list[str]:
    """The distinct items of `a, b` or `[a, b]`, in order."""
    items = (item.strip().strip("'\"") for item in text.strip("[] ").split(","))
    return list(dict.fromkeys(filter(None, items)))
