"""The HTML report."""

from datetime import datetime
from typing import Any

import numpy as np

from quickroll.core.files import write_whole
from quickroll.store.ownership import ends_with
from quickroll.views.compare.baseline import baseline_doubts, drops
from quickroll.views.pages.rendering import Videos, render
from quickroll.views.pages.report_data import report_data
from quickroll.views.reproduction import reproduction
from quickroll.views.scores import mean_sentences, side_metrics
from quickroll.views.summary import MOST_TASKS_SHOWN, Summary
from quickroll.views.usage import MODEL_PHASES, WORKER_PHASES, add_up

REPORT_FILE = "report.html"
HOLDS_ITS_VIDEOS = b'<footer class="quiet" data-videos="embedded">'
MOST_ERRORS = 50
LENGTH_BINS = 24


def write_report(summary: Summary, embed_videos: bool | None = None, baseline: Summary | None = None) -> None:
    """The folder's own. Unless told, it holds its videos if the one before did."""
    path = summary.run.folder / REPORT_FILE
    embedded = ends_with(path, HOLDS_ITS_VIDEOS) if embed_videos is None else embed_videos
    write_whole(path, as_html(summary, embedded, baseline))


def as_html(summary: Summary, embed_videos: bool = False, baseline: Summary | None = None) -> str:
    """Linked videos are relative to the run's folder."""
    run, videos = summary.run, Videos(embed_videos)
    experiment = run.experiment
    warnings = [notice.text for notice in run.notices() if notice.severity == "warning"]
    groups = {"group": summary.groups} if 1 < len(summary.groups) < min(len(summary.tasks), MOST_TASKS_SHOWN) else {}
    return render(
        "report.html",
        summary=summary,
        request=summary.request,
        experiment=experiment,
        origin=run.facts.get("origin"),
        date=datetime.fromtimestamp(run.commands[-1].started).strftime("%Y-%m-%d"),
        elapsed=run.elapsed(),
        data=report_data(summary, videos),
        videos=videos,
        metric=summary.headline,
        others=side_metrics(summary),
        means=mean_sentences(summary),
        breakdowns=summary.breakdowns,
        groups=groups,
        drops=drops(summary, baseline) if baseline else [],
        lengths=_lengths(summary),
        errors=list(summary.errors.items())[:MOST_ERRORS],
        warnings=warnings + (baseline_doubts(summary, baseline) if baseline else []),
        path=next((command.usage["path"] for command in reversed(run.commands) if command.usage.get("path")), None),
        usage=add_up(run.commands),
        phases={"Workers": WORKER_PHASES, "Policy": MODEL_PHASES},
        reproduction=reproduction(summary),
        versions=summary.request.versions | experiment["simulator"],
    )


def _lengths(summary: Summary) -> dict[str, Any] | None:
    scores = summary.overall.scores
    if not scores:
        return None
    longest = max(result.task.max_steps for result in summary.tasks)
    width = -(-longest // LENGTH_BINS)
    bins = np.minimum([score.steps - 1 for score in scores], longest - 1) // width
    won = np.array([score.success for score in scores])
    successes, failures = (np.bincount(bins[mask], minlength=-(-longest // width)) for mask in (won, ~won))
    return {
        "bins": [
            (place * width + 1, min(longest, (place + 1) * width), int(up), int(down))
            for place, (up, down) in enumerate(zip(successes, failures, strict=True))
        ],
        "tallest": int((successes + failures).max()),
        "longest": longest,
        "median_success": np.median([score.steps for score in scores if score.success]) if won.any() else None,
    }
