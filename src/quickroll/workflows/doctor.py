"""Checking the install."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import Version

from quickroll.benchmarks.libero.benchmark import mujoco_warnings
from quickroll.benchmarks.libero.files import has_assets
from quickroll.benchmarks.registry import benchmark_class, fast_path_names
from quickroll.bridge.versions import version_warning
from quickroll.core.errors import QuickrollError, describe
from quickroll.core.experiment import installed_versions
from quickroll.core.hardware import free_gigabytes, usable_cores, visible_gpus
from quickroll.core.records import Job, Needs, Outcome, Task
from quickroll.core.rendering import NO_RENDERER, Renderer, choose_renderer
from quickroll.core.settings import EvalSettings
from quickroll.engine.schedule import Schedule
from quickroll.launch.local import make_engine
from quickroll.policies.scripted import InWorkerPolicy

TRIAL_STEPS = 2


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "absent", "warning", "failed"]
    subject: str
    detail: str


def examine() -> Iterator[Finding]:
    cards = ", ".join(f"{gpu.name} ({gpu.gigabytes:.0f} GB)" for gpu in visible_gpus()) or "no NVIDIA GPU"
    yield Finding("ok", "machine", f"{usable_cores()} usable cores, {free_gigabytes():.1f} GB free, {cards}")
    versions = installed_versions(["lerobot", "torch", "gymnasium", "mujoco"])
    yield from check_versions(versions)
    renderer: Renderer | None = NO_RENDERER
    if "mujoco" in versions:
        try:
            renderer = choose_renderer()
            wasted = bool(visible_gpus()) and not renderer.on_gpu
            advice = "; the GPU is not rendering, so check the driver's EGL libraries" if wasted else ""
            yield Finding("warning" if wasted else "ok", "renderer", renderer.name + advice)
        except QuickrollError as error:
            renderer = None
            yield Finding("failed", "renderer", str(error))
    for name in fast_path_names():
        try:
            yield _try_benchmark(name, renderer)
        except Exception as error:
            yield Finding("failed", name, describe(error))


def check_versions(versions: dict[str, str]) -> Iterator[Finding]:
    for name in ("lerobot", "torch", "gymnasium"):
        version = versions.get(name)
        if version is None:
            yield Finding("failed", name, "not installed; install quickroll again")
        elif name == "lerobot":
            yield _check_lerobot(version)
        elif name == "gymnasium" and Version(version) < Version("1.1.1"):
            yield Finding("failed", name, f"{version} resets and reports success otherwise; install 'gymnasium>=1.1.1'")
        else:
            yield Finding("ok", name, version)
    if "mujoco" in versions:
        affected = [Task("", "libero_object", 0, "", 1), Task("", "libero_spatial", 5, "", 1)]
        warnings = [text.removeprefix("Warning: ") for text in mujoco_warnings(versions["mujoco"], affected)]
        yield Finding("warning" if warnings else "ok", "mujoco", " ".join(warnings) or versions["mujoco"])


def _check_lerobot(version: str) -> Finding:
    try:
        warning = version_warning(version)
    except QuickrollError as error:
        return Finding("failed", "lerobot", str(error))
    return Finding("warning" if warning else "ok", "lerobot", warning or version)


def _try_benchmark(name: str, renderer: Renderer | None) -> Finding:
    benchmark = benchmark_class(name)()
    versions = benchmark.versions()
    if missing := [package for package in benchmark.packages if package not in versions]:
        return Finding("absent", name, f"needs {', '.join(missing)}")
    if name == "libero" and not has_assets():
        return Finding("warning", name, "not tried, since its assets are not here; the first run downloads them")
    if renderer is None and benchmark.uses_opengl:
        return Finding("failed", name, "needs a renderer")
    task, start = replace(benchmark.catalog()[0], max_steps=TRIAL_STEPS), time.monotonic()
    outcomes: list[Outcome] = []
    schedule = Schedule({task: [0]}, lambda task, index: Job(task, index, 0, "seen"), outcomes.append)
    with make_engine(benchmark, renderer or NO_RENDERER, EvalSettings(), episodes=1) as engine:
        engine.warm_up(schedule.preview(1))
        engine.run(InWorkerPolicy(Needs(driver="random"), ""), schedule)
    if outcomes[0].error:
        return Finding("failed", name, outcomes[0].error)
    return Finding("ok", name, f"built, stepped and filmed {task.name[:40]} in {time.monotonic() - start:.1f} s")
