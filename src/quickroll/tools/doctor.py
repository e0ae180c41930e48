"""Checking the install."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from packaging.version import Version

from quickroll.benchmarks.proxy import GuestBenchmark
from quickroll.benchmarks.registry import BUILT_IN, benchmark_class, benchmark_name, fast_path_names, open_benchmark
from quickroll.bridge.versions import version_warning
from quickroll.interfaces.errors import QuickrollError, describe, install_command
from quickroll.interfaces.notices import Progress
from quickroll.interfaces.records import NO_RENDERER, Job, Renderer
from quickroll.interfaces.simulation import Benchmark, installed_versions
from quickroll.policies.scripted import ScriptedSource
from quickroll.process.gpus import visible_gpus, why_pytorch_lacks_the_gpu
from quickroll.process.hardware import free_gigabytes, usable_cores
from quickroll.process.rendering import choose_renderer, why_not_on_the_gpu
from quickroll.run.plan import RunSpec
from quickroll.run.session import Session
from quickroll.tools.trial_run import disagreement, run_both_ways

TRIAL_STEPS = 2


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "absent", "warning", "failed"]
    subject: str
    detail: str


def examine() -> Iterator[Finding]:
    cards = ", ".join(f"{gpu.name} ({gpu.gigabytes:.0f} GB)" for gpu in visible_gpus()) or "no NVIDIA GPU"
    yield Finding("ok", "machine", f"{usable_cores()} usable cores, {free_gigabytes():.1f} GB free, {cards}")
    versions = installed_versions(["lerobot", "torch", "gymnasium", "mujoco", "hf-libero"])
    yield from check_versions(versions)
    renderer: Renderer | None = NO_RENDERER
    if "mujoco" in versions:
        try:
            renderer = choose_renderer()
            yield _check_renderer(renderer)
        except QuickrollError as error:
            renderer = None
            yield Finding("failed", "renderer", str(error))
    working = []
    for name in (name for name in fast_path_names() if name not in BUILT_IN or not BUILT_IN[name].catalog_summary):
        try:
            findings = list(_try_benchmark(name, benchmark_class(name)(), renderer))
        except Exception as error:
            findings = [Finding("failed", name, describe(error))]
        if findings[-1].verdict == "ok" and name in BUILT_IN:
            working.append(name)
        yield from findings
    if "lerobot" not in versions:
        return
    try:
        yield _try_policy(working[0], renderer) if working else Finding("absent", "policy", "needs a simulator")
    except Exception as error:
        yield Finding("failed", "policy", describe(error))


def examine_benchmark(flags: Mapping[str, Any]) -> Iterator[Finding]:
    """Check the one benchmark that these `--env.*` flags name, which may be in another Python."""
    name = benchmark_name(flags)
    try:
        benchmark = open_benchmark(flags)
        yield Finding("ok", "versions", ", ".join(map(" ".join, benchmark.versions().items())) or "none are recorded")
        yield from (Finding("warning", name, notice) for notice in benchmark.notices() + benchmark.conditions())
        needs_usual = benchmark.uses_opengl and not _renderer_for(benchmark, None)
        yield from _try_benchmark(name, benchmark, choose_renderer() if needs_usual else NO_RENDERER)
    except Exception as error:
        yield Finding("failed", name, describe(error))


def _renderer_for(benchmark: Benchmark, usual: Renderer | None) -> Renderer | None:
    if not benchmark.uses_opengl:
        return NO_RENDERER
    return benchmark.choose_renderer("auto", None, 0) or usual


def _try_policy(name: str, renderer: Renderer | None) -> Finding:
    benchmark = benchmark_class(name)()
    renderer = _renderer_for(benchmark, renderer) or NO_RENDERER
    fast, plain = run_both_ways(benchmark, renderer)
    where = f"a small ACT on {fast.device}, on {name} with renderer {renderer.name}"
    if problem := disagreement(fast, plain):
        return Finding("failed", "policy", f"{where}: {problem}")
    rates = f"{fast.steps_a_second:.0f} steps a second against its {plain.steps_a_second:.0f}"
    unused = why_pytorch_lacks_the_gpu()
    advice = f"; PyTorch cannot use the GPU. {unused}" if unused else ""
    return Finding("warning" if unused else "ok", "policy", f"{where}, matches the plain loop at {rates}{advice}")


def check_versions(versions: dict[str, str]) -> Iterator[Finding]:
    for name in ("lerobot", "torch", "gymnasium"):
        version = versions.get(name)
        if version is None and name == "gymnasium":
            yield Finding("failed", name, "not installed; install quickroll again")
        elif version is None:
            yield Finding("absent", name, f"checkpoints need it: {install_command('quickroll[lerobot]')}")
        elif name == "lerobot":
            yield _check_lerobot(version)
        elif name == "gymnasium" and Version(version) < Version("1.1.1"):
            yield Finding("failed", name, f"{version} has other resets and success flags; install 'gymnasium>=1.1.1'")
        else:
            yield Finding("ok", name, version)
    if "mujoco" in versions:
        breaks = "hf-libero" in versions and Version(versions["mujoco"]) >= Version("3.4")
        advice = " breaks task 5 of libero_spatial, which is refused; install 'mujoco<3.4'" if breaks else ""
        yield Finding("warning" if breaks else "ok", "mujoco", versions["mujoco"] + advice)


def _check_lerobot(version: str) -> Finding:
    try:
        warning = version_warning(version)
    except QuickrollError as error:
        return Finding("failed", "lerobot", str(error))
    return Finding("warning" if warning else "ok", "lerobot", warning or version)


def _try_benchmark(name: str, benchmark: Benchmark, usual: Renderer | None) -> Iterator[Finding]:
    versions = benchmark.versions()
    if missing := [package for package in benchmark.packages if package not in versions]:
        advice = ""
        if isinstance(benchmark, GuestBenchmark):
            advice = f"; to check another Python, pass --env.type={name} --env.python=PATH"
        elif name in BUILT_IN:
            advice = ": " + install_command(f"quickroll[{name.partition('_')[0]}]")
        yield Finding("absent", name, f"needs {', '.join(missing)}{advice}")
    elif not benchmark.is_prepared():
        yield Finding("warning", name, "not tried, since its assets are not here; the first run downloads them")
    elif (renderer := _renderer_for(benchmark, usual)) is None:
        yield Finding("failed", name, "needs a renderer")
    else:
        if renderer not in (usual, NO_RENDERER):
            yield _check_renderer(renderer, f" for {name}")
        task, start = replace(benchmark.catalog()[0], max_steps=TRIAL_STEPS), time.monotonic()
        work, jobs = RunSpec(benchmark, renderer, ScriptedSource("random"), [task], 1), [Job(task, 0, 0, "seen")]
        with Session(Progress()) as session, session.local.loaded(work, lambda _: jobs) as running:
            running.play(jobs)
        yield Finding("ok", name, f"built, stepped and filmed {task.name[:40]} in {time.monotonic() - start:.1f} s")


def _check_renderer(renderer: Renderer, whose: str = "") -> Finding:
    wasted = why_not_on_the_gpu(renderer)
    advice = f", although there is a GPU. {wasted}" if wasted else ""
    return Finding("warning" if wasted else "ok", "renderer", renderer.name + whose + advice)
