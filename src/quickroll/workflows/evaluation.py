"""Evaluating a policy: run what the folder lacks, then write the views of the store."""

import contextlib
import time
from collections.abc import Callable, Iterator

from quickroll.core.errors import QuickrollError
from quickroll.core.plan import Plan
from quickroll.core.policy import PolicySource
from quickroll.core.progress import Progress
from quickroll.core.settings import Settings
from quickroll.core.wording import count
from quickroll.engine.base import Engine
from quickroll.engine.schedule import Schedule
from quickroll.launch.local import LocalMeter, load_policy, make_engine
from quickroll.launch.ray_cluster import connected
from quickroll.results.admission import admitted, read_to_continue
from quickroll.results.folder import store_path
from quickroll.results.summary import Summary
from quickroll.results.wandb_log import log_summary, wandb_run
from quickroll.workflows.ledger import Ledger
from quickroll.workflows.on_slurm import run_on_slurm
from quickroll.workflows.planning import make_plan
from quickroll.workflows.recording import record

type EngineLender = Callable[[Plan, int], contextlib.AbstractContextManager[Engine]]


def evaluate(settings: Settings, progress: Progress, source: PolicySource | None = None) -> Summary | None:
    """None if the run was left to SLURM."""
    began = time.time()
    backend = settings.job.backend
    if source and backend != "local":
        raise QuickrollError(f"A policy in memory cannot go to backend '{backend}'. Save it, and pass its folder.")
    with connected(settings.ray.address) if backend == "ray" else contextlib.nullcontext():
        plan = make_plan(settings, source)
        summary = run_on_slurm(plan, progress) if backend == "slurm" else run_plan(plan, progress, began)
    if summary:
        export(plan, summary, progress)
    return summary


def new_engine(plan: Plan, episodes: int) -> Engine:
    return make_engine(plan.benchmark, plan.renderer, plan.settings.eval, episodes, plan.source.gigabytes)


@contextlib.contextmanager
def open_ledger(plan: Plan, progress: Progress, began: float) -> Iterator[Ledger]:
    path, tasks = store_path(plan.folder, plan.settings.eval.shard), plan.request.tasks
    with (
        admitted(path, plan.experiment, tasks),
        contextlib.closing(
            Ledger(plan, path, read_to_continue(plan.folder, plan.experiment, tasks), progress, began)
        ) as ledger,
    ):
        progress.notice(
            f"{plan.request.job_name}: {count(ledger.total, 'episode')} in {plan.folder}"
            + (f", {ledger.finished} of them already stored" if ledger.finished else "")
        )
        if plan.fresh_because:
            progress.notice(f"This is a new run, since {plan.fresh_because}. --output_dir={plan.folder} resumes it.")
        if origin := plan.source.origin():
            progress.notice(f"The run is of {origin['repository']} at commit {origin['commit']}, also when resumed.")
        for notice in plan.benchmark.notices():
            ledger.notify(notice)
        yield ledger


def run_plan(plan: Plan, progress: Progress, began: float, lend_engine: EngineLender = new_engine) -> Summary:
    with open_ledger(plan, progress, began) as ledger:
        schedule = Schedule(ledger.to_run, plan.job, ledger)
        episodes = ledger.total - ledger.finished
        if not episodes:
            ledger.begin(None)
        elif plan.settings.job.backend == "ray":
            from quickroll.launch.ray_driver import Driver

            driver = Driver(plan, schedule, episodes, ledger.notify)
            ledger.begin(driver)
            driver.run()
        else:
            with lend_engine(plan, episodes) as engine:
                _run_here(plan, engine, schedule, ledger, progress)
        return ledger.conclude()


def _run_here(plan: Plan, engine: Engine, schedule: Schedule, ledger: Ledger, progress: Progress) -> None:
    policy = load_policy(
        engine, schedule.preview(engine.size), plan.source, plan.benchmark, plan.model_options, ledger.notify
    )
    with contextlib.closing(policy):
        model = f"; model on {policy.device}, threads: {plan.threads}" if plan.source.gigabytes else ""
        progress.notice(f"Workers: {engine.size}; renderer: {plan.renderer.name}{model}")
        engine.totals.clear()
        ledger.begin(LocalMeter(engine, policy))
        engine.run(policy, schedule)


def export(plan: Plan, summary: Summary, progress: Progress) -> None:
    """What `--eval.recording` and `--wandb.enable` ask for."""
    settings = plan.settings
    if summary.shard and (settings.eval.recording or settings.wandb.enable):
        progress.notice(
            "A shard neither records nor logs. Once all are done, run this command without the shard flags."
        )
        return
    if settings.eval.recording:
        record(plan, summary, progress)
    if settings.wandb.enable:
        with wandb_run(settings.wandb, summary, plan.folder) as run:
            log_summary(run, settings.wandb, summary)
