"""Which LeRobot is installed. Each supported minor version has a module here, which deleting drops."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from packaging.version import Version

from quickroll.bridge.lerobot_0_7 import LeRobot
from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import installed_versions


@cache
def _supported() -> list[LeRobot]:
    """Oldest first."""
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    found = [import_module(f"quickroll.bridge.{name}").VERSION for name in names if name.startswith("lerobot_")]
    return sorted(found, key=lambda one: one.first)


@cache
def installed_version() -> str | None:
    return installed_versions(["lerobot"]).get("lerobot")


def for_version(version: str | None) -> LeRobot:
    reached = [one for one in _supported() if version and Version(Version(version).base_version) >= one.first]
    if not reached:
        found = f"LeRobot {version} is too old" if version else "LeRobot is not installed"
        raise QuickrollError(f"{found}: quickroll runs {_names()}. Install one with `pip install --upgrade lerobot`.")
    return reached[-1]


@cache
def lerobot() -> LeRobot:
    return for_version(installed_version())


def version_warning(version: str | None) -> str | None:
    """Of a version newer than those supported. An older one is refused."""
    if Version(Version(version or "0").base_version) < for_version(version).past_last:
        return None
    return f"LeRobot {version} is newer than those that quickroll is tested with ({_names()}), so check its scores."


def _names() -> str:
    return " and ".join(one.name for one in _supported())
