"""The tasks and episodes of a report, as the data from which its script draws them."""

import base64
import itertools
import math
from typing import Any

import numpy as np

from quickroll.core.records import PROGRESS, Array, Key
from quickroll.store.database import Score
from quickroll.views.failures import how_far, milestones, worst_first
from quickroll.views.pages.rendering import Videos, best_video
from quickroll.views.reproduction import replay_command, task_flag
from quickroll.views.summary import Summary, part_of
from quickroll.views.tally import TaskResult

MOST_CELLS = 200  # A task's first episodes, and as many of its later failures.
MOST_CHARTED = 3000  # Episodes. Each adds about a kilobyte.
POINTS = 60
MOST_ACTION_LINES = 16


def report_data(summary: Summary, videos: Videos) -> dict[str, Any]:
    run, results = summary.run, worst_first(summary)
    shown = {result.task.name: _shown(result) for result in results}
    episodes: dict[Key, dict[str, Any]] = {}
    filmed: dict[Key, str] = {}
    for result in results:
        for index in shown[result.task.name]:
            key = result.task.name, index
            episodes[key] = _episode(index, run.finished.get(key), summary.errors.get(key))
            if key in run.finished and (video := best_video(result.task, index, run.finished[key], run.folder)):
                filmed[key] = video
    # Where there is not room for all, failures go first.
    finished = sorted(
        filter(run.finished.__contains__, episodes), key=lambda key: (run.finished[key].success, key not in filmed)
    )
    for key in filter(filmed.__contains__, finished):
        episodes[key]["video"] = videos.address(run.folder, filmed[key])
    charted = finished[:MOST_CHARTED]
    for key, (actions, rewards) in zip(charted, run.arrays(charted), strict=True):
        episodes[key] |= _details(run.finished[key], actions, rewards)
    tasks = [_task(result, [episodes[result.task.name, i] for i in shown[result.task.name]]) for result in results]
    return {"tasks": tasks, "replay": replay_command(summary), "seed": run.experiment["seed"]}


def _shown(result: TaskResult) -> list[int]:
    first = result.asked[:MOST_CELLS]
    scores = result.scores.items()
    later_failures = (index for index, score in scores if not score.success and index not in first)
    return [*first, *itertools.islice(later_failures, MOST_CELLS)]


def _task(result: TaskResult, episodes: list[dict[str, Any]]) -> dict[str, Any]:
    task, tally = result.task, result.tally
    return {
        "name": result.label,
        "text": task.text,
        "parts": list(filter(None, (part_of(task, by) for by in ("group", "perturbation", "difficulty")))),
        "flag": task_flag(task),
        "won": tally.successes,
        "n": tally.n,
        "asked": tally.asked,
        "interval": [round(end, 1) for end in tally.success_interval],
        "progress": _rounded(tally.progress),
        "story": how_far(result),
        "episodes": episodes,
    }


def _episode(index: int, score: Score | None, error: str | None) -> dict[str, Any]:
    if score is None:
        return {"index": index, "kind": "error" if error else "missing", "error": error and error[:500]}
    numbers = {
        "steps": score.steps,
        "reward": _rounded(score.sum_reward),
        "progress": _rounded(score.measures.get(PROGRESS)),
    }
    return {"index": index, "kind": "success" if score.success else "failure", **numbers}


def _details(score: Score, actions: Array, rewards: Array) -> dict[str, Any]:
    """A chart's lines are bytes between their lowest and highest values: the reward, then each action."""
    starts = np.linspace(0, len(rewards), min(POINTS, len(rewards)), endpoint=False).astype(int)
    lines = np.nan_to_num(
        [np.maximum.reduceat(rewards, starts), *actions[starts, :MOST_ACTION_LINES].T], posinf=0, neginf=0
    )
    low, high = lines.min(axis=1), lines.max(axis=1)
    scaled = (lines - low[:, None]) / np.maximum(high - low, 1e-12)[:, None]
    measures = score.measures
    return {
        "lines": base64.b64encode((255 * scaled).round().astype(np.uint8).tobytes()).decode(),
        "ranges": [[_rounded(one), _rounded(other)] for one, other in zip(low.tolist(), high.tolist(), strict=True)],
        "rises": score.extra("progress") or [],
        "milestones": milestones(measures),
        "measures": {
            name: _rounded(value)
            for name, value in measures.items()
            if name != PROGRESS and not isinstance(value, bool)
        },
    }


def _rounded(value: float | None) -> float | None:
    return float(f"{value:.4g}") if value is not None and math.isfinite(value) else None
