"""The experiment: all that can change a score, as nested JSON data."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from typing import Any

from quickroll.core.families import family_of

type Experiment = dict[str, Any]
type Differences = dict[str, tuple[Any, Any]]

DETAILS = "details"
# Dotted names that older folders did not record. Such a name can differ only between experiments that both have it.
NOT_IN_OLDER_FOLDERS = {DETAILS, "simulator.pygame", "policy.named_files"}


def canonical(data: Any) -> Any:
    """`data` as it reads back from JSON, with 1.0 as 1, so that equal settings look equal."""
    text = json.dumps(data, sort_keys=True, default=str)
    return json.loads(text, parse_float=lambda word: int(float(word)) if float(word).is_integer() else float(word))


def as_run(experiment: Experiment) -> Experiment:
    """With the number of actions that a call really gives: a policy with a horizon cuts its chunk short silently."""
    policy = experiment["policy"]
    sizes = [policy.get(name) for name in ("n_action_steps", "horizon", "n_obs_steps")]
    if not family_of(policy.get("type")).cuts_chunk_at_horizon or not all(isinstance(size, int) for size in sizes):
        return experiment
    asked, horizon, observed = sizes
    return experiment | {"policy": policy | {"n_action_steps": min(asked, horizon - observed + 1)}}


def fingerprint(data: object) -> str:
    return hashlib.sha256(json.dumps(canonical(data)).encode()).hexdigest()[:10]


def differences(first: Mapping[str, Any], second: Mapping[str, Any], prefix: str = "") -> Differences:
    """Each dotted name whose value differs, with both values."""
    found: Differences = {}
    for name in sorted({*first, *second}):
        one, other = first.get(name), second.get(name)
        if f"{prefix}{name}" in NOT_IN_OLDER_FOLDERS and None in (one, other):
            continue
        if isinstance(one, dict) and isinstance(other, dict):
            found |= differences(one, other, f"{prefix}{name}.")
        elif not _same(one, other):
            found[f"{prefix}{name}"] = (one, other)
    return found


def _same(one: Any, other: Any) -> bool:
    """Older folders hold the number 3 for a policy's argument that was the text "3"."""
    spelt = [value if isinstance(value, str) else json.dumps(value) for value in (one, other)]
    return bool(one == other or (spelt[0] == spelt[1] and None not in (one, other)))


def describe_differences(first: Mapping[str, Any], second: Mapping[str, Any], labels: tuple[str, str]) -> str:
    return list_differences(differences(first, second), labels)


def list_differences(found: Differences, labels: tuple[str, str], most: int = 30) -> str:
    if "policy.type" in found:  # Every setting of the one family then differs from the other's.
        found = {name: pair for name, pair in found.items() if name == "policy.type" or not name.startswith("policy.")}
    lines = [
        f"  {name}: {json.dumps(one)} {labels[0]}, {json.dumps(other)} {labels[1]}"
        for name, (one, other) in found.items()
    ]
    return "\n".join(lines[:most] + [f"  and {len(lines) - most:,} more"] * (len(lines) > most))


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    """The versions of those `packages` that are installed."""
    return {name: version for name in packages if (version := _version(name, *sys.path))}


@cache
def _version(package: str, *search_path: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=package)), None)
