"""Short names for settings, from what differs between them."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from quickroll.bridge.families import FAMILIES
from quickroll.settings import notation

PATH_FLAGS = (
    "policy.path",
    "policy.pretrained_path",
    *(f"policy.{family.makers_flags[0]}" for family in FAMILIES.values() if family.makers_flags),
)
SAYS_ENOUGH_ALONE = ("checkpoint", "policy", "benchmark", "run", "method")


def label_settings(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    columns = headed(short_columns(settings))
    return [label_of(columns, place) for place in range(len(settings))]


def label_of(columns: Mapping[str, Sequence[str]], place: int) -> str:
    """One row's values under these headings, as a phrase."""
    values = {name: own[place] for name, own in columns.items() if own[place]}
    words = (value if name in SAYS_ENOUGH_ALONE else f"{name}={value}" for name, value in values.items())
    return ", ".join(words) or "as given"


def headed(columns: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Under short headings, except where two flags would get the same one."""
    short = list(map(_heading, columns))
    return {own if short.count(own) == 1 else flag: columns[flag] for flag, own in zip(columns, short, strict=True)}


def _heading(flag: str) -> str:
    return {"policy.type": "policy", "env.type": "benchmark"}.get(flag) or (
        "checkpoint" if flag in PATH_FLAGS else flag.partition(".")[2] or flag
    )


def short_columns(settings: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Each setting's value of every flag that is not the same in all."""
    columns = {}
    for name in dict.fromkeys(name for one in settings for name in one):
        values = [_as_text(one[name]) if name in one else "" for one in settings]
        if len(set(values)) > 1:
            columns[name] = distinct_parts(values) if name in (*PATH_FLAGS, "run") else values
    return columns


def distinct_parts(paths: Sequence[str]) -> list[str]:
    """Without the folders that all begin with or end with."""
    parts = [PurePosixPath(path).parts for path in paths if path]
    lead = _shared([own[:-1] for own in parts])
    tail = _shared([own[:lead:-1] for own in parts])
    short = {path: PurePosixPath(path).parts for path in paths}
    labels = ["/".join(own[lead : len(own) - tail]) for own in map(short.__getitem__, paths)]
    return labels if len(set(labels)) == len(set(paths)) else list(paths)


def _shared(sequences: Sequence[Sequence[str]]) -> int:
    return len(list(itertools.takewhile(lambda words: len(set(words)) == 1, zip(*sequences, strict=False))))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else notation.write(value)
