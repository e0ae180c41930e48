"""Evaluating on SLURM."""

import time
from collections.abc import Sequence
from dataclasses import replace

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Filtered, Notice, Progress
from quickroll.process.children import last_lines
from quickroll.results.store.admission import discard
from quickroll.results.store.folder import live_stores, stored_facts
from quickroll.results.summary import Summary
from quickroll.run.folders import check_resumable, fresh_notices
from quickroll.run.plan import Plan
from quickroll.run.run_writer import Publish, open_run_writer
from quickroll.run.shards import Watcher
from quickroll.run.slurm import jobs as slurm

POLL_SECONDS = 5


def run_on_slurm(plans: Sequence[Plan], progress: Progress, publish: Publish) -> list[Summary] | None:
    """All are in the queue together."""
    admissions = list(map(check_resumable, plans))
    for plan, admission in zip(plans, admissions, strict=True):
        if live_stores(plan.folder):
            raise QuickrollError(f"This run is already running. Follow it with `quickroll status {plan.folder}`.")
        fresh = fresh_notices(plan.settings.job, plan.folder, plan.identity.unverified)
        for notice in fresh + plan.notices() + admission.conditions:
            progress.notice(notice)
        plan.benchmark.prepare()  # Compute nodes often have no network.
        plan.benchmark.prepare_tasks(list(plan.request.distinct()))
        plan.source.download(progress.notice)
    lacking = []
    for plan, admission in zip(plans, admissions, strict=True):
        if admission.discards:
            discard(plan.folder)
        if admission.run.lacks(plan.request):
            lacking.append(plan)
    watch = Watcher(lacking, 1, progress)
    jobs: list[str] = []
    try:
        for plan in lacking:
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
    for plan in lacking:
        if not watch.has_begun(plan):
            with (plan.folder / "slurm/shard_0.log").open("a+b") as log:
                raise QuickrollError(f"No shard started an episode. The first one's log ends:\n{last_lines(log)}")
    return [_conclude(plan, publish) for plan in plans]


def _conclude(plan: Plan, publish: Publish) -> Summary:
    """With the simulator and the threads that the shards found on their nodes."""
    facts = stored_facts(plan.folder)
    plan = replace(plan, identity=plan.identity.with_simulator_of(facts["experiment"]), threads=facts["threads"])
    with open_run_writer(plan, Filtered(Progress(), lambda _: False), time.time(), publish) as run_writer:
        run_writer.begin(None)
        return run_writer.conclude()
