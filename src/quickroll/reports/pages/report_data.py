"""The tasks and episodes of a report, as the data from which its script draws them."""

import base64
import math
from typing import Any

import numpy as np

from quickroll.interfaces.records import PROGRESS, Array, Key
from quickroll.interfaces.scoring import MAX_REWARD, RETURN
from quickroll.reports.measures import describe_failures, milestones, worst_first
from quickroll.reports.pages.rendering import Scale
from quickroll.reports.pages.sharing import for_others, free_texts
from quickroll.reports.pages.videos import Videos, best_video
from quickroll.reports.reproduction import replay_command, task_flag
from quickroll.results.metrics import Metric
from quickroll.results.stats.intervals import Uncertainty
from quickroll.results.store.database import Score
from quickroll.results.summary import Summary, part_of
from quickroll.results.tally import TaskResult
from quickroll.settings.experiment import fingerprint

MOST_CELLS = 200  # A task shows this many of its first episodes, and as many of the worst of its later ones.
MOST_CHARTED = 3000  # Episodes. Each adds about a kilobyte.
POINTS = 60
MOST_ACTION_LINES = 16


def report_data(summary: Summary, columns: list[Metric], scale: Scale, videos: Videos) -> dict[str, Any]:
    """`columns` are the metrics of the table of tasks, with the headline first."""
    run, results, metric = summary.run, worst_first(summary), summary.headline
    masks = free_texts([summary])

    def public(data: Any) -> Any:
        return for_others(data, masks) if videos.embedded else data

    shown = {result.task.name: _shown(result, summary) for result in results}
    episodes: dict[Key, dict[str, Any]] = {}
    filmed: dict[Key, str] = {}
    for result in results:
        own_scale = Scale.of(metric, map(metric.of, result.scores.values()))  # Tasks' returns need not compare.
        for index in shown[result.task.name]:
            key = result.task.name, index
            if score := run.finished.get(key):
                episodes[key] = {"index": index} | _finished(score, summary, own_scale)
                if video := best_video(result.task, index, score, run.folder):
                    filmed[key] = video
            elif key in summary.errors:
                episodes[key] = {"index": index, "kind": "error", "error": public(summary.errors[key])[:500]}
            else:
                episodes[key] = {"index": index, "kind": "missing"}
    # Where there is not room for every video and chart, the worst episodes keep theirs.
    finished = sorted(
        filter(run.finished.__contains__, episodes), key=lambda key: (metric.of(run.finished[key]), key not in filmed)
    )
    for key in filter(filmed.__contains__, finished):
        episodes[key]["video"] = videos.take(run.folder, filmed[key], run.finished[key].steps)
    charted = finished[:MOST_CHARTED]
    for key, (actions, rewards) in zip(charted, run.arrays(charted), strict=True):
        episodes[key] |= _details(run.finished[key], summary, actions, rewards)
    tasks = [
        _task(result, summary, columns, scale)
        | {"episodes": [episodes[result.task.name, index] for index in shown[result.task.name]]}
        for result in results
    ]
    return {"tasks": public(tasks), "replay": public(replay_command(summary)), "seed": run.experiment["seed"]}


def _task_id(name: str) -> str:
    """It stays the same when the page is written again, and a page for sharing need not mask it."""
    return f"episode-{fingerprint(name)}"


def episode_id(name: str, index: int) -> str:
    """The fragment of the address at which the report opens this episode."""
    return f"{_task_id(name)}-{index}"


def _shown(result: TaskResult, summary: Summary) -> list[int]:
    """Each episode that the page links to is among them: its errors, and its first that did not run."""
    first, metric = result.asked[:MOST_CELLS], summary.headline
    errors = [index for index in result.missing if (result.task.name, index) in summary.errors]
    not_run = next(([index] for index in result.missing if (result.task.name, index) not in summary.errors), [])
    later = {index: metric.of(score) for index, score in result.scores.items() if index not in first}
    worst = sorted((index for index in later if later[index] != metric.bounds[1]), key=later.__getitem__)
    return sorted({*first, *worst[:MOST_CELLS], *errors[:MOST_CELLS], *not_run})


def _task(result: TaskResult, summary: Summary, columns: list[Metric], scale: Scale) -> dict[str, Any]:
    task, tally, metric = result.task, result.tally, summary.headline
    values = [tally.value(column) for column in columns]
    uncertainty = tally.uncertainty(metric) if tally.n > 1 else Uncertainty()
    return {
        "id": _task_id(task.name),
        "name": result.label,
        "text": task.text,
        "parts": list(filter(None, (part_of(task, by) for by in ("group", "perturbation", "difficulty")))),
        "flag": task_flag(task),
        "asked": tally.asked,
        "fails": tally.successes < tally.n,
        "errs": any((task.name, index) in summary.errors for index in result.missing),
        "values": values,
        "scores": [column.text(value) for column, value in zip(columns, values, strict=True)],
        "count": f"{tally.successes}/{tally.n}" if metric.is_success else "",
        "uncertainty": metric.uncertainty_text(uncertainty),
        "bar": scale.bar(values[0], uncertainty),
        "story": describe_failures(summary, result) or _span(result, metric),
    }


def _span(result: TaskResult, metric: Metric) -> str:
    """The ends of the task's own scale."""
    low, high = Scale.of(metric, map(metric.of, result.scores.values()))
    return f"from {metric.text(low)} to {metric.text(high)}" if high > low and not metric.is_bounded else ""


def _finished(score: Score, summary: Summary, scale: Scale) -> dict[str, Any]:
    """An episode that is scored by a number is drawn as a cell that is filled up to that number."""
    metric, outcome = summary.headline, "success" if score.success else "failure"
    numbers = {"steps": score.steps, "progress": _rounded(score.measures.get(PROGRESS))}
    if metric.is_success:
        return {"kind": outcome, **numbers}
    value = metric.of(score)
    words = f"{metric.name} {metric.text(value)}" + (", success" if score.success and summary.has_success else "")
    return {"kind": "scored", "words": words, "fill": 0 if math.isnan(value) else scale.place(value), **numbers}


def _details(score: Score, summary: Summary, actions: Array, rewards: Array) -> dict[str, Any]:
    """Each line of a chart is stored as bytes that span its range. The reward comes first, and then each action."""
    starts = np.linspace(0, len(rewards), min(POINTS, len(rewards)), endpoint=False).astype(int)
    lines = np.nan_to_num(
        [np.maximum.reduceat(rewards, starts), *actions[starts, :MOST_ACTION_LINES].T], posinf=0, neginf=0
    )
    low, high = lines.min(axis=1), lines.max(axis=1)
    scaled = (lines - low[:, None]) / np.maximum(high - low, 1e-12)[:, None]
    measures = score.measures
    numbers = {RETURN: score.sum_reward, MAX_REWARD: score.max_reward} | measures
    encoded = base64.b64encode((255 * scaled).round().astype(np.uint8).tobytes()).decode()
    return {
        "lines": f"data:;base64,{encoded}",  # As bare text, a page for sharing could take it for a path.
        "ranges": [[_rounded(one), _rounded(other)] for one, other in zip(low.tolist(), high.tolist(), strict=True)],
        "rises": score.extra("progress") or [],
        "milestones": milestones(measures),
        "measures": {
            name: _rounded(value)
            for name, value in numbers.items()
            if name not in (PROGRESS, summary.headline.name) and not milestones({name: value})
        },
    }


def _rounded(value: float | None) -> float | None:
    return float(f"{value:.4g}") if value is not None and math.isfinite(value) else None
