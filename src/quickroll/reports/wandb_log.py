"""Logging scores to Weights & Biases."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.portable.patching import patched
from quickroll.reports.eval_info import videos_of
from quickroll.results.summary import Summary
from quickroll.settings.options import WandbSettings
from quickroll.settings.secrets import scrubbed

MOST_VIDEOS = 50
LONGEST_TAG = 64


@contextlib.contextmanager
def wandb_run(settings: WandbSettings, summary: Summary, folder: Path) -> Iterator[Any]:
    import wandb

    experiment = summary.run.experiment
    tags = [f"policy:{experiment['policy']['type']}", f"env:{experiment['env']['type']}", f"seed:{experiment['seed']}"]
    try:
        # W&B records the command line.
        with (
            patched(sys, argv=list(map(scrubbed, sys.argv))),
            wandb.init(
                project=settings.project,
                entity=settings.entity,
                notes=settings.notes,
                id=settings.run_id,
                mode=settings.mode,
                name=summary.request.job_name,
                tags=[tag[:LONGEST_TAG] for tag in tags] if settings.add_tags else None,
                config=experiment,
                dir=folder,
                job_type="eval",
                resume="allow" if settings.run_id else None,
                reinit="create_new",  # The caller's training run stays open.
            ) as run,
        ):
            yield run
    except wandb.Error as error:
        raise QuickrollError(
            f"The scores are in {folder}, but W&B did not take them: {error}\n"
            "Run `wandb login` or pass --wandb.mode=offline, then run the same command again."
        ) from None


def log_summary(run: Any, settings: WandbSettings, summary: Summary, training_step: int | None = None) -> None:
    import wandb

    overall, has_success = summary.overall, summary.has_success
    columns = ["task_group", "task_id", "task", "n_episodes", "n_success", "pc_success", "ci95_low", "ci95_high"]
    rows = [
        [
            one.task.group,
            one.task.id,
            one.label,
            one.tally.n,
            *([one.tally.successes, one.tally.percent, *one.tally.success_interval] if has_success else [None] * 4),
        ]
        for one in summary.tasks
    ]
    values = {
        "eval/n_episodes": overall.n,
        "eval/n_missing": overall.missing,
        "eval/n_errors": len(summary.errors),
        "eval/n_retries": sum(summary.retries),
        "eval/conditions": " ".join(notice.text for notice in summary.conditions),
        "eval/avg_sum_reward": overall.mean("sum_reward"),
        "eval/avg_max_reward": overall.mean("max_reward"),
        "eval/tasks": wandb.Table(columns=columns, data=rows),
    }
    if has_success:
        values["eval/pc_success"] = overall.percent
        values |= {f"eval/{group}/pc_success": tally.percent for group, tally in summary.groups.items()}
    if not summary.headline.is_success:
        values[f"eval/{summary.headline.name}"] = overall.value(summary.headline)
    firsts = [(one.label, path) for one in summary.tasks for path in videos_of(one, summary.run.folder)[:1]]
    if firsts:
        values["eval/videos"] = [wandb.Video(path, caption=label, format="mp4") for label, path in firsts[:MOST_VIDEOS]]
    if training_step is not None:
        run.define_metric("eval/*", step_metric="training_step")
        values["training_step"] = training_step
    run.log(values)
    if not settings.disable_artifact:
        run.log_artifact(summary.run.folder / "eval_info.json", name=f"eval_info-{run.id}", type="evaluation")
