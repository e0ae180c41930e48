"""Evaluating on SLURM."""

import time
from collections.abc import Sequence
from dataclasses import replace

from quickroll.core.errors import QuickrollError
from quickroll.core.notices import Notice
from quickroll.core.progress import Filtered, Progress
from quickroll.core.traits import traits_of
from quickroll.process.children import last_lines
from quickroll.results.store.folder import live_stores, read_folders, stored_facts
from quickroll.results.summary import Summary
from quickroll.run.folders import fresh_notice, require_room_for, reuse_notice
from quickroll.run.ledger import open_ledger
from quickroll.run.plan import Plan
from quickroll.run.slurm import jobs as slurm
from quickroll.run.watching import Watcher

POLL_SECONDS = 5


def run_on_slurm(plans: Sequence[Plan], progress: Progress) -> list[Summary] | None:
    """All are in the queue together."""
    before = [require_room_for(plan) for plan in plans]
    for plan in plans:
        if live_stores(plan.folder):
            raise QuickrollError(f"This run is already running. Follow it with `quickroll status {plan.folder}`.")
        for notice in [fresh_notice(plan.folder, plan.doubt)] * plan.is_fresh + plan.notices():
            progress.notice(notice)
        plan.benchmark.prepare()  # Compute nodes often have no network.
        traits_of(plan.benchmark).fetch(list(plan.request.distinct()))
    for plan in (plan for plan, run in zip(plans, before, strict=True) if run.finished and plan.doubt):
        progress.notice(reuse_notice(plan.folder, plan.doubt))
    lacking = [(plan, len(run.commands)) for plan, run in zip(plans, before, strict=True) if run.lacks(plan.request)]
    watch = Watcher([plan for plan, _ in lacking], 1, progress)
    jobs: list[str] = []
    try:
        for plan, _ in lacking:
            jobs += slurm.submit(plan)
            progress.notice(
                Notice(
                    f"Submitted the shards as job {jobs[-2]} and their merge as job {jobs[-1]}. "
                    f"Logs: {plan.folder}/slurm"
                )
            )
        if jobs and not plans[0].settings.slurm.wait:
            folder = plans[0].folder if len(plans) == 1 else plans[0].folder.parent
            progress.notice(Notice(f"Follow them with `quickroll status {folder}`."))
            return None
        while jobs and slurm.is_queued(jobs):
            watch()
            time.sleep(POLL_SECONDS)
    except BaseException:
        slurm.cancel(jobs)
        raise
    for plan, commands in lacking:
        if len(read_folders([plan.folder], episodes=False).commands) == commands:
            with (plan.folder / "slurm/shard_0.log").open("a+b") as log:
                raise QuickrollError(f"No shard started an episode. The first one's log ends:\n{last_lines(log)}")
    return [_conclude(plan) for plan in plans]


def _conclude(plan: Plan) -> Summary:
    """With the simulator and the threads that the shards found on their nodes."""
    facts = stored_facts(plan.folder)
    experiment = plan.experiment | {"simulator": facts["experiment"]["simulator"]}
    with open_ledger(
        replace(plan, experiment=experiment, threads=facts["threads"]),
        Filtered(Progress(), lambda _: False),
        time.time(),
    ) as ledger:
        ledger.begin(None)
        return ledger.conclude()
