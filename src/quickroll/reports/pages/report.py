"""The HTML report of one run."""

import contextlib
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import PROGRESS
from quickroll.process.files import write_whole
from quickroll.reports.columns import papers_means
from quickroll.reports.compare.baseline import baseline_notes, drops
from quickroll.reports.measures import measure_breakdowns
from quickroll.reports.pages.rendering import Scale, render
from quickroll.reports.pages.report_data import episode_id, report_data
from quickroll.reports.pages.study import STUDY_PAGE
from quickroll.reports.pages.videos import Videos
from quickroll.reports.reproduction import completion, reproduction
from quickroll.reports.scores import side_metrics
from quickroll.results.store.outputs import REPORT_FILE
from quickroll.results.store.study_file import read_study
from quickroll.results.summary import MOST_TASKS_SHOWN, Summary, index_ranges
from quickroll.results.usage import MODEL_PHASES, WORKER_PHASES, total_usage

HOLDS_ITS_VIDEOS = b'<footer class="quiet" data-videos="embedded">'
MOST_ERRORS = 50
MOST_NAMED = 5  # Errors, and tasks with episodes that did not run, at the top of the page.
MOST_TASK_COLUMNS = 2  # Beside the headline. A paper's longer row of columns is about groups, and not about tasks.
LENGTH_BINS = 24


def has_report(folder: Path) -> bool:
    return (folder / REPORT_FILE).is_file()


def write_report(summary: Summary, embed_videos: bool | None = None, baseline: Summary | None = None) -> None:
    """Write `report.html` in the run's folder. By default it embeds its videos if the report that it replaces did."""
    path = summary.run.folder / REPORT_FILE
    if embed_videos is None:
        embed_videos = path.is_file() and HOLDS_ITS_VIDEOS in path.read_bytes()
    write_whole(path, as_html(summary, embed_videos, baseline))


def as_html(summary: Summary, embed_videos: bool = False, baseline: Summary | None = None) -> str:
    """A page that embeds its videos is for sharing, and holds no absolute path. Any other must lie in the folder."""
    run, videos, metric = summary.run, Videos(embed_videos), summary.headline
    experiment, others = run.experiment, side_metrics(summary)
    rules = [notice.text for notice in summary.conditions if notice.kind == "success"]
    advice = [str(notice) for notice in run.notices() if notice.kind in ("advice", "videos")]
    notices = [notice.text for notice in summary.conditions if notice.kind not in ("success", "missing")] + advice
    groups = {"group": summary.groups} if 1 < len(summary.groups) < min(len(summary.tasks), MOST_TASKS_SHOWN) else {}
    beside = others if summary.request.scoring.columns else [other for other in others if other.name == PROGRESS]
    columns = [metric, *beside] if len(beside) <= MOST_TASK_COLUMNS else [metric]
    scale = Scale.of(metric, map(metric.of, summary.overall.scores))
    return render(
        "report.html",
        for_sharing=embed_videos,
        shared_runs=[summary],
        summary=summary,
        request=summary.request,
        experiment=experiment,
        origin=run.facts.get("origin"),
        date=datetime.fromtimestamp(run.commands[-1].started).strftime("%Y-%m-%d"),
        elapsed=run.elapsed(),
        data=report_data(summary, columns, scale, videos),
        videos=videos,
        study=f"../{STUDY_PAGE}" if not embed_videos and _is_a_cell(run.folder) else None,
        metric=metric,
        scale=scale,
        scale_of=Scale.of,
        others=others,
        beside=beside,
        columns=columns,
        means={name: mean for name, mean in papers_means(summary).items() if not mean.missing},
        breakdowns=summary.breakdowns | groups,
        measure_breakdowns=measure_breakdowns(summary),
        drops=drops(summary, baseline) if baseline else [],
        lengths=_lengths(summary),
        errors=list(summary.errors.items())[:MOST_ERRORS],
        not_run=_not_run(summary),
        most_named=MOST_NAMED,
        episode_id=episode_id,
        index_ranges=index_ranges,
        completion=completion(summary),
        rules=rules,
        notices=notices + (baseline_notes(summary, baseline) if baseline else []),
        path=next((command.usage["path"] for command in reversed(run.commands) if command.usage.get("path")), None),
        usage=total_usage(run.commands),
        phases={"Workers": WORKER_PHASES, "Policy": MODEL_PHASES},
        reproduction=reproduction(summary),
        versions=summary.request.versions | experiment["simulator"],
    )


def _not_run(summary: Summary) -> list[tuple[str, list[int]]]:
    lacking = (
        (task.name, [index for index in indices if (task.name, index) not in summary.errors])
        for task, indices in summary.lacking.items()
    )
    return [(name, indices) for name, indices in lacking if indices]


def _is_a_cell(folder: Path) -> bool:
    with contextlib.suppress(QuickrollError):  # A damaged study file must not cost a run its report.
        if study := read_study(folder.resolve().parent):
            return any(cell.folder == folder.resolve().name for cell in study.cells)
    return False


def _lengths(summary: Summary) -> dict[str, Any] | None:
    scores = summary.overall.scores
    if not scores:
        return None
    longest = max(result.task.max_steps for result in summary.tasks)
    width = -(-longest // LENGTH_BINS)
    bins = np.minimum([score.steps - 1 for score in scores], longest - 1) // width
    won = np.array([score.success or not summary.has_success for score in scores])
    successes, failures = (np.bincount(bins[mask], minlength=-(-longest // width)) for mask in (won, ~won))
    return {
        "bins": [
            (place * width + 1, min(longest, (place + 1) * width), int(up), int(down))
            for place, (up, down) in enumerate(zip(successes, failures, strict=True))
        ],
        "tallest": int((successes + failures).max()),
        "longest": longest,
        "median": np.median(np.array([score.steps for score in scores])[won]) if won.any() else None,
    }
