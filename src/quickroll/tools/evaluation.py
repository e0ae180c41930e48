"""One evaluation, and what its results are handed on to."""

from quickroll.core.notices import Notice
from quickroll.core.policy import PolicySource
from quickroll.core.progress import Progress
from quickroll.run.plan import Plan
from quickroll.run.session import Session
from quickroll.settings.options import Settings
from quickroll.tools.record import record
from quickroll.views.summary import Summary
from quickroll.views.wandb_log import log_summary, wandb_run


def evaluate(session: Session, settings: Settings, source: PolicySource | None = None) -> Summary | None:
    """Run one evaluation. Returns None if it was left to SLURM."""
    plan = session.plan(settings, source)
    summaries = session.run([plan])
    if summaries:
        export(plan, summaries[0], session.progress)
    return summaries[0] if summaries else None


def export(plan: Plan, summary: Summary, progress: Progress) -> None:
    """What `--eval.recording` and `--wandb.enable` ask for."""
    settings = plan.settings
    if summary.shard and (settings.eval.recording or settings.wandb.enable):
        progress.notice(
            Notice("A shard neither records nor logs. Once all are done, run this command without the shard flags.")
        )
        return
    if settings.eval.recording:
        record(plan, summary, progress)
    if settings.wandb.enable:
        with wandb_run(settings.wandb, summary, plan.folder) as run:
            log_summary(run, settings.wandb, summary)
