"""From settings to a plan. Whatever can be refused is refused here, before anything heavy loads."""

import contextlib
import platform
from collections.abc import Callable
from dataclasses import replace
from importlib import util
from pathlib import Path
from typing import Any

from quickroll.benchmarks.registry import benchmark_name, open_benchmark
from quickroll.bridge.versions import lerobot
from quickroll.core import notation
from quickroll.core.config_file import naming_the_file
from quickroll.core.errors import QuickrollError, not_installed
from quickroll.core.experiment import DETAILS, as_run, canonical, differences, installed_versions
from quickroll.core.hardware import default_threads, usable_cores
from quickroll.core.plan import Plan
from quickroll.core.policy import PolicySource
from quickroll.core.records import Task
from quickroll.core.rendering import NO_RENDERER, Renderer, choose_renderer
from quickroll.core.request import Request
from quickroll.core.settings import MAX_EPISODES, Settings
from quickroll.core.simulation import Benchmark
from quickroll.launch.ray_cluster import cluster_renderer, places
from quickroll.policies.registry import open_policy
from quickroll.results.folder import read_folders, stored_facts
from quickroll.workflows.default_folders import DEFAULT_ROOT, default_folder


def make_plan(settings: Settings, source: PolicySource | None = None, shards_here: int = 1) -> Plan:
    with naming_the_file(settings.origins):
        benchmark, tasks = open_tasks(settings)
        job, options = settings.job, settings.eval
        env = {"type": benchmark_name(settings.env)} | benchmark.experiment()
        pin = _pin_finder(job.output_dir, canonical({"env": env, "seed": job.seed}))
        source = source or open_policy(settings.policy, job.rename_map, benchmark, pin)
        policy = source.experiment()
    facts = stored_facts(job.output_dir) if job.output_dir else {}
    stored_renderer = facts.get("experiment", {}).get("simulator", {}).get("renderer")
    renderer = _renderer(settings, benchmark, source, stored_renderer)
    parts = {
        "policy": policy | lerobot().conduct(policy),
        "env": env,
        "seed": job.seed,
        "simulator": benchmark.versions() | {"renderer": renderer.name},
        DETAILS: source.details() | benchmark._details(),
    }
    experiment = as_run(canonical(parts | ({} if job.tf32 else {"tf32": "default" if job.tf32 is None else False})))

    job_name = job.job_name or f"{env['type']}_{source.name}"
    doubt = source.unverifiable or ("its environment's server may have changed" if benchmark._served else "")
    unrepeatable = "" if job.output_dir or options.shard else doubt
    folder = job.output_dir or default_folder(job_name, experiment, tasks, bool(unrepeatable), job.backend == "slurm")
    facts = facts or stored_facts(folder)
    stored_threads = facts["threads"] if facts and not differences(as_run(facts["experiment"]), experiment) else 0
    cores = min(place.cores for place in places()) if job.backend == "ray" else usable_cores() // shards_here
    threads = options.threads or stored_threads or default_threads(max(1, cores))

    versions = installed_versions(["quickroll", "lerobot", "torch", "gymnasium", "numpy"])
    versions["python"] = platform.python_version()
    env_flags = canonical({name: _storable(value) for name, value in settings.env.items()})
    request = Request(job_name, settings.command(), env_flags, tasks, options.n_episodes, versions)
    return Plan(settings, benchmark, source, renderer, experiment, request, folder, threads, unrepeatable)


def open_tasks(settings: Settings) -> tuple[Benchmark, list[Task]]:
    options = settings.eval
    with naming_the_file(settings.origins):
        benchmark = open_benchmark(settings.env, settings.job.trust_remote_code)
    cap = options.max_episode_steps
    tasks = [replace(task, max_steps=min(task.max_steps, cap or task.max_steps)) for task in benchmark.tasks()]
    if len(tasks) * options.n_episodes > MAX_EPISODES:
        raise QuickrollError(
            f"{len(tasks)} tasks × {options.n_episodes:,} episodes is over the limit of {MAX_EPISODES:,} a run. "
            "Lower --eval.n_episodes."
        )
    if settings.wandb.enable and util.find_spec("wandb") is None:
        raise not_installed("W&B", "wandb")
    if options.recording and util.find_spec("datasets") is None:
        raise QuickrollError("--eval.recording needs LeRobot's data set support: pip install 'lerobot[dataset]'.")
    return benchmark, tasks


def _storable(value: Any) -> Any:
    """JSON would forget which scalars of a config file's list or mapping were quoted."""
    return value if isinstance(value, str) else notation.guessed(value)


def _renderer(settings: Settings, benchmark: Benchmark, source: PolicySource, stored: str | None) -> Renderer:
    if not benchmark.uses_opengl or settings.job.backend == "slurm":  # A login node is not where it renders.
        return NO_RENDERER
    if settings.job.backend == "ray":
        return cluster_renderer(benchmark, settings.eval, stored)
    card = source.device.partition("cuda:")[2]
    return choose_renderer(settings.eval.render_device, stored, int(card) if card.isdigit() else 0)


def _pin_finder(output_dir: Path | None, known: dict[str, Any]) -> Callable[[str, str], str | None]:
    """A run keeps its Hub commit. Without a folder to go by, only an unfinished run of the same benchmark does."""

    def pinned_commit(repository: str, revision: str) -> str | None:
        for folder in [output_dir] if output_dir else sorted(DEFAULT_ROOT.glob("*")):
            with contextlib.suppress(QuickrollError):  # A damaged store is named when its own run opens it.
                facts = stored_facts(folder)
                origin = facts.get("origin") or {}
                if (origin.get("repository"), origin.get("revision")) != (repository, revision):
                    continue
                if not output_dir:
                    run = read_folders([folder])
                    same = not differences({name: run.experiment[name] for name in known}, known)
                    if not (same and run.request.lacking(run.finished)):
                        continue
                return str(origin["commit"])
        return None

    return pinned_commit
