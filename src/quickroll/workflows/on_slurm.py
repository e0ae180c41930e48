"""Evaluating on SLURM."""

import time

from quickroll.core.children import last_lines
from quickroll.core.decoding import decode_value
from quickroll.core.errors import QuickrollError
from quickroll.core.plan import Plan
from quickroll.core.progress import Progress
from quickroll.launch import slurm
from quickroll.results.admission import read_to_continue
from quickroll.results.folder import live_stores, read_folders, stored_facts
from quickroll.results.ownership import require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.results.views import write_views
from quickroll.workflows.watching import Watcher

POLL_SECONDS = 5


def run_on_slurm(plan: Plan, progress: Progress) -> Summary | None:
    wait = decode_value(bool, plan.settings.flags.get("slurm.wait", True), "--slurm.wait")
    require_no_foreign_results(plan.folder)
    stored = stored_facts(plan.folder).get("experiment", plan.experiment)
    wanted = plan.experiment | {"simulator": stored["simulator"]}  # Each shard checks its own node's.
    before = read_to_continue(plan.folder, wanted, plan.request.tasks)
    if live_stores(plan.folder):
        raise QuickrollError(f"This run is already running. Follow it with `quickroll status {plan.folder}`.")
    for notice in plan.benchmark.notices():
        progress.notice(notice)
    plan.benchmark.prepare()  # Compute nodes often have no network.
    watch = Watcher(plan, 1, progress)

    jobs = slurm.submit(plan)
    progress.notice(
        f"Submitted the shards as job {jobs[0]} and their merge as job {jobs[1]}. Logs: {plan.folder}/slurm"
    )
    if not wait:
        progress.notice(f"Follow them with `quickroll status {plan.folder}`.")
        return None
    try:
        while slurm.is_queued(jobs):
            watch()
            time.sleep(POLL_SECONDS)
    except BaseException:
        slurm.cancel(jobs)
        raise
    after = read_folders([plan.folder])
    if len(after.commands) == len(before.commands):
        with (plan.folder / "slurm/shard_0.log").open("a+b") as log:
            raise QuickrollError(f"No shard started an episode. The first one's log ends:\n{last_lines(log)}")
    return write_views(Summary(after, request=plan.request))
