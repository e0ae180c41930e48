"""Evaluating as several shards on this machine."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace

from quickroll.core.errors import ERROR_PREFIX, QuickrollError
from quickroll.core.flags import to_arguments
from quickroll.core.hardware import free_gigabytes, usable_cores, visible_gpus
from quickroll.core.plan import Plan
from quickroll.core.progress import Progress
from quickroll.core.settings import Settings
from quickroll.launch.shards import run_shards, shard_commands
from quickroll.results.folder import stored_facts
from quickroll.results.summary import Summary
from quickroll.workflows.evaluation import export, open_ledger
from quickroll.workflows.planning import make_plan
from quickroll.workflows.tuning.choice import RENDERER_GIGABYTES, renderers_fit
from quickroll.workflows.watching import Watcher


def evaluate_in_shards(settings: Settings, shards: int | None, progress: Progress) -> Summary:
    """`shards` of None asks autotune."""
    began = time.time()
    if settings.eval.shard or settings.job.backend != "local":
        raise QuickrollError("The launcher starts every shard, on this machine. Drop --eval.shard_id and --backend.")
    plan = make_plan(settings, shards_here=shards or 1)
    if shards is None:
        progress.notice("Measuring this machine, to choose the number of shards.")
        shards, tuned = _ask_autotune(settings)
        settings = settings.changed(tuned | settings.flags)
        plan = make_plan(settings, plan.source, shards)
    plan = _with_room_for_renderers(plan, shards, progress)

    # The launcher's own store holds no episode. It keeps a second launcher out, and gives the shards one
    # experiment, Hub commit and number of threads to follow.
    with open_ledger(plan, progress, began) as ledger:
        ledger.begin(None)
        plan.benchmark.prepare()
        progress.notice(f"Shards: {shards}; threads for each model: {plan.threads}; renderer: {plan.renderer.name}")
        commands = shard_commands(plan, shards, usable_cores(), free_gigabytes(), visible_gpus())
        run_shards(commands, plan.folder / "logs", Watcher(plan, shards, progress), progress.notice)
        summary = ledger.conclude()
    export(plan, summary, progress)
    return summary


def _ask_autotune(settings: Settings) -> tuple[int, dict[str, int]]:
    """In another process, which gives the model's memory back."""
    command = [sys.executable, "-m", "quickroll", "autotune", "--json", *to_arguments(settings.public_flags)]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **settings.secrets})
    if result.returncode:
        raise QuickrollError(result.stderr.rpartition(ERROR_PREFIX)[2].strip())
    choice = json.loads(result.stdout)["choice"]
    return choice["shards"], {"eval.workers": choice["workers"], "eval.batch_size": choice["batch_size"]}


def _with_room_for_renderers(plan: Plan, shards: int, progress: Progress) -> Plan:
    """Goes by the card's size, not by what is free now, so that the same command finds the same run."""
    gpus = visible_gpus()
    if plan.settings.eval.render_device != "auto" or not plan.renderer.on_gpu or not gpus or stored_facts(plan.folder):
        return plan
    sharing = -(-shards // len(gpus))
    workers = sharing * (plan.settings.eval.workers or max(1, usable_cores() // shards))
    if renderers_fit(min(gpu.gigabytes for gpu in gpus), sharing * plan.source.gigabytes, workers * RENDERER_GIGABYTES):
        return plan
    progress.notice("The GPU's memory would not hold the renderers beside the model, so the CPU renders.")
    on_cpu = replace(plan.settings, eval=replace(plan.settings.eval, render_device="cpu"))
    return make_plan(on_cpu, plan.source, shards)
