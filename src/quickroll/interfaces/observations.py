"""Between Gymnasium's nested observations, our flat ones, and the names that a LeRobot policy reads."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

PROMPT = "#prompt"  # UTF-8 bytes, from a simulator that words its instruction anew for each episode.
OWN_KEYS = {"observation.image": "pixels", "observation.state": "agent_pos"}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat.update(flatten(value, f"{prefix}{name}/") if isinstance(value, Mapping) else {f"{prefix}{name}": value})
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *parents, leaf = key.split("/")
        level = nested
        for parent in parents:
            level = level.setdefault(parent, {})
        level[leaf] = value
    return nested


def is_camera(key: str) -> bool:
    return key.partition("/")[0] == "pixels"


def feature_name(camera: str) -> str:
    """What LeRobot calls a camera."""
    return "observation.image" if camera == "pixels" else camera.replace("pixels/", "observation.images.", 1)


def own_key(feature: str) -> str:
    """Our key for what LeRobot calls `feature`."""
    return OWN_KEYS.get(feature) or re.sub(r"^observation\.", "", feature.replace("observation.images.", "pixels/", 1))


def with_prompt(observation: Mapping[str, Any], text: str) -> dict[str, Any]:
    return {**observation, PROMPT: np.frombuffer(text.encode(), np.uint8)}


def prompt_of(observation: Mapping[str, Any], task_text: str) -> str:
    return str(observation[PROMPT].tobytes().decode()) if PROMPT in observation else task_text


def fitted(shape: tuple[int, ...], longest_side: int) -> tuple[int, int]:
    """The height and width of a frame of `shape`, shrunk if need be."""
    scale = min(1, longest_side / max(shape[:2]))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
