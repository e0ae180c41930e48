"""What a finished run is handed on to."""

from quickroll.core.plan import Plan
from quickroll.core.progress import Progress
from quickroll.results.summary import Summary
from quickroll.results.wandb_log import log_summary, wandb_run
from quickroll.workflows.recording import record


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
