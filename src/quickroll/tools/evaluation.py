"""One evaluation, the files that it leaves beside its store, and what its results are handed on to."""

from quickroll.interfaces.notices import Notice
from quickroll.interfaces.runner import PolicySource
from quickroll.reports.eval_info import write_eval_info
from quickroll.reports.pages.report import write_report
from quickroll.reports.wandb_log import log_summary, wandb_run
from quickroll.results.store.outputs import require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.run.plan import Plan
from quickroll.run.session import Session
from quickroll.settings.options import Settings
from quickroll.tools.record import record


def evaluate(session: Session, settings: Settings, source: PolicySource | None = None) -> Summary | None:
    """Run one evaluation. Returns None if it was left to SLURM."""
    return carry_out(session, session.plan(settings, source))


def carry_out(session: Session, plan: Plan) -> Summary | None:
    summaries = session.run([plan], publish=write_views)
    if summaries:
        export(session, plan, summaries[0])
    return summaries[0] if summaries else None


def export(session: Session, plan: Plan, summary: Summary) -> None:
    """What `--eval.recording` and `--wandb.enable` ask for."""
    settings = plan.settings
    if summary.shard and (settings.eval.recording or settings.wandb.enable):
        session.progress.notice(
            Notice(
                "A shard does not record a data set or log to W&B. "
                "Once all shards have finished, run this command without the shard flags."
            )
        )
        return
    if settings.eval.recording:
        record(session, plan, summary)
    if settings.wandb.enable:
        with wandb_run(settings.wandb, summary, plan.folder) as run:
            log_summary(run, settings.wandb, summary)


def write_views(summary: Summary) -> Summary:
    require_no_foreign_results(summary.run.folder)
    write_eval_info(summary)
    if not summary.shard:
        write_report(summary)
    return summary
