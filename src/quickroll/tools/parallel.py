"""Evaluating as several shards on this machine."""

import json
import os
import subprocess
import sys
import time

from quickroll.core.errors import ERROR_PREFIX, QuickrollError
from quickroll.core.notices import Notice
from quickroll.core.progress import Progress
from quickroll.process.gpus import visible_gpus
from quickroll.process.hardware import free_gigabytes, usable_cores
from quickroll.reports.files import write_views
from quickroll.results.summary import Summary
from quickroll.run.host import Host
from quickroll.run.ledger import open_ledger
from quickroll.run.planning import make_plan
from quickroll.run.session import Session
from quickroll.run.shards import run_shards, shard_commands
from quickroll.run.watching import Watcher
from quickroll.settings.flags import to_arguments
from quickroll.settings.options import NO_PRECISION_IN_SHARDS, Settings
from quickroll.tools.evaluation import export


def evaluate_in_shards(settings: Settings, shards: int | None, progress: Progress) -> Summary:
    """`shards` of None asks autotune."""
    began = time.time()
    if settings.eval.shard or settings.job.backend != "local":
        raise QuickrollError(
            "`quickroll parallel` starts every shard itself, on this machine. Drop --eval.shard_id and --backend."
        )
    if settings.eval.precision:
        raise QuickrollError(NO_PRECISION_IN_SHARDS)
    plan = make_plan(settings, Host(shards=shards or 1))
    if shards is None:
        progress.notice(Notice("Measuring this machine, to choose the number of shards."))
        shards, tuned = _ask_autotune(settings)
        settings = settings.changed(tuned | settings.flags)
        plan = make_plan(settings, Host(shards=shards), plan.source)

    # The launcher's own store holds no episode. It keeps a second launcher out, and gives the shards one
    # experiment, Hub commit and number of threads to follow.
    with open_ledger(plan, progress, began, write_views) as ledger:
        ledger.begin(None)
        plan.benchmark.prepare()
        plan.benchmark.traits().fetch(list(plan.request.distinct()))
        progress.notice(
            Notice(f"Shards: {shards}; threads for each model: {plan.threads}; renderer: {plan.renderer.name}")
        )
        commands = shard_commands(plan, shards, usable_cores(), free_gigabytes(), visible_gpus())
        run_shards(commands, plan.folder / "logs", Watcher([plan], shards, progress), progress.notice)
        summary = ledger.conclude()
    with Session(progress) as session:
        export(session, plan, summary)
    return summary


def _ask_autotune(settings: Settings) -> tuple[int, dict[str, int]]:
    """In another process, which gives the model's memory back."""
    command = [sys.executable, "-m", "quickroll", "autotune", "--json", *to_arguments(settings.public_flags)]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **settings.secrets})
    if result.returncode:
        raise QuickrollError(result.stderr.rpartition(ERROR_PREFIX)[2].strip())
    advice = json.loads(result.stdout)
    return advice["choice"]["shards"], advice["flags"]
