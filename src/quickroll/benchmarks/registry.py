"""From `--env.*` flags to a benchmark."""

from collections.abc import Mapping
from importlib import metadata
from typing import Any

from quickroll.benchmarks.aloha import Aloha
from quickroll.benchmarks.general import GeneralBenchmark
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.benchmarks.pusht import PushT
from quickroll.bridge.configs import PLUGIN_FLAG, env_types
from quickroll.bridge.imports import import_lerobot, load_plugin
from quickroll.core.errors import QuickrollError, describe, not_installed, unknown
from quickroll.core.flags import decode
from quickroll.core.simulation import Benchmark

ENTRY_POINT_GROUP = "quickroll.benchmarks"
BUILT_IN: dict[str, type[Benchmark]] = {"metaworld": MetaWorld, "libero": Libero, "pusht": PushT, "aloha": Aloha}
REAL_ROBOT = "gym_manipulator"


def fast_path_names() -> list[str]:
    return [*BUILT_IN, *sorted(metadata.entry_points(group=ENTRY_POINT_GROUP).names - BUILT_IN.keys())]


def general_names() -> list[str]:
    return sorted({*env_types(), "hub"} - {*fast_path_names(), REAL_ROBOT})


def benchmark_class(name: str) -> type[Benchmark]:
    if name in BUILT_IN:
        return BUILT_IN[name]
    try:
        loaded: type[Benchmark] = metadata.entry_points(group=ENTRY_POINT_GROUP)[name].load()
    except Exception as error:
        raise QuickrollError(f"The benchmark plugin '{name}' does not load: {describe(error)}") from None
    return loaded


def benchmark_name(flags: Mapping[str, Any]) -> str:
    name = str(flags.get("type", "hub" if "hub_path" in flags else "")).strip()
    if not name:
        raise QuickrollError("Name a benchmark, as in --env.type=metaworld. `quickroll list` shows them.")
    return name.lower() if name.lower() in fast_path_names() else name


def open_benchmark(flags: Mapping[str, Any], trust_remote_code: bool = False) -> Benchmark:
    name = benchmark_name(flags)
    if name.lower() == REAL_ROBOT:
        raise QuickrollError(f"'{REAL_ROBOT}' drives a real robot, and quickroll only runs simulators.")
    if name not in fast_path_names():
        return _open_general({**flags, "type": name}, trust_remote_code)
    own_flags = {key: value for key, value in flags.items() if key not in ("type", "max_parallel_tasks")}
    benchmark = decode(benchmark_class(name), own_flags, "env.")
    missing = [package for package in benchmark.packages if package not in benchmark.versions()]
    if missing and name in BUILT_IN:
        raise not_installed(f"The {name} simulator", name)
    if missing:
        raise QuickrollError(f"The benchmark '{name}' needs these packages: pip install {' '.join(missing)}")
    return benchmark


def _open_general(flags: dict[str, Any], trust_remote_code: bool) -> Benchmark:
    import_lerobot()
    load_plugin(flags.get(PLUGIN_FLAG))
    if flags["type"] not in general_names():
        flags["type"] = flags["type"].lower()
    if flags["type"] not in general_names():
        raise unknown("benchmark", flags["type"], [*fast_path_names(), *general_names()])
    return GeneralBenchmark(flags=flags, trust_remote_code=trust_remote_code)
