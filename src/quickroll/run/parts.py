"""What the parts of an experiment can show about themselves, beyond their settings."""

import os
import sys
from collections.abc import Iterable
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.benchmarks.proxy import PYTHON_FLAG, GuestBenchmark
from quickroll.benchmarks.registry import plugins
from quickroll.bridge.families import FAMILIES
from quickroll.bridge.imports import package_folder
from quickroll.interfaces.runner import PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.checkpoint import Checkpoint
from quickroll.process.files import flag_digests
from quickroll.process.guest import ask_once, guest_command
from quickroll.process.portable import installs
from quickroll.settings.experiment import fingerprint


class Evidence(NamedTuple):
    details: dict[str, Any]  # Hashes and versions, which become part of the experiment.
    doubt: str = ""  # Why the part could change although these do not, if it could.


def policy_evidence(source: PolicySource) -> Evidence:
    details = source.details() | ({"source": digest} if (digest := source.source_hash()) else {})
    if not isinstance(source, Checkpoint):
        return Evidence(details, source.unverifiable)
    module = (source.plugin or f"lerobot_policy_{source.name}").partition(".")[0]
    if not (spec := util.find_spec(module)):
        is_lerobots = source.name in FAMILIES or (package_folder("lerobot") / "policies" / source.name).is_dir()
        unknown = f"its type comes from neither LeRobot nor a package {module}, so its code may have changed unseen"
        return Evidence(details, source.unverifiable or ("" if is_lerobots else unknown))
    providers = map(metadata.distribution, metadata.packages_distributions().get(module, []))
    code = _plugin("policy_plugin", module, spec.origin, providers)
    return Evidence(details | code.details, source.unverifiable or code.doubt)


def benchmark_evidence(benchmark: Benchmark, name: str) -> Evidence:
    details, doubt = benchmark.experiment_details(), benchmark.unverified_reason() or _editable_package(benchmark)
    module = type(benchmark).__module__
    if is_ours(benchmark):
        return Evidence(details, doubt)
    providers = (point.dist for point in plugins(*sys.path).select(name=name) if point.dist)
    code = _plugin("env_plugin", module, getattr(sys.modules.get(module), "__file__", None), providers)
    settings = benchmark.experiment()
    files = flag_digests(settings)
    folders = (
        f"the folder that --env.{flag} names may have changed"
        for flag, value in settings.items()
        if isinstance(value, Path | str) and os.path.isdir(value)  # noqa: PTH112
    )
    return Evidence(
        details | code.details | ({"env_files": files} if files else {}), doubt or code.doubt or next(folders, "")
    )


def _plugin(part: str, module: str, file: str | None, providers: Iterable[metadata.Distribution]) -> Evidence:
    """One's own plugin is often installed anew under the same version, so its files count."""
    for package in providers:
        if file and (hashes := installs.recorded_hashes(package, module, file)) is not None:
            return Evidence({part: fingerprint(hashes)} if hashes else {})
    return Evidence({}, f"the plugin {module} is not an installed release, so it may have changed unseen")


def _editable_package(benchmark: Benchmark) -> str:
    packages = list(benchmark.packages)
    if packages and isinstance(benchmark, GuestBenchmark) and benchmark.python:
        found = ask_once(guest_command(benchmark.python, PYTHON_FLAG), installs.editable, packages)
    else:
        found = installs.editable(packages)
    return f"{found[0]} is an editable install, so it may have changed unseen" if found else ""


def is_ours(benchmark: Benchmark) -> bool:
    return type(benchmark).__module__.startswith("quickroll.")
