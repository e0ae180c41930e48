"""Evaluating with several copies of the policy on this machine."""

import sys
import time

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Progress
from quickroll.process.gpus import free_card_gigabytes, visible_gpus
from quickroll.process.hardware import free_gigabytes, usable_cores
from quickroll.results.summary import Summary
from quickroll.run.local import LocalBackend
from quickroll.run.plan import Plan
from quickroll.run.planning import make_plan
from quickroll.run.replicas.allotment import roomy_cards
from quickroll.run.run_writer import open_run_writer
from quickroll.run.session import Session
from quickroll.run.shards import Watcher, run_shards, shard_commands
from quickroll.settings.options import NO_PRECISION_IN_SHARDS, Settings
from quickroll.tools.evaluation import evaluate, export, write_views


def evaluate_in_parallel(settings: Settings, copies: int | None, progress: Progress) -> Summary:
    """Run `copies` of the policy: as replicas if it can have them, and else as shards. With None, `eval` chooses."""
    if settings.eval.shard or settings.job.backend != "local":
        raise QuickrollError(
            "`quickroll parallel` starts every shard itself, on this machine. Drop --eval.shard_id and --backend."
        )
    began, options, source = time.time(), settings.eval, None
    if copies:
        plan = make_plan(settings, LocalBackend(shards=copies))
        source = plan.source
        if source.replicas == "never" or options.replicas or not options.use_async_envs or sys.platform != "linux":
            return _evaluate_in_shards(plan, copies, progress, began)
        workers = {"eval.workers": copies * options.workers} if options.workers else {}
        settings = settings.changed({"eval.replicas": copies} | workers)
    with Session(progress) as session:
        summary = evaluate(session, settings, source)
    assert summary  # Only SLURM leaves none.
    return summary


def _evaluate_in_shards(plan: Plan, shards: int, progress: Progress, began: float) -> Summary:
    if plan.settings.eval.precision:
        raise QuickrollError(NO_PRECISION_IN_SHARDS)
    # The launcher's own store holds no episode. It keeps a second launcher out, and gives the shards one
    # experiment, Hub commit and number of threads to follow.
    with open_run_writer(plan, progress, began, write_views) as run_writer:
        run_writer.begin(None)
        plan.benchmark.prepare()
        plan.benchmark.prepare_tasks(list(plan.request.distinct()))
        progress.notice(
            Notice(f"Shards: {shards}; threads for each model: {plan.threads}; renderer: {plan.renderer.name}")
        )
        cards = roomy_cards(plan.source, [free_card_gigabytes(card) or 0 for card in range(len(visible_gpus()))])
        gpus = [visible_gpus()[card] for card in cards]
        commands = shard_commands(plan, shards, usable_cores(), free_gigabytes(), gpus)
        run_shards(commands, plan.folder / "logs", Watcher([plan], shards, progress), progress.notice)
        summary = run_writer.conclude()
    with Session(progress) as session:
        export(session, plan, summary)
    return summary
