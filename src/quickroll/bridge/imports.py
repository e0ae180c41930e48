"""Importing LeRobot."""

import ast
import contextlib
import gc
import importlib
import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

from quickroll.bridge.families import family_of
from quickroll.bridge.versions import require_lerobot
from quickroll.interfaces.errors import QuickrollError
from quickroll.process.heap import without_collecting
from quickroll.process.portable.patching import patched
from quickroll.process.timing import start_up_phase

# LeRobot imports every family, and each of these that is installed, which is most of its start-up time.
OPTIONAL_LIBRARIES = ("transformers", "peft", "diffusers", "datasets", "scipy", "wallx_deps")
ASKED_ABOUT = ("xvla", "cosmos3")  # Whatever the policy, LeRobot looks whether it is one of these.

several_families = False  # Set by a command that will load more than one.
process_is_ours = False  # Set by the command line. A caller's process must get the whole of LeRobot.
_unfinished: list[Any] = []  # Packages whose `__init__` has yet to run.


def import_lerobot(only_family: str | None = None) -> None:
    """Import its policies, environments and plugins. `only_family` promises that no other will be loaded."""
    if "lerobot.policies" in sys.modules and "lerobot.envs" in sys.modules:
        _register_plugins()
        return
    with importing():
        libraries = family_of(only_family).libraries
        if process_is_ours and not several_families and libraries is not None and not plugins():
            _import_only(only_family, libraries)
        importlib.import_module("lerobot.policies")
        _register_plugins()


def import_environments() -> None:
    """Import its environments and plugins, and no policy."""
    with importing():
        importlib.import_module("lerobot.envs")
        _register_plugins()


def limit_imports(is_known: bool) -> None:
    """A worker that runs only known environments needs no processor, and so neither torchvision nor Transformers."""
    if is_known and "lerobot" not in sys.modules and not plugins():
        with importing():
            importlib.import_module("lerobot")
            _unfinished.extend(map(_import_lazily, ("lerobot.configs", "lerobot.processor")))
            importlib.import_module("lerobot.configs.parser")  # It teaches draccus some of LeRobot's types.
    while _unfinished and not is_known:
        package = _unfinished.pop(0)
        package.__spec__.loader.exec_module(package)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    require_lerobot()
    before = len(sys.modules)
    with start_up_phase("imports"), without_collecting(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        yield
        if process_is_ours and len(sys.modules) > before:
            gc.freeze()


def _import_only(family: str | None, libraries: tuple[str, ...]) -> None:
    from lerobot.utils import import_utils

    switches: dict[str, Any] = {f"_{name}_available": False for name in OPTIONAL_LIBRARIES if name not in libraries}
    with patched(import_utils, **switches):
        _import_lazily("lerobot.policies")
        for needed in ("factory", *ASKED_ABOUT):
            if util.find_spec(f"lerobot.policies.{needed}"):
                importlib.import_module(f"lerobot.policies.{needed}")
    # Diffusers reads every installed package's list of files, for over a second, only to find its quantisers.
    with contextlib.nullcontext() if libraries else patched(metadata, packages_distributions=dict):
        importlib.import_module(f"lerobot.policies.{family}.configuration_{family}")


def _import_lazily(package: str) -> Any:
    """For one whose `__init__` only gathers names from its modules, each of which is then imported on first use."""
    spec = util.find_spec(package)
    assert spec and spec.origin
    homes = {
        alias.asname or alias.name: ("." * line.level + line.module, alias.name)
        for line in ast.parse(Path(spec.origin).read_bytes()).body
        if isinstance(line, ast.ImportFrom) and line.module
        for alias in line.names
    }

    def look_up(name: str) -> Any:
        if name not in homes:
            raise AttributeError(name)
        return getattr(importlib.import_module(homes[name][0], package), homes[name][1])

    module = sys.modules[package] = util.module_from_spec(spec)
    vars(module)["__getattr__"] = look_up
    parent, _, name = package.rpartition(".")
    setattr(sys.modules[parent], name, module)
    return module


@cache
def plugins() -> list[str]:
    return [name for found in metadata.distributions() if (name := found.name or "").startswith("lerobot_")]


@cache
def _register_plugins() -> None:
    from lerobot.utils.import_utils import register_third_party_plugins

    if not process_is_ours or plugins():  # Looking for them takes a quarter of a second.
        register_third_party_plugins()


def shipped_env_types() -> list[str] | None:
    """LeRobot's environment types, without the seconds that importing it takes. None if a plugin may add others."""
    if "lerobot.envs" in sys.modules or plugins():
        return None
    source = (package_folder("lerobot") / "envs/configs.py").read_text("utf-8")
    return re.findall(r'register_subclass\((?:name=)?"(\w+)"', source)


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
