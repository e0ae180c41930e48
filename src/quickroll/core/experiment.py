"""The experiment: all that can change a score, as nested JSON data."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any

type Experiment = dict[str, Any]


def canonical(data: Any) -> Any:
    """`data` as it reads back from JSON, with 1.0 as 1, so that equal settings look equal."""
    text = json.dumps(data, sort_keys=True, default=str)
    return json.loads(text, parse_float=lambda word: int(float(word)) if float(word).is_integer() else float(word))


def fingerprint(experiment: Experiment) -> str:
    return hashlib.sha256(json.dumps(canonical(experiment)).encode()).hexdigest()[:10]


def differences(first: Mapping[str, Any], second: Mapping[str, Any], prefix: str = "") -> dict[str, tuple[Any, Any]]:
    """Each dotted name whose value differs, with both values."""
    found: dict[str, tuple[Any, Any]] = {}
    for name in sorted({*first, *second}):
        one, other = first.get(name), second.get(name)
        if isinstance(one, dict) and isinstance(other, dict):
            found |= differences(one, other, f"{prefix}{name}.")
        elif json.dumps(one) != json.dumps(other):
            found[f"{prefix}{name}"] = (one, other)
    return found


def describe_differences(first: Mapping[str, Any], second: Mapping[str, Any], labels: tuple[str, str]) -> str:
    found = differences(first, second)
    if "policy.type" in found:  # Every setting of the one family then differs from the other's.
        found = {name: pair for name, pair in found.items() if name == "policy.type" or not name.startswith("policy.")}
    return "\n".join(
        f"  {name}: {json.dumps(one)} {labels[0]}, {json.dumps(other)} {labels[1]}"
        for name, (one, other) in found.items()
    )


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    """The versions of those `packages` that are installed."""
    return {name: found.version for name in packages for found in list(metadata.distributions(name=name))[:1]}
