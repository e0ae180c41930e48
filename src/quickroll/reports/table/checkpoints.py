"""Which checkpoint stands for a training run in a table: the last, a named step, or the best without its luck."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import listed
from quickroll.interfaces.records import Task, start_of
from quickroll.reports.columns import columns_of, outcomes_in
from quickroll.reports.labels import distinct_parts
from quickroll.reports.table.finding import Entry
from quickroll.results.metrics import Better, sign_of
from quickroll.results.stats.ranking import highest
from quickroll.results.summary import Summary

CHOOSING, REPORTING = 0, 1
HOW_TO_RANK = "Pass --better=higher or --better=lower."


def at_step(
    entries: Sequence[Entry], step: str, metric: str | None = None, better: Better | None = None
) -> list[Entry]:
    """Keep one checkpoint of each training run. Runs that are of no checkpoint all stay."""
    step = step.strip().lower()
    if step not in ("last", "best") and not step.isdecimal():
        raise QuickrollError(f"--step must be last, best or a step's number, such as 20000, not '{step[:80]}'.")
    trainings = list(dict.fromkeys(entry.checkpoint.training for entry in entries if entry.checkpoint))
    if not trainings:
        raise QuickrollError("None of these runs is of a checkpoint with a known step. Drop --step, or give a sweep.")
    names = dict(zip(trainings, training_names(trainings), strict=True))
    curves: dict[object, dict[int, list[Entry]]] = {}
    for place, entry in enumerate(entries):
        if not entry.checkpoint:
            curves[place] = {0: [entry]}
        elif not entry.is_outdated:
            key = entry.checkpoint.training, entry.row, *entry.settings.items(), *sorted(entry.run.parts("task"))
            curves.setdefault(key, {}).setdefault(entry.checkpoint.step, []).append(entry)
    kept = []
    for curve in curves.values():
        first = next(iter(curve.values()))[0]
        if not first.checkpoint:
            kept.append(first)
            continue
        name = names[first.checkpoint.training]
        if step == "best":
            chosen = _best(curve, metric, better)
        elif not (chosen := curve.get(max(curve) if step == "last" else int(step), [])):
            steps = listed(list(map(str, sorted(curve))))
            raise QuickrollError(f"{name} was not scored at step {int(step)}, but at {steps}. Choose another --step.")
        kept += [replace(entry, chosen=step) for entry in chosen]
    return kept


def training_names(trainings: Sequence[str]) -> list[str]:
    return distinct_parts([training.removesuffix("/checkpoints/*") for training in trainings])


def _best(curve: dict[int, list[Entry]], metric: str | None, better: Better | None) -> list[Entry]:
    """The highest of many scores is partly lucky. So half of the starts choose, and only the others are reported."""
    steps, figures = sorted(curve), []
    for step in steps:
        runs = [half_of(entry.run, CHOOSING) for entry in curve[step]]
        ranked_by = runs[0].metric(metric) if metric else runs[0].headline
        if not (sign := sign_of(ranked_by.name, runs[0].request.scoring, better)):
            raise QuickrollError(f"--step=best must know which {ranked_by.name} is better. {HOW_TO_RANK}")
        figures.append(outcomes_in(columns_of(runs)[-1], [[run] for run in runs], ranked_by).times(sign))
    if (place := highest(figures)) is None:
        raise QuickrollError(
            f"The checkpoints beside {curve[steps[0]][0].run.run.folder} have no finished episode in common to choose "
            "the best by. Run the sweep's command again to finish it."
        )
    return [replace(entry, run=half_of(entry.run, REPORTING)) for entry in curve[steps[place]]]


def half_of(run: Summary, half: int) -> Summary:
    """A start is in the same half for every checkpoint and every evaluation seed, so that rows stay paired."""
    if run.stopped_early:
        raise QuickrollError(
            f"A rule stopped {run.run.folder} early by looking at all of its starts, so none are left for an honest "
            "--step=best. Finish the sweep with --stop=never, or score the winner again with a distant --seed."
        )
    if any(min(len(one.asked), one.task.init_states or np.inf) < 2 for one in run.distinct):
        raise QuickrollError(
            f"--step=best chooses on half of each task's starts, and {run.run.folder} has a task with only one. "
            "Raise --eval.n_episodes, or give --step a number."
        )
    return run.narrowed(partial(_half, half, run.seed))


def _half(half: int, seed: int, task: Task, asked: range) -> range:
    if (task.init_states or 0) % 2:  # An odd number of init states would come round again in the other half.
        asked = asked[: task.init_states]
    return asked[(start_of(task, asked[0], seed) + half) % 2 :: 2]
