"""Success against training step."""

import io
import json
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from quickroll.core.files import write_whole
from quickroll.store.folder import read_folders
from quickroll.views.compare.comparison import compare
from quickroll.views.compare.entrants import entrant_from
from quickroll.views.summary import Summary


@dataclass(frozen=True)
class Curve:
    points: dict[int, Summary]  # By training step, in order.
    best: int | None  # None while missing episodes could make another the best.
    tied: list[int]
    dropped: list[int]  # By a stop rule.
    verdict: str


def rank(points: dict[int, Summary], left: Container[int] | None = None, verdict: str = "") -> Curve:
    """The best has the highest rate, then the latest step. Tied are those that are not shown to be worse.

    `left` are the steps that a stop rule has not dropped.
    """
    points = dict(sorted(points.items()))
    dropped = [step for step in points if left is not None and step not in left]
    tallies = {step: summary.overall for step, summary in points.items() if step not in dropped}
    best = max(tallies, key=lambda step: (tallies[step].successes / tallies[step].asked, step))
    others = [step for step in tallies if step != best]
    lead = tallies[best].successes / tallies[best].asked, best
    reach = {step: (tallies[step].successes + tallies[step].missing) / tallies[step].asked for step in others}
    if not tallies[best].n or any((reach[step], step) > lead for step in others):
        return Curve(points, None, [], dropped, verdict)
    if left is None:
        tests = compare(entrant_from("", points[best]), [entrant_from("", points[step]) for step in others])
        others = [step for step, test in zip(others, tests, strict=True) if test.verdict != "first"]
    return Curve(points, best, others, dropped, verdict)


def curve_beside(newest: Summary, step: int) -> Curve:
    """With the other steps in its folder that ran the same episodes."""
    points = {}
    for folder in newest.run.folder.parent.glob("[0-9]*"):
        if folder.name.isdecimal() and (run := read_folders([folder])).commands:
            same_seed = run.experiment["seed"] == newest.run.experiment["seed"]
            if same_seed and run.request.tasks == newest.request.tasks:
                points[int(folder.name)] = Summary(run)
    return rank(points | {step: newest})


def write_curve(curve: Curve, folder: Path) -> None:
    checkpoints = [
        {
            "step": step,
            "output_dir": str(summary.run.folder),
            "complete": summary.complete,
            "n_episodes": summary.overall.n,
            "sample": bool(summary.sample),
            "n_missing": summary.overall.missing,
            "n_success": summary.overall.successes,
            "pc_success": summary.overall.percent,
            "pc_success_ci95": summary.overall.interval,
        }
        for step, summary in curve.points.items()
    ]
    content = {"best": curve.best, "tied": curve.tied, "dropped": curve.dropped, "checkpoints": checkpoints}
    write_whole(folder / "sweep.json", json.dumps(content, indent=2))
    write_whole(folder / "sweep.png", _plot(curve))


def _plot(curve: Curve) -> bytes:
    from matplotlib.figure import Figure

    tallies = {step: summary.overall for step, summary in curve.points.items() if summary.overall.n}
    rates = {step: tally.percent or 0.0 for step, tally in tallies.items()}
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    low, high = ([tally.interval[end] for tally in tallies.values()] for end in (0, 1))
    axes.fill_between(list(rates), low, high, color="#12897a", alpha=0.15, linewidth=0, label="95% interval")
    axes.plot(list(rates), list(rates.values()), "o-", color="#12897a")
    if partial := [step for step, tally in tallies.items() if tally.missing]:
        axes.plot(partial, [rates[step] for step in partial], "x", markersize=11, color="#8d4bc9", label="incomplete")
    if curve.tied:
        tied = [rates[step] for step in curve.tied]
        axes.plot(curve.tied, tied, "o", markersize=13, fillstyle="none", color="#e8853d", label="tied with the best")
    if curve.best is not None:
        axes.plot(curve.best, rates[curve.best], "*", markersize=18, color="#e8853d", label=f"best: step {curve.best}")
    axes.set(xlabel="Training step", ylabel="Success (%)", ylim=(-4, 104))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()
