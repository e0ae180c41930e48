"""The scores on a robustness benchmark, beside the same policy's scores on the unperturbed tasks."""

from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Variant
from quickroll.reports.comparability import in_words
from quickroll.results.metrics import Metric
from quickroll.results.summary import Summary
from quickroll.results.tally import Tally
from quickroll.settings.experiment import differences


class Drop(NamedTuple):
    suite: str
    perturbation: str
    changed: Tally
    plain: Tally  # The baseline's episodes of the tasks that were perturbed.

    def difference(self, metric: Metric) -> str:
        changed, plain = self.changed.value(metric), self.plain.value(metric)
        return "–" if changed is None or plain is None else metric.number(changed - plain, "+")


def drops(summary: Summary, baseline: Summary) -> list[Drop]:
    """Return a row for each perturbation and suite, and then one for that perturbation over all suites."""
    plain = {result.task.name: result for result in baseline.distinct}
    rows = []
    for kind, members in summary.parts("perturbation").items():
        pairs = [
            (one, plain[one.task.base]) for one in members if isinstance(one.task, Variant) and one.task.base in plain
        ]
        suites = list(dict.fromkeys(base.task.group for _, base in pairs))
        for suite in [*suites, "all"] if len(suites) > 1 else suites:
            own = [(one, base) for one, base in pairs if suite in ("all", base.task.group)]
            bases = {base.task.name: base for _, base in own}
            rows.append(Drop(suite, kind, Tally([one for one, _ in own]), Tally(list(bases.values()))))
    if not rows:
        raise QuickrollError(
            f"{baseline.run.folder} has none of the tasks that {summary.run.folder} changes. "
            "--baseline takes a run of the unperturbed tasks, beside a run of a robustness benchmark."
        )
    return rows


def baseline_notes(summary: Summary, baseline: Summary) -> list[str]:
    """Say what else than the perturbations may explain a drop."""
    mine, theirs = summary.run.experiment, baseline.run.experiment
    shared = mine["simulator"].keys() & theirs["simulator"].keys()
    changed = [
        name
        for name in differences(mine, theirs)
        if name.startswith(("policy.", "latency", "tf32")) or name.removeprefix("simulator.") in shared
    ]
    doubts = [f"The plain run differs from this one in {in_words(changed)}."] if changed else []
    if summary.run.unverifiable or baseline.run.unverifiable:
        doubts.append("Nothing shows that the plain run had the same policy as this one.")
    return doubts + [
        f"The plain run: {notice.text}" for notice in baseline.conditions if notice not in summary.conditions
    ]
