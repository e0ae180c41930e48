"""The score against the training step, from the runs in one folder."""

import io
import json
import math
import textwrap
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from quickroll.interfaces.notices import printable
from quickroll.process.files import write_whole
from quickroll.reports.columns import columns_of, ranked_outcomes
from quickroll.reports.comparability import conditions_among, in_words, policy_settings_among, run_differences
from quickroll.reports.conditions import conditions_of
from quickroll.reports.layout import INCOMPLETE, TextTable
from quickroll.reports.scores import episodes_cell, score_headings
from quickroll.reports.table.finding import Entry
from quickroll.reports.table.notes import INCOMPLETE_MARK, ranking_note
from quickroll.results.metrics import Metric
from quickroll.results.stats.outcomes import Outcomes
from quickroll.results.stats.ranking import rank
from quickroll.results.store.folder import read_folders
from quickroll.results.summary import Summary


@dataclass(frozen=True)
class Curve:
    points: dict[int, Summary]  # By training step, in order.
    figures: dict[int, Outcomes]
    best: int | None  # Among equal scores, the latest step.
    tied: list[int]
    dropped: list[int]  # By a stop rule.
    outdated: list[int]  # Scored before an earlier step was overwritten, as when training starts again.
    notes: list[str]

    @property
    def metric(self) -> Metric:
        return next(iter(self.points.values())).headline

    @property
    def conditions(self) -> list[str]:
        return conditions_of({f"Step {step}": [summary] for step, summary in self.points.items()})


def curve_in(folder: Path, newest: Mapping[int, Summary], dropped: Collection[int] = ()) -> Curve:
    """The last of the `newest` runs, with every other step that ran the same tasks under the same conditions."""
    found, reference = dict(newest), newest[max(newest)]
    for path in folder.glob("[0-9]*"):
        if path.name.isdecimal() and int(path.name) not in found and (run := read_folders([path])).commands:
            found[int(path.name)] = Summary(run)
    points, notes, outdated, overwritten = {}, [], [], 0.0
    for step, summary in sorted(found.items()):
        if step not in newest and summary.run.latest.last_active < overwritten:
            outdated.append(step)
            notes.append(f"Step {step} is left out, because it was scored before an earlier step was overwritten.")
            continue
        if step not in newest and len({_training(summary), _training(reference)} - {""}) > 1:
            notes.append(f"Step {step} is left out, because it is of another training run.")
            continue
        if (first := summary.run.commands[0]).launch.overwrite:
            overwritten = max(overwritten, first.started)
        changed = run_differences([summary], [reference])
        if conditions := conditions_among(changed) if _tasks(summary) == _tasks(reference) else ["its tasks"]:
            notes.append(f"Step {step} is left out, because it differs in {in_words(conditions)}.")
            continue
        points[step] = summary
        if settings := policy_settings_among(changed, [summary]):
            notes.append(f"Step {step} also differs in {in_words(settings)}.")
    figures = {step: ranked_outcomes([summary]) for step, summary in points.items()}
    steps, ranking = list(figures), rank(list(figures.values()))
    best = steps[max(ranking.best)] if ranking.best else None
    tied = sorted({steps[place] for place in (*ranking.best, *ranking.tied)} - {best, *dropped})
    if (column := columns_of([reference])[-1]).by == "group" and len(column.parts) > 1:
        notes.append(f"The score is the mean of {len(column.parts)} groups, as in `quickroll table`.")
    return Curve(points, figures, best, tied, sorted(dropped), outdated, notes + ranking_note(ranking))


def _training(run: Summary) -> str:
    """Where `lerobot-train` saved its checkpoints, if it did."""
    path = checkpoint.training if (checkpoint := Entry(run).checkpoint) else ""
    return path if path.endswith("/checkpoints/*") else ""


def _tasks(run: Summary) -> set[tuple[str, str]]:
    return {(task.group, task.name) for task in run.request.tasks}


def curve_table(curve: Curve) -> TextTable:
    metric = curve.metric
    table = TextTable(["Step", ""], score_headings(metric))
    standing = dict.fromkeys(curve.dropped, "dropped") | dict.fromkeys(curve.tied, "tied") | {curve.best: "best"}
    for step, figure in curve.figures.items():
        score = metric.text(figure.mean) + (INCOMPLETE if figure.missing else "")
        cells = episodes_cell(curve.points[step].overall, metric), score, *metric.uncertainty_cells(figure.uncertainty)
        table.add(str(step), standing.get(step, ""), *cells, bold=step == curve.best)
    if curve.best is not None:
        table.notes.append(f"Best: step {curve.best}, whose run is in {curve.points[curve.best].run.folder}.")
    if curve.tied:
        table.notes.append(f"Not significantly worse than the best: step {', '.join(map(str, curve.tied))}.")
    if any(figure.missing for figure in curve.figures.values()):
        table.notes.append(INCOMPLETE_MARK)
    table.notes += [*curve.conditions, *curve.notes]
    return table


def write_curve(curve: Curve, folder: Path) -> None:
    checkpoints = [
        {
            "step": step,
            "output_dir": str(summary.run.folder),
            "complete": summary.complete,
            "score": curve.metric.scaled(curve.figures[step].mean),
            **curve.metric.uncertainty_data(curve.figures[step].uncertainty, "score_"),
            "n_episodes": summary.overall.n,
            "sample": bool(summary.sample),
            "n_missing": summary.overall.missing,
            "conditions": [notice.text for notice in summary.conditions],
            "n_success": summary.overall.successes if summary.has_success else None,
            "pc_success": summary.overall.percent if summary.has_success else None,
            "pc_success_ci95": summary.overall.success_interval if summary.has_success else None,
        }
        for step, summary in curve.points.items()
    ]
    verdict: dict[str, object] = {"best": curve.best, "tied": curve.tied, "dropped": curve.dropped}
    verdict |= {"outdated": curve.outdated, "notes": curve.notes}
    write_whole(
        folder / "sweep.json",
        json.dumps({"metric": curve.metric.name, **verdict, "checkpoints": checkpoints}, indent=2),
    )
    write_whole(folder / "sweep.png", _plot(curve))


def _plot(curve: Curve) -> bytes:
    from matplotlib.figure import Figure

    metric, figures = curve.metric, {step: figure for step, figure in curve.figures.items() if figure.n}
    scores = {step: metric.scale * figure.mean for step, figure in figures.items()}
    picture = Figure(figsize=(7, 4), layout="constrained")
    axes = picture.subplots()
    bars = [figure.uncertainty.error_bar(figure.mean) or (math.nan, math.nan) for figure in figures.values()]
    low, high = ([metric.scale * bar[end] for bar in bars] for end in (0, 1))
    band = "95% interval" if metric.is_bounded else "± standard error"
    axes.fill_between(list(scores), low, high, color="#12897a", alpha=0.15, linewidth=0, label=band)
    axes.plot(list(scores), list(scores.values()), "o-", color="#12897a")
    if partial := [step for step, figure in figures.items() if figure.missing]:
        axes.plot(partial, [scores[step] for step in partial], "x", markersize=11, color="#8d4bc9", label="incomplete")
    if tied := {step: scores[step] for step in curve.tied if step in scores}:
        style = {"markersize": 13, "fillstyle": "none", "color": "#e8853d", "label": "tied with the best"}
        axes.plot(list(tied), list(tied.values()), "o", **style)  # type: ignore[arg-type]
    if curve.best is not None:
        axes.plot(curve.best, scores[curve.best], "*", markersize=18, color="#e8853d", label=f"best: step {curve.best}")
    axes.set_xlabel("Training step")
    axes.set_ylabel(metric.title + (" (%)" if metric.in_percent else ""), parse_math=False)
    if metric.is_bounded:
        axes.set_ylim(
            *(
                metric.scale * (end + margin * metric.span)
                for end, margin in zip(metric.bounds, (-0.04, 0.04), strict=True)
            )
        )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    caption = textwrap.fill(" ".join(curve.conditions), 130, max_lines=5, placeholder=" … (sweep.json has the rest)")
    picture.supxlabel(printable(caption), fontsize=7, parse_math=False)
    image = io.BytesIO()
    picture.savefig(image, format="png", dpi=130)
    return image.getvalue()
