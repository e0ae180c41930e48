"""The HTML report: one page that needs no network."""

import base64
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from quickroll.core.timing import format_duration
from quickroll.core.wording import count
from quickroll.results.eval_info import own_video
from quickroll.results.summary import Summary, TaskResult
from quickroll.results.tables import rate_and_interval
from quickroll.results.usage import MODEL_PHASES, WORKER_PHASES, add_up
from quickroll.results.video import video_path

REPORT_FILE = "report.html"
MOST_CELLS = 200  # Of one task.
MOST_ERRORS = 50
LENGTH_BINS = 24


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("quickroll.results"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"duration": format_duration, "rate": rate_and_interval, "counted": count}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def as_html(summary: Summary, embed_videos: bool = False) -> str:
    """Linked videos are relative to the run's folder."""
    run = summary.run
    experiment = run.experiment
    return render(
        "report.html",
        summary=summary,
        request=summary.request,
        experiment=experiment,
        origin=run.facts.get("origin"),
        date=datetime.fromtimestamp(run.commands[-1].started).strftime("%Y-%m-%d"),
        elapsed=run.elapsed(),
        cells=lambda result: _cells(summary, result, embed_videos),
        most_cells=MOST_CELLS,
        lengths=_lengths(summary),
        errors=list(summary.errors.items())[:MOST_ERRORS],
        warnings=[text.removeprefix("Warning: ") for text in run.notices() if text.startswith("Warning: ")],
        path=next((command.usage["path"] for command in reversed(run.commands) if command.usage.get("path")), None),
        usage=add_up(run.commands),
        phases={"Workers": WORKER_PHASES, "Policy": MODEL_PHASES},
        versions=summary.request.versions | experiment["simulator"],
    )


def _cells(summary: Summary, result: TaskResult, embed_videos: bool) -> list[dict[str, Any]]:
    cells = []
    for index in result.asked[:MOST_CELLS]:
        score = summary.run.finished.get((result.task.name, index))
        if score is None:
            kind = "error" if (result.task.name, index) in summary.errors else "missing"
            cells.append({"kind": kind, "title": f"Episode {index}: {kind}", "video": None})
            continue
        kind = "success" if score.success else "failure"
        title = f"Episode {index}: {kind} after {count(score.steps, 'step')}, "
        title += f"reward {score.sum_reward:.1f}, seed {score.seed}"
        replay, folder = video_path(result.task, index, "replays"), summary.run.folder
        video = replay if (folder / replay).is_file() else own_video(result.task, index, score, folder)
        cells.append(
            {"kind": kind, "title": title, "video": video and _address(summary.run.folder, video, embed_videos)}
        )
    return cells


def _address(folder: Path, video: str, embed: bool) -> str:
    return (
        f"data:video/mp4;base64,{base64.b64encode((folder / video).read_bytes()).decode()}" if embed else quote(video)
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
