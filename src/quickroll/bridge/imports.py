"""Importing LeRobot."""

import gc
import importlib
import json
import sys
import warnings
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any
from unittest.mock import patch

from quickroll.core.errors import QuickrollError

# LeRobot imports each of these at once if it is installed, which is most of its start-up time.
OPTIONAL_LIBRARIES = ("transformers", "peft", "diffusers", "datasets", "scipy", "wallx_deps")
SELF_CONTAINED_FAMILIES = ("act", "diffusion", "tdmpc", "vqbet")

process_is_ours = False  # Set by the command line. A caller's process must get the whole of LeRobot.


def import_lerobot(only_family: str | None = None) -> None:
    """Import its policies, environments and plugins. `only_family` promises that no other will be loaded."""
    if "lerobot.policies" in sys.modules and "lerobot.envs" in sys.modules:
        _register_plugins()
        return
    collecting = gc.isenabled()
    gc.disable()  # An import makes no garbage, and looking for it takes a quarter of the time.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            if process_is_ours and only_family in SELF_CONTAINED_FAMILIES and not _plugins():
                _import_without_optional_libraries(only_family)
            importlib.import_module("lerobot.policies")
            _register_plugins()
    finally:
        if process_is_ours:
            gc.freeze()
        if collecting:
            gc.enable()


def _import_without_optional_libraries(family: str | None) -> None:
    from lerobot.utils import import_utils

    switches: dict[str, Any] = {f"_{name}_available": False for name in OPTIONAL_LIBRARIES}
    with patch.multiple(import_utils, **switches):
        importlib.import_module("lerobot.policies")
    if family == "diffusion":  # It reads its switch on import, and does need diffusers.
        importlib.reload(sys.modules["lerobot.policies.diffusion.modeling_diffusion"])


@cache
def _plugins() -> list[str]:
    return [name for found in metadata.distributions() if (name := found.name or "").startswith("lerobot_")]


def _register_plugins() -> None:
    from lerobot.utils.import_utils import register_third_party_plugins

    if not process_is_ours or _plugins():  # Looking for them takes a quarter of a second.
        register_third_party_plugins()


def load_plugin(package: str | None) -> None:
    """What `--env.discover_packages_path` and `--policy.discover_packages_path` do."""
    from lerobot.configs import parser

    try:
        if package:
            parser.load_plugin(package)
    except parser.PluginLoadError as error:
        raise QuickrollError(str(error)) from None


def package_folder(name: str) -> Path:
    """Where a package is, without importing it."""
    spec = util.find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        raise QuickrollError(f"The package '{name}' is missing. Install quickroll again.")
    return Path(next(iter(spec.submodule_search_locations)))


def lerobot_data(relative_path: str) -> Any:
    return json.loads((package_folder("lerobot") / relative_path).read_bytes())
