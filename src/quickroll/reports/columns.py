"""The figures that papers print, as the episodes that each is made of.

Tables, sweeps, curves and races all rank by the last column, so they rank by the same figure.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.results.metrics import Metric
from quickroll.results.stats.outcomes import Outcomes
from quickroll.results.summary import Summary, in_order
from quickroll.results.tally import TaskResult

By = Literal["group", "task", "perturbation", "difficulty"]  # It is a flag's type, which cannot be a `type` alias.

MEAN, TOTAL = "Mean", "Total"
LONGEST_TITLE = 30


class Column(NamedTuple):
    name: str
    by: By | None  # None for all episodes, pooled.
    parts: tuple[str, ...] = ("",)  # The groups or other parts that it averages.


def columns_of(runs: Sequence[Summary], by: By | None = None) -> list[Column]:
    """By default there is a column for each perturbation if all runs have those, and otherwise for each group."""
    by = by or ("perturbation" if all(run.breakdowns for run in runs) else "group")
    names = list(dict.fromkeys(name for run in runs for name in run.parts(by)))
    if not names:
        raise QuickrollError(f"The tasks of these runs have no {by}. Drop --by.")
    if by in ("perturbation", "difficulty"):
        ordered = in_order(names, runs[0].request.perturbations)
        columns = [Column(name, by, (name,)) for name in ordered]
        return [*columns, Column(TOTAL, None)] if len(columns) > 1 else columns
    groups = list(dict.fromkeys(group for run in runs for group in run.members))
    means = {name: members for run in runs for name, members in run.request.scoring.means.items()}
    last = [Column(name, "group", tuple(members)) for name, members in means.items() if set(members) <= set(groups)]
    if not last and len(names) > 1:
        last = [Column(f"{MEAN} of groups" if MEAN in names else MEAN, "group", tuple(groups))]
    titles = _task_titles(runs) if by == "task" else {}
    return [Column(titles.get(name, name), by, (name,)) for name in names] + last


def _task_titles(runs: Sequence[Summary]) -> dict[str, str]:
    """A task's name may be a whole sentence. It then goes by its group and id, as in `quickroll list`."""
    results = {result.task.name: result for run in runs for result in run.distinct}
    own = {name: result.label for name, result in results.items()}
    numbered = {name: f"{result.task.group} {result.task.id}" for name, result in results.items()}
    for titles in (own, numbered) if max(map(len, own.values())) <= LONGEST_TITLE else (numbered,):
        if len({*titles.values(), MEAN}) > len(results):
            return titles
    return {}


def results_in(column: Column, run: Summary) -> dict[str, list[TaskResult]]:
    if column.by is None:
        return {"": run.distinct}
    parts = run.parts(column.by)
    return {part: parts[part] for part in column.parts if part in parts}


def outcomes_in(
    column: Column, repeats: Sequence[Sequence[Summary]], metric: Metric, across_policies: bool = False
) -> Outcomes:
    """Each of `repeats` has the runs of one seed, or of one policy. An episode that two hold counts once."""
    scores = []
    for repeat, runs in enumerate(repeats):
        taken: dict[tuple[str, str, int], set[int]] = {}
        found = [(part, result) for run in runs for part, own in results_in(column, run).items() for result in own]
        for finished in (True, False):  # One run may have finished what another lacks.
            for part, result in found:
                seen = taken.setdefault((part, result.task.name, result.seed), set())
                if indices := [index for index in (result.scores if finished else result.missing) if index not in seen]:
                    seen.update(indices)
                    scores.append(result.task_scores(metric, indices)._replace(group=part, repeat=repeat))
    return Outcomes.of(scores, metric.bounds, across_policies)


def ranked_outcomes(runs: Sequence[Summary]) -> Outcomes:
    """The figure by which one candidate is ranked, from its run with each seed."""
    return outcomes_in(columns_of(runs)[-1], [[run] for run in runs], runs[0].headline)


def papers_means(run: Summary) -> dict[str, Outcomes]:
    """Those of the benchmark's own means for which the run has every group."""
    means = {name: groups for name, groups in run.request.scoring.means.items() if set(groups) <= run.members.keys()}
    return {name: outcomes_in(Column(name, "group", tuple(own)), [[run]], run.headline) for name, own in means.items()}
