"""The versions of installed packages, and which packages their versions do not pin."""

from __future__ import annotations

import json
import platform
from importlib import metadata


def versions(packages: list[str]) -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in packages}
    return {"python": platform.python_version(), **{name: one.version for name, one in found.items() if one}}


def editable(packages: list[str]) -> list[str]:
    """Return those of `packages` whose code lies in a folder where it can be edited without a new version."""
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in packages}
    return [name for name, package in found.items() if package and _is_editable(package)]


def _is_editable(package: metadata.Distribution) -> bool:
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    is_developed = package.read_text("SOURCES.txt") is not None and package.read_text("installed-files.txt") is None
    return bool(origin.get("dir_info", {}).get("editable")) or is_developed
