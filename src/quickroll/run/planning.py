"""From settings to a plan. Whatever can be refused is refused here, before anything heavy loads."""

import contextlib
import platform
import sys
from collections.abc import Callable
from dataclasses import fields, replace
from importlib import util
from pathlib import Path
from typing import Any, Protocol

from quickroll.benchmarks.gym.survey import trials_limited_to
from quickroll.benchmarks.registry import benchmark_name, open_benchmark
from quickroll.bridge.versions import has_datasets, lerobot
from quickroll.interfaces.errors import MAX_EPISODES, QuickrollError, not_installed, require_range
from quickroll.interfaces.notices import Notify, Progress
from quickroll.interfaces.records import NO_RENDERER, Renderer, Task
from quickroll.interfaces.runner import USUAL_ROWS, PolicySource
from quickroll.interfaces.simulation import Benchmark, installed_versions
from quickroll.policies.checkpoint import Checkpoint
from quickroll.policies.registry import open_policy
from quickroll.process.gpus import visible_gpus
from quickroll.process.hardware import default_threads, usable_cores
from quickroll.process.timing import start_up_phase
from quickroll.results.identity import Identity, Launch, as_stored, task_terms
from quickroll.results.metrics import Metric
from quickroll.results.request import Order, Request
from quickroll.results.stats.stopping import episodes_for_precision
from quickroll.results.store.folder import StoredRun, read_folders, stored_facts
from quickroll.run.folders import DEFAULT_ROOT, default_folder
from quickroll.run.implied import require_effect, with_implied_flags, with_its_environment
from quickroll.run.parts import benchmark_evidence, is_ours, policy_evidence
from quickroll.run.plan import Plan
from quickroll.run.replicas.allotment import replica_cores
from quickroll.run.resuming import former_flags, with_former_flags
from quickroll.settings import notation
from quickroll.settings.experiment import DETAILS, canonical, differences
from quickroll.settings.flags import naming_the_file
from quickroll.settings.options import Latency, Settings
from quickroll.settings.secrets import hidden, salt_in


class Backend(Protocol):
    @property
    def cores(self) -> int: ...

    def renderer(self, benchmark: Benchmark, device: str, stored: str | None, source: PolicySource) -> Renderer: ...


def make_plan(
    settings: Settings, backend: Backend | None, source: PolicySource | None = None, notify: Notify | None = None
) -> Plan:
    """`backend` is None on a cluster's login node, which cannot tell how the compute nodes will run it."""
    settings = with_its_environment(settings)
    named = [settings.job.output_dir] if settings.job.output_dir else []
    settings = with_former_flags(settings, former_flags(settings, named))
    settings = with_implied_flags(settings, notify or Progress().notice)
    job, options = settings.job, settings.eval
    benchmark, tasks = open_tasks(settings)
    with naming_the_file(settings.origins):
        env = {"type": benchmark_name(settings.env)} | benchmark.experiment()
        pin = _pin_finder(settings, hidden(canonical({"env": env, "seed": job.seed})))
        source = source or open_policy(settings.policy, job.rename_map, benchmark, pin)
    loads_here = settings.job.backend == "local" and options.replicas < 2 and len(visible_gpus()) < 2
    with source.hashing(loads_here) if isinstance(source, Checkpoint) else contextlib.nullcontext():
        stored = _stored(settings, job.output_dir) if job.output_dir else None
        renderer = _renderer(settings, backend, benchmark, source, stored)
    with naming_the_file(settings.origins):
        policy = source.experiment()
    evidence = policy_evidence(source), benchmark_evidence(benchmark, env["type"])
    parts: dict[str, Any] = {
        "policy": policy | lerobot().conduct(policy),
        "env": env,
        "seed": job.seed,
        "simulator": benchmark.versions() | {"renderer": renderer.name},
        DETAILS: evidence[0].details | evidence[1].details,
    }
    latency = Latency.read(options.latency).steps(lambda: _steps_a_second(benchmark, tasks[0]))
    # These are left out at their defaults.
    parts |= {} if job.tf32 else {"tf32": "default" if job.tf32 is None else False}
    parts |= {"latency": latency} if latency else {}
    parts |= {"success_at": at} if (at := benchmark.scoring().success_at) != "any step" else {}
    parts |= {"env_shortcuts": True} if options.env_shortcuts else {}

    job_name, doubt = job.job_name or f"{env['type']}_{source.name}", evidence[0].doubt or evidence[1].doubt
    identity = Identity(as_stored(parts, settings.salt), task_terms(tasks), doubt)
    stored = stored or _stored(settings, default_folder(job_name, identity, tasks, job))
    if stored.commands and (salt := salt_in([stored.experiment, stored.request.command])):
        settings, identity = replace(settings, salt=salt), replace(identity, experiment=as_stored(parts, salt))
    request = _request(settings, benchmark, tasks, job_name)
    # Both change rounding, so a run keeps them, and neither depends on a timing.
    kept = stored.facts if stored.commands and not stored.identity.changes(identity) else {}
    threads = options.threads or kept.get("threads") or _threads(settings, source, request, backend)
    kept_rows = kept.get("batch_size") if kept.get("device") != "cpu" else None
    rows = min(options.batch_size, request.population) or kept_rows or min(USUAL_ROWS, request.population)
    launch = Launch(options.shard, job.resume, job.overwrite)
    plan = Plan(settings, benchmark, source, renderer, identity, launch, request, stored.folder, threads, latency, rows)
    require_effect(plan)
    return plan


@start_up_phase("renderer")
def _renderer(
    settings: Settings, backend: Backend | None, benchmark: Benchmark, source: PolicySource, stored: StoredRun | None
) -> Renderer:
    name = (stored.facts if stored else {}).get("experiment", {}).get("simulator", {}).get("renderer")
    return backend.renderer(benchmark, settings.eval.render_device, name, source) if backend else NO_RENDERER


def _stored(settings: Settings, folder: Path) -> StoredRun:
    """What a plan takes over from its folder, which is nothing if the run there is to be discarded."""
    return StoredRun(folder) if settings.job.overwrite else read_folders([folder], episodes=False)


def _threads(settings: Settings, source: PolicySource, request: Request, backend: Backend | None) -> int:
    cores = backend.cores if backend else usable_cores()
    if source.replicas == "automatic" and sys.platform == "linux":
        cores = replica_cores(source, settings.eval, visible_gpus(), cores, request.population)
    return default_threads(cores)


def _request(settings: Settings, benchmark: Benchmark, tasks: list[Task], job_name: str) -> Request:
    options, scoring = settings.eval, benchmark.scoring()
    versions = installed_versions(["quickroll", "lerobot", "torch", "gymnasium", "numpy"])
    versions["python"] = platform.python_version()
    env_flags = hidden(canonical({name: _storable(value) for name, value in settings.env.items()}), settings.salt)
    n_episodes = _episodes_a_task(settings, benchmark)
    if options.precision:
        half_width = share_of_range(
            options.precision, Metric.named(scoring.headline, scoring, {}), "--eval.precision", 0.002, 0.5
        )
        if "eval.n_episodes" not in settings.flags:
            fresh = min(task.init_states or MAX_EPISODES for task in tasks)  # A repeated init state adds no precision.
            n_episodes = min(-(-episodes_for_precision(half_width) // len(tasks)), MAX_EPISODES // len(tasks), fresh)
    perturbations = list(benchmark.perturbation_order)
    env_fields = [field.name for field in fields(benchmark) if field.name != "kwargs"] if is_ours(benchmark) else []
    request = Request(
        job_name, settings.command(), env_flags, tasks, n_episodes, versions, None, scoring, perturbations, env_fields
    )
    if 0 < options.sample < request.population:
        return replace(request, sample=Order(tasks, settings.job.seed).counts(tasks, options.sample))
    return request


def share_of_range(amount: float, metric: Metric, flag: str, least: float, most: float) -> float:
    """A stop rule's flag is in the unit that the score is printed in, and the rule takes a share of its range."""
    if not metric.is_bounded:
        raise QuickrollError(
            f"{flag} needs a score with a lowest and a highest possible value, and this benchmark's {metric.name} has "
            "none. Drop the flag, or give the bounds in the benchmark's Scoring."
        )
    whole = metric.scale * metric.span
    require_range(flag, amount, round(least * whole, 9), round(most * whole, 9))
    return amount / whole


def _steps_a_second(benchmark: Benchmark, task: Task) -> float:
    if fps := benchmark.known_fps():
        return fps
    benchmark.prepare()
    with contextlib.closing(benchmark.simulator(task)) as simulator:
        simulator.reset(0, 0)
        return simulator.fps


def _episodes_a_task(settings: Settings, benchmark: Benchmark) -> int:
    usual = None if "eval.n_episodes" in settings.flags else benchmark.usual_episodes
    return usual or settings.eval.n_episodes


@start_up_phase("tasks")
def open_tasks(settings: Settings) -> tuple[Benchmark, list[Task]]:
    options = settings.eval
    cap = options.max_episode_steps
    with trials_limited_to(options.timeout_s):
        with naming_the_file(settings.origins):
            benchmark = open_benchmark(settings.env, settings.job.trust_remote_code)
        tasks = [replace(task, max_steps=min(task.max_steps, cap or task.max_steps)) for task in benchmark.tasks()]
    if len(tasks) * (n_episodes := _episodes_a_task(settings, benchmark)) > MAX_EPISODES:
        raise QuickrollError(
            f"{len(tasks):,} tasks × {n_episodes:,} episodes is over the limit of {MAX_EPISODES:,} episodes in a run. "
            "Lower --eval.n_episodes."
        )
    if settings.wandb.enable and util.find_spec("wandb") is None:
        raise not_installed("W&B", "wandb")
    if (options.recording_format == "lerobot" or options.recording_repo_id) and not has_datasets():
        raise not_installed("LeRobot's data set support, which recording in its format needs,", "lerobot")
    return benchmark, tasks


def _storable(value: Any) -> Any:
    """JSON would forget which scalars of a config file's list or mapping were quoted."""
    return value if isinstance(value, str) else notation.guessed(value)


def _pin_finder(settings: Settings, known: dict[str, Any]) -> Callable[[str, str], str | None]:
    """A run keeps its Hub commit. Without a folder to go by, only an unfinished run of the same benchmark does."""
    output_dir = settings.job.output_dir

    def pinned_commit(repository: str, revision: str) -> str | None:
        if settings.job.overwrite:
            return None
        for folder in [output_dir] if output_dir else sorted(DEFAULT_ROOT.glob("*")):
            with contextlib.suppress(QuickrollError):  # A damaged store is named when its own run opens it.
                facts = stored_facts(folder)
                origin = facts.get("origin") or {}
                if (origin.get("repository"), origin.get("revision")) != (repository, revision):
                    continue
                if not output_dir:
                    run = read_folders([folder])
                    same = not differences({name: run.experiment[name] for name in known}, known)
                    if not (same and run.lacks(run.request)):
                        continue
                return str(origin["commit"])
        return None

    return pinned_commit
