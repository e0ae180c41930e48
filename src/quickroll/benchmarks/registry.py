"""From `--env.*` flags to a benchmark."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import lru_cache
from importlib import metadata
from typing import Any

from quickroll.benchmarks.aloha import Aloha
from quickroll.benchmarks.calvin.benchmark import Calvin
from quickroll.benchmarks.general import GeneralBenchmark
from quickroll.benchmarks.gym.benchmark import Gym
from quickroll.benchmarks.gym.given import decoded
from quickroll.benchmarks.gym.opening import open_gym
from quickroll.benchmarks.gym.reading import ReadingFlags
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.libero_plus.benchmark import LiberoPlus
from quickroll.benchmarks.libero_pro.benchmark import LiberoPro
from quickroll.benchmarks.maniskill.benchmark import ManiSkill
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.benchmarks.pusht import PushT
from quickroll.benchmarks.robocasa.benchmark import RoboCasa
from quickroll.benchmarks.robomimic.benchmark import MimicGen, Robomimic
from quickroll.benchmarks.robosuite.benchmark import Robosuite
from quickroll.benchmarks.simpler.benchmark import Simpler
from quickroll.bridge.configs import HUB_TYPES, PLUGIN_FLAG, encode, env_config, env_types, is_served
from quickroll.bridge.imports import import_environments, load_plugin, shipped_env_types
from quickroll.bridge.versions import installed_version
from quickroll.interfaces.errors import QuickrollError, describe, not_installed, unknown
from quickroll.interfaces.simulation import Benchmark
from quickroll.settings.decoding import NULLS, decode_value

ENTRY_POINT_GROUP = "quickroll.benchmarks"
BUILT_IN: dict[str, type[Benchmark]] = {
    "metaworld": MetaWorld,
    "libero": Libero,
    "libero_plus": LiberoPlus,
    "libero_pro": LiberoPro,
    "pusht": PushT,
    "aloha": Aloha,
    "calvin": Calvin,
    "simpler": Simpler,
    "maniskill": ManiSkill,
    "robosuite": Robosuite,
    "robomimic": Robomimic,
    "mimicgen": MimicGen,
    "robocasa_v02": RoboCasa,
    "gym": Gym,
}
REAL_ROBOT = "gym_manipulator"


@lru_cache(maxsize=1)
def plugins(*search_path: str) -> metadata.EntryPoints:
    """Finding them reads every installed package's metadata, and a study would do so for each of its cells."""
    return metadata.entry_points(group=ENTRY_POINT_GROUP)


def fast_path_names() -> list[str]:
    return [*BUILT_IN, *sorted(plugins(*sys.path).names - BUILT_IN.keys())]


def general_names() -> list[str]:
    return sorted({*env_types(), *HUB_TYPES} - {*fast_path_names(), REAL_ROBOT})


def benchmark_class(name: str) -> type[Benchmark]:
    if name in BUILT_IN:
        return BUILT_IN[name]
    try:
        loaded: type[Benchmark] = plugins(*sys.path)[name].load()
    except Exception as error:
        raise QuickrollError(f"The benchmark plugin '{name}' does not load: {describe(error)}") from None
    return loaded


def benchmark_name(flags: Mapping[str, Any]) -> str:
    implied = "hub" if "hub_path" in flags else "gym" if "entry" in flags else ""
    name = str(decode_value(str, flags.get("type") or implied, "--env.type")).strip()
    if not name:
        raise QuickrollError("Name a benchmark, as in --env.type=metaworld. `quickroll list` shows them.")
    return name.lower() if name.lower() in fast_path_names() else name


def env_flags(text: str) -> dict[str, str]:
    """The flags for the one word that `evaluate` takes as `env`: a benchmark, a Gymnasium id or an entry."""
    if ".py:" in text:
        return {"entry": text}
    is_id = re.search(r"[:/]|-v\d+\s*$", text) or text in getattr(sys.modules.get("gymnasium"), "registry", {})
    return {"type": "gym", "task": text} if is_id and text not in fast_path_names() else {"type": text}


def open_benchmark(flags: Mapping[str, Any], trust_remote_code: bool = False, only_to_list: bool = False) -> Benchmark:
    """With `only_to_list`, a simulator that usually lives in another Python need not be installed."""
    name = benchmark_name(flags)
    if name.lower() == REAL_ROBOT:
        raise QuickrollError(f"'{REAL_ROBOT}' drives a real robot, and quickroll only runs simulators.")
    flags = {key: value for key, value in flags.items() if key != "server" or value not in (None, *NULLS)}
    if name not in fast_path_names() or (name in BUILT_IN and is_served(flags)):
        trust_remote_code |= decode_value(bool, flags.pop("trust_remote_code", False), "--env.trust_remote_code")
        reading, flags = ReadingFlags.taken_from(flags), _with_known_type({**flags, "type": name})
        return GeneralBenchmark(flags=flags, trust_remote_code=trust_remote_code, reading=reading)
    own_flags = {key: value for key, value in flags.items() if key not in ("type", "max_parallel_tasks")}
    benchmark = open_gym(own_flags) if name == "gym" else decoded(benchmark_class(name), own_flags)
    missing = [package for package in benchmark.packages if package not in benchmark.versions()]
    if missing and (advice := benchmark.how_to_install):
        if only_to_list:
            return benchmark
        where = f"`{python}`" if (python := own_flags.get("python")) else "this Python"
        raise QuickrollError(f"The {name} simulator is not installed in {where}, which lacks {missing[0]}. {advice}")
    if missing and name in BUILT_IN and name != "gym":
        raise not_installed(f"The {name} simulator", name.partition("_")[0])
    if missing:
        raise QuickrollError(f"The benchmark '{name}' needs these packages: pip install {' '.join(missing)}")
    return benchmark


def _with_known_type(flags: dict[str, Any]) -> dict[str, Any]:
    if installed_version() is None:
        _require_known(flags["type"].lower(), HUB_TYPES, f"\n{not_installed('LeRobot, which has more,', 'lerobot')}")
    elif not flags.get(PLUGIN_FLAG) and (shipped := shipped_env_types()) is not None:
        _require_known(flags["type"].lower(), [*shipped, *HUB_TYPES])
    import_environments()
    load_plugin(flags.get(PLUGIN_FLAG))
    known = [*BUILT_IN, *general_names()]
    if flags["type"] not in known:
        flags["type"] = flags["type"].lower()
    _require_known(flags["type"], known)
    return flags


def _require_known(name: str, lerobots: Iterable[str], advice: str = "") -> None:
    if name not in (known := {*fast_path_names(), *lerobots} - {REAL_ROBOT}):
        raise QuickrollError(
            f"{unknown('benchmark', name, known)}\nFor any Gymnasium environment, pass --env.type=gym --env.task=ID. "
            f"For your own, pass --env.entry=FILE.py:NAME.{advice}"
        )


def default_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    name = benchmark_name(flags)
    if name in fast_path_names():
        return asdict(benchmark_class(name)())
    return encode(env_config(_with_known_type({"type": name, PLUGIN_FLAG: flags.get(PLUGIN_FLAG)})))
