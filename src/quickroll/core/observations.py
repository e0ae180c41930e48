"""Between Gymnasium's nested observations and our flat ones."""

from collections.abc import Mapping
from typing import Any


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat |= flatten(value, f"{prefix}{name}/") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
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
