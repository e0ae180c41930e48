"""The experiment: all that can change a score, as nested JSON data."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

type Experiment = dict[str, Any]
type Differences = dict[str, tuple[Any, Any]]

MOST_LISTED = 30
DETAILS = "details"
SECRET_HASH = re.compile(r"secret-([0-9a-f]{8})-[0-9a-f]{12}")  # The group is its salt.


class Partial(dict[str, Any]):
    """A part of an experiment that was recorded loosely. Some names are unknown, and so are its values' types."""

    unknown: list[str] | None = None  # None stands for any name that it lacks.

    def is_silent_on(self, name: str) -> bool:
        return name not in self and (self.unknown is None or name in self.unknown)


def canonical(data: Any) -> Any:
    """`data` as it reads back from JSON, with 1.0 as 1, so that equal settings look equal."""
    text = json.dumps(data, sort_keys=True, default=str)
    return json.loads(text, parse_float=lambda word: int(float(word)) if float(word).is_integer() else float(word))


def fingerprint(data: object) -> str:
    """It says nothing of any secret, whose hash depends on its salt."""
    return hashlib.sha256(SECRET_HASH.sub("", json.dumps(canonical(data))).encode()).hexdigest()[:10]


def differences(first: Mapping[str, Any], second: Mapping[str, Any], prefix: str = "") -> Differences:
    """Each dotted name whose value is known to differ, with both values."""
    found: Differences = {}
    partial = [side for side in (first, second) if isinstance(side, Partial)]
    for name in sorted({*first, *second}):
        one, other = first.get(name), second.get(name)
        if one == other or any(side.is_silent_on(name) for side in partial):
            continue
        if isinstance(one, dict) and isinstance(other, dict):
            found |= differences(one, other, f"{prefix}{name}.")
        elif not (_salted_apart(one, other) or (partial and _spelt(one) == _spelt(other))):
            found[f"{prefix}{name}"] = (one, other)
    return found


def _salted_apart(one: Any, other: Any) -> bool:
    """Whether they differ only in secrets whose hashes cannot be compared."""
    salts = [SECRET_HASH.findall(_spelt(value)) for value in (one, other)]
    return all(salts) and salts[0] != salts[1] and fingerprint(one) == fingerprint(other)


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def describe_differences(first: Mapping[str, Any], second: Mapping[str, Any], labels: tuple[str, str]) -> str:
    return list_differences(differences(first, second), labels)


def list_differences(found: Differences, labels: tuple[str, str]) -> str:
    if "policy.type" in found:  # Every setting of the one family then differs from the other's.
        found = {name: pair for name, pair in found.items() if name == "policy.type" or not name.startswith("policy.")}
    lines = [
        f"  {name}: {json.dumps(one)} {labels[0]}, {json.dumps(other)} {labels[1]}"
        for name, (one, other) in found.items()
    ]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"  and {len(lines) - MOST_LISTED:,} more"]
    return "\n".join(lines)
