"""Flags as one flat mapping, such as {"eval.n_episodes": "10"}, from a command line, a file or Python."""

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError, UnknownFlagError
from quickroll.process.files import read_at_most
from quickroll.settings import notation
from quickroll.settings.decoding import decode_value

type Flags = dict[str, Any]

SECTIONS = ("policy", "env", "eval", "ray", "slurm", "wandb")
_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'""" + r"(?=\s*(?:$|[,:\]})]))"
_VALUE_PARTS = re.compile(rf"(?:^|(?<=[,:\[{{(]))\s*(?:{_QUOTED})|[\[\]{{}}(),]")


def split_arguments(arguments: Sequence[str], switches: Sequence[str] = ()) -> tuple[list[tuple[str, Any]], list[str]]:
    """Tell the flags from the other words, in all of LeRobot's spellings: `--a=b`, `--a b`, `a=b` and a bare `--a`.

    A bare flag is True, which only a truth value takes. One in `switches` takes no next word but a truth value.
    """
    flags: list[tuple[str, Any]] = []
    positional = []
    words = [word.strip() for word in arguments]
    while words:
        word = words.pop(0)
        name, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") and (not equals or "/" in name or os.path.isdir(word)):  # noqa: PTH112
            positional.append(word)
        elif equals:
            flags.append((flag_name(name), value.strip()))
        else:
            has_value = bool(words) and not words[0].startswith("--")
            if has_value and flag_name(name) in switches:
                has_value = words[0].lower() in notation.TRUTHS
            flags.append((flag_name(name), words.pop(0) if has_value else True))
    return flags, [word for word in positional if word]


def parse_arguments(arguments: Sequence[str], switches: Sequence[str] = ()) -> tuple[Flags, list[str]]:
    flags, positional = split_arguments(arguments, switches)
    return dict(flags), positional


def flag_name(typed: str) -> str:
    """Past a section's field come the keys of a mapping, whose spelling counts."""
    parts = typed.strip().split(".", 2)
    return ".".join([*(part.lower().replace("-", "_") for part in parts[:2]), *parts[2:]])


def to_arguments(flags: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={as_typed(value)}" for name, value in flags.items()]


def as_typed(value: Any) -> str:
    return f"{value}" if isinstance(value, str | Path) else notation.write(value)


def flatten(nested: Mapping[str, Any]) -> Flags:
    flags: Flags = {}
    for name, value in nested.items():
        if name in SECTIONS and isinstance(value, Mapping):
            flags |= {f"{name}.{key}": inner for key, inner in value.items()}
        elif value is not None:
            flags[str(name)] = value
    return flags


def section(flags: Mapping[str, Any], name: str) -> Flags:
    return {key.removeprefix(f"{name}."): value for key, value in flags.items() if key.startswith(f"{name}.")}


def comma_list(text: str) -> list[str]:
    """The distinct items of `a, b` or `[a, b]`, in order."""
    text = text.strip()
    inner = text.strip("[] ") if text.startswith("[") else text  # A pattern may end in a bracket.
    items = (item.strip().strip("'\"") for item in inner.split(","))
    return list(dict.fromkeys(filter(None, items)))


def split_values(text: str) -> list[str]:
    """Split `a, [b, c], "d, e"` at the commas outside brackets and quotes, and take the quotes off a whole value.

    A quote counts only where a value begins, so an apostrophe is plain text.
    """
    cuts, depth = [-1], 0
    for match in _VALUE_PARTS.finditer(text):
        depth = max(0, depth + (match[0] in ("[", "{", "(")) - (match[0] in ("]", "}", ")")))
        if match[0] == "," and depth == 0:
            cuts.append(match.start())
    if depth:
        raise QuickrollError(f"A bracket in '{text[:80]}' is never closed. Close it, or put that value in quotes.")
    values = (text[start + 1 : end].strip() for start, end in itertools.pairwise([*cuts, len(text)]))
    return [value[1:-1] if re.fullmatch(_QUOTED, value) else value for value in values if value]


MAX_BYTES = 250_000


def with_config_file(flags: Flags) -> tuple[Flags, dict[str, Path]]:
    """The flags over those of their `config_path`, and the file of each that it gave."""
    given = dict(flags)
    path = decode_value(Path | None, given.pop("config_path", None), "--config_path")
    if path is None:
        return given, {}
    try:
        saved = _read(path)
    except ValueError as error:
        raise QuickrollError(f"Cannot read --config_path={path} as YAML or JSON: {error}.") from None
    return saved | given, dict.fromkeys(saved.keys() - given.keys(), path)


def _read(path: Path) -> Flags:
    source = read_at_most(path, MAX_BYTES)
    content = notation.read_json(source, True) if path.suffix.lower() == ".json" else notation.read_yaml(source)
    if not isinstance(content, dict):
        raise ValueError("it must hold a mapping of flags, such as 'env: {type: metaworld}'")
    if {"dataset", "policy"} <= content.keys() and content.keys() & {"steps", "optimizer", "offline", "training"}:
        raise _training_config_error(path, content.get("env"))
    named = notation.without_repeats((flag_name(str(name)), value) for name, value in content.items())
    pairs = [pair for name, value in named.items() for pair in flatten({name: value}).items()]
    if misspelt := [name for name, value in pairs if name in SECTIONS and ":" in str(value)]:
        raise ValueError(f"each colon under '{misspelt[0]}' needs a space after it")
    return notation.without_repeats(
        (flag_name(name), value.strip() if isinstance(value, str) else value) for name, value in pairs
    )


def _training_config_error(path: Path, env: Any) -> QuickrollError:
    trained_on = {name: env[name] for name in ("type", "task") if env.get(name)} if isinstance(env, dict) else {}
    folder = path.parent if (path.parent / "config.json").exists() else "CHECKPOINT"
    flags = flatten({"policy.path": folder, "env": trained_on or {"type": "BENCHMARK"}})
    return QuickrollError(
        f"{path} is lerobot-train's record of how a policy was trained, and --config_path takes an evaluation's flags. "
        f"To score that policy, pass {shlex.join(to_arguments(flags))} in its place. "
        "`quickroll sweep` scores every checkpoint of its training run."
    )


@contextlib.contextmanager
def naming_the_file(origins: Mapping[str, Path]) -> Iterator[None]:
    try:
        yield
    except UnknownFlagError as error:
        if error.flag not in origins:
            raise
        raise QuickrollError(f"In {origins[error.flag]}: {error}") from None
