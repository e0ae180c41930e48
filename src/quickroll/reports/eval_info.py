"""`eval_info.json`, with `lerobot-eval`'s keys and a few of our own."""

import json
from pathlib import Path
from typing import Any

from quickroll.interfaces.records import Variant
from quickroll.process.files import write_whole
from quickroll.reports.columns import papers_means
from quickroll.results.metrics import Metric
from quickroll.results.request import shard_name
from quickroll.results.stats.intervals import Uncertainty
from quickroll.results.stats.sequential import Estimate
from quickroll.results.store.database import Score
from quickroll.results.store.outputs import copy_video, own_video, video_path
from quickroll.results.summary import BREAKDOWNS, Summary
from quickroll.results.tally import Tally, TaskResult


def write_eval_info(summary: Summary) -> Path:
    _gather_videos(summary)
    path = summary.run.folder / f"{shard_name(summary.shard) if summary.shard else 'eval_info'}.json"
    write_whole(path, json.dumps(eval_info(summary), indent=2))
    if not summary.shard:
        texts = {f"{result.task.group}_{result.task.id}": result.task.text for result in summary.tasks}
        write_whole(summary.run.folder / "task_descriptions.json", json.dumps(texts, indent=2))
    return path


def eval_info(summary: Summary) -> dict[str, Any]:
    run = summary.run
    videos = {result.task: videos_of(result, run.folder) for result in summary.tasks}

    def aggregate(tally: Tally, members: list[TaskResult]) -> dict[str, Any]:
        return {
            "avg_sum_reward": tally.mean("sum_reward"),
            "avg_max_reward": tally.mean("max_reward"),
            **_rates(summary, tally),
            "video_paths": [path for result in members for path in videos[result.task]],
            "predicted_video_paths": [],
        }

    per_task = [
        {
            "task_group": result.task.group,
            "task_id": result.task.id,
            "metrics": {
                "sum_rewards": [score.sum_reward for score in result.tally.scores],
                "max_rewards": [score.max_reward for score in result.tally.scores],
                "successes": [score.success for score in result.tally.scores],
                "video_paths": videos[result.task],
                "predicted_video_paths": [],
                "per_episode": [_episode(index, score) for index, score in result.scores.items()],
            },
            **_rates(summary, result.tally),
            **{name: getattr(result.task, name) for name in BREAKDOWNS if isinstance(result.task, Variant)},
            "task_name": result.task.name,
            "episode_indices": list(result.scores),
            **({"init_states": result.task.init_states} if result.task.init_states else {}),
            "missing_indices": result.missing,
        }
        for result in summary.tasks
    ]
    times = {"eval_s": run.elapsed(), "eval_ep_s": run.elapsed() / max(1, len(run.finished))}
    estimate = summary.estimate if summary.is_drawn or not summary.complete else None
    means = {name: _figure(summary.headline, one.mean, one.uncertainty) for name, one in papers_means(summary).items()}
    gaps = {
        "n_missing": summary.overall.missing,
        "n_errors": len(summary.errors),
        "n_retries": sum(summary.retries),
        "conditions": [{"kind": notice.kind, "text": notice.text} for notice in summary.conditions],
        "estimate": _estimate(summary.headline, estimate) if estimate else None,
        "sample": summary.sample or None,
        "complete": summary.complete,
    }
    return {
        "per_task": per_task,
        "per_group": {group: aggregate(tally, summary.members[group]) for group, tally in summary.groups.items()},
        **{
            f"per_{by}": {part: _rates(summary, tally) for part, tally in tallies.items()}
            for by, tallies in summary.breakdowns.items()
        },
        **({"per_mean": means} if means else {}),
        "overall": aggregate(summary.overall, summary.distinct) | times | gaps,
    }


def _episode(index: int, score: Score) -> dict[str, Any]:
    entry = {"episode_ix": index, "sum_reward": score.sum_reward, "max_reward": score.max_reward}
    measures = {name: float(value) for name, value in score.measures.items()}
    return entry | {"success": score.success, "seed": score.seed} | ({"metrics": measures} if measures else {})


def videos_of(result: TaskResult, folder: Path) -> list[str]:
    paths = (own_video(result.task, *episode, folder) for episode in result.scores.items())
    return [str(folder / path) for path in paths if path]


def _rates(summary: Summary, tally: Tally) -> dict[str, Any]:
    metric = summary.headline
    rates = {
        "pc_success": tally.percent,
        "n_episodes": tally.n,
        "n_success": tally.successes,
        "pc_success_ci95": tally.success_interval,
    }
    return {
        **(rates if summary.has_success else dict.fromkeys(rates) | {"n_episodes": tally.n}),
        **({} if metric.is_success else {"headline": _figure(metric, tally.value(metric), tally.uncertainty(metric))}),
        **({"avg_measures": tally.measures} if tally.measures else {}),
    }


def _figure(metric: Metric, value: float | None, uncertainty: Uncertainty) -> dict[str, Any]:
    return {"name": metric.name, "value": metric.scaled(value)} | metric.uncertainty_data(uncertainty)


def _estimate(metric: Metric, estimate: Estimate) -> dict[str, float]:
    names = "percent" if metric.in_percent else "value", "low", "high"
    return {name: metric.scale * value for name, value in zip(names, estimate, strict=True)}


def _gather_videos(summary: Summary) -> None:
    """An episode may have been filmed in another folder, or when its task was in another group."""
    for result in summary.tasks:
        for index, score in result.scores.items():
            if score.video and not (wanted := summary.run.folder / video_path(result.task, index)).exists():
                copy_video(score.store.parent, score.video, wanted)
