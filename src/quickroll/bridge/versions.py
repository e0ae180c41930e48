"""Which LeRobot is installed. Each supported minor version has a module here, which deleting drops."""

import pkgutil
from functools import cache
from importlib import import_module, util
from pathlib import Path

from packaging.version import Version

from quickroll.bridge.lerobot_0_7 import LeRobot
from quickroll.interfaces.errors import QuickrollError, install_command, not_installed
from quickroll.interfaces.simulation import installed_versions


@cache
def _supported() -> list[LeRobot]:
    """Oldest first."""
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    found = [import_module(f"quickroll.bridge.{name}").VERSION for name in names if name.startswith("lerobot_")]
    return sorted(found, key=lambda one: one.first)


@cache
def installed_version() -> str | None:
    return installed_versions(["lerobot"]).get("lerobot")


def has_datasets() -> bool:
    """Whether LeRobot is installed with what its data sets need."""
    return bool(util.find_spec("lerobot") and util.find_spec("datasets"))


def require_lerobot() -> None:
    if installed_version() is None:
        raise not_installed("LeRobot, which loads checkpoints and LeRobot's own environments,", "lerobot")


def for_version(version: str | None) -> LeRobot:
    """Without LeRobot, the benchmarks have the prompts and the precision of the newest."""
    if version is None:
        return _supported()[-1]
    reached = [one for one in _supported() if Version(Version(version).base_version) >= one.first]
    if not reached:
        raise QuickrollError(
            f"LeRobot {version} is too old: quickroll runs {_names()}. "
            f"Install one with `{install_command('quickroll[lerobot]')}`."
        )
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
