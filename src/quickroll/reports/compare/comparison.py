"""Comparing runs on the starts that both asked for."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from quickroll.interfaces.records import PROGRESS, Key
from quickroll.reports.comparability import run_differences, unchosen_differences
from quickroll.reports.compare.pairing import Match, matches, shared_metric
from quickroll.reports.compare.sides import Side
from quickroll.reports.conditions import conditions_of
from quickroll.results.metrics import Metric
from quickroll.results.stats.intervals import ALPHA
from quickroll.results.stats.outcomes import Outcomes, TaskScores
from quickroll.results.stats.paired import Pairs, holm, pair, pairs_to_detect
from quickroll.results.summary import Summary, in_order
from quickroll.results.tally import mean_measures
from quickroll.settings.experiment import Differences

SMALLEST_DIFFERENCE_OF_INTEREST = 0.05  # Of a success rate.

# Which is better. Missing episodes can leave it open, and unequal conditions leave none.
type Verdict = Literal["first", "second", "tied", "open", "unequal"]


class Paired:
    """The two sides' episodes on some starts. Only the starts that both sides have finished are compared."""

    def __init__(self, asked: Sequence[Match], metric: Metric, across_policies: tuple[bool, bool]) -> None:
        self._asked, self._metric, self._across_policies = asked, metric, across_policies
        self.matches = [match for match in asked if not math.isnan(sum(match.means))]
        self.n, self.missing = len(self.matches), len(asked) - len(self.matches)
        self.gained: list[Key] = [match.key for match in self.matches if match.means[1] > match.means[0]]
        self.lost: list[Key] = [match.key for match in self.matches if match.means[1] < match.means[0]]

    def outcomes(self, side: int, group_of: Callable[[str], str] = lambda task: "") -> Outcomes:
        scores: dict[tuple[str, int], tuple[list[int], list[float]]] = {}
        for match in self._asked:
            for one in match.sides[side]:
                starts, values = scores.setdefault((match.task, one.repeat * self._across_policies[side]), ([], []))
                starts.append(match.start)
                values.append(self._metric.of(one.score))
        tasks = (TaskScores(task, *own, group_of(task), repeat) for (task, repeat), own in scores.items())
        return Outcomes.of(tasks, self._metric.bounds, self._across_policies[side])

    @cached_property
    def pairs(self) -> Pairs:
        if any(self._across_policies) or any(len(side) > 1 for match in self._asked for side in match.sides):
            return pair(self.outcomes(0), self.outcomes(1))
        first, second = np.array([match.means for match in self.matches]).reshape(-1, 2).T  # The same, but quicker.
        return Pairs(np.full(self.n, 1 / max(1, self.n)), first, second, self._metric.bounds)

    @cached_property
    def successes(self) -> list[int]:
        return [
            sum(one.score.success for match in self.matches for one in match.sides[side] if one.score)
            for side in (0, 1)
        ]

    @cached_property
    def measures(self) -> dict[str, tuple[float, float]]:
        """Each side's mean over these pairs, of every measure that all of the episodes have."""
        first, second = (
            mean_measures(one.score.measures for match in self.matches for one in match.sides[side] if one.score)
            for side in (0, 1)
        )
        return {name: (first[name], second[name]) for name in first if name in second}

    def means_of(self, metric: Metric) -> tuple[float, float] | None:
        """Return each side's mean of another metric over these pairs, or None if some episode lacks it."""
        first, second = (
            [metric.of(one.score) for match in self.matches for one in match.sides[side] if one.score]
            for side in (0, 1)
        )
        return (fmean(first), fmean(second)) if self.n and not math.isnan(sum(first + second)) else None

    @cached_property
    def extremes(self) -> tuple[Pairs, Pairs] | None:
        """The pairs if every missing episode went against the second side, and if every one went for it.

        It is None if episodes are missing and the metric has no bounds.
        """
        first, second = self.outcomes(0), self.outcomes(1)
        if (first.missing or second.missing) and not self._metric.is_bounded:
            return None
        return pair(first.at_best, second.at_worst), pair(first.at_worst, second.at_best)

    def pairs_needed(self) -> tuple[float, int] | None:
        """Return the difference that was seen, or else 5 points of success, and how many pairs would show it."""
        pairs, flips = self.pairs if self.n or not self.extremes else self.extremes[0], self._metric.is_success
        if pairs.repeats or not (difference := abs(pairs.difference) or SMALLEST_DIFFERENCE_OF_INTEREST * flips):
            return None
        return difference, pairs_to_detect(difference, float(pairs.weights @ (pairs.second - pairs.first) ** 2), flips)


@dataclass(frozen=True)
class Comparison:
    first: Side
    second: Side
    metric: Metric
    overall: Paired
    tasks: dict[str, tuple[Paired, float]]  # With p-values corrected for the number of tasks.
    parts: dict[str, tuple[Paired, float]]  # Likewise, by group, perturbation and difficulty.
    means: dict[str, Pairs]  # Those in which every group counts the same, where they are not the overall figure.
    settings: Differences | None  # None if a side is a bare file.
    unchosen: list[str]  # The conditions that differ, although the user did not choose to vary them.
    notes: list[str]
    p_value: float = 1  # Corrected for the number of runs compared with the first.
    verdict: Verdict = "open"

    @property
    def complete(self) -> bool:
        return not (self.first.missing or self.second.missing)

    @property
    def runs(self) -> list[Summary]:
        return [*self.first.runs, *self.second.runs]

    @property
    def conditions(self) -> list[str]:
        """What qualifies either score. Every stored episode takes part, so none is uncounted."""
        sides = {"A": self.first, "B": self.second}
        stored = conditions_of({name: side.runs for name, side in sides.items()}, without=["uncounted"])
        return stored + [f"{name}: {text}" for name, side in sides.items() for text in side.conditions]

    @property
    def has_success(self) -> bool:
        return any(run.has_success for run in self.runs) or self.metric.is_success

    @property
    def counts_successes(self) -> bool:
        """Whether each side of every pair is a plain success or failure, and not a number or a mean over seeds."""
        return self.metric.is_success and all(mean in (0, 1) for one in self.overall.matches for mean in one.means)

    @cached_property
    def beside(self) -> dict[Metric, tuple[float, float]]:
        """Each side's mean of the columns of the benchmark's paper, or else of progress."""
        names = self.runs[0].request.scoring.columns if self.runs else ()
        metrics = [self.runs[0].metric(name) for name in names] or [Metric(PROGRESS)]
        return {one: means for one in metrics if one != self.metric and (means := self.overall.means_of(one))}


def compare(first: Side, others: Sequence[Side], varied: Collection[str] = ()) -> list[Comparison]:
    """`varied` are the conditions across which the user wants a verdict."""
    comparisons = [_comparison(first, other, varied) for other in others]
    extremes = [one.overall.extremes for one in comparisons]
    # A correction grows with each p-value, so the two ends bound every way in which the runs could be finished.
    largest = holm([_largest_p(*ends) if ends else 1 for ends in extremes])
    smallest = holm([min(end.p_value() for end in ends) if ends else 0 for ends in extremes])
    corrected = holm([one.overall.pairs.p_value() for one in comparisons])
    for place, ends in enumerate(extremes):
        verdict: Verdict = "tied" if smallest[place] >= ALPHA else "open"
        if ends and largest[place] < ALPHA:
            verdict = "second" if ends[0].difference > 0 else "first"
        if comparisons[place].unchosen:
            verdict = "unequal"
        comparisons[place] = replace(comparisons[place], p_value=corrected[place], verdict=verdict)
    return comparisons


def _largest_p(worst: Pairs, best: Pairs) -> float:
    return max(worst.p_value(), best.p_value()) if worst.difference * best.difference > 0 else 1


def _comparison(first: Side, second: Side, varied: Collection[str]) -> Comparison:
    metric, known = shared_metric(first, second), second.parts | first.parts
    shared, notes = matches(first, second, metric)

    def paired(own: Sequence[Match]) -> Paired:
        return Paired(own, metric, (first.across_policies, second.across_policies))

    def split(parts_of: Callable[[str], Iterable[str] | None]) -> dict[str, tuple[Paired, float]]:
        found: dict[str, list[Match]] = {}
        for match in shared:
            for part in parts_of(match.task) or ():
                found.setdefault(part, []).append(match)
        results = list(map(paired, found.values()))
        return dict(zip(found, zip(results, holm([one.pairs.p_value() for one in results]), strict=True), strict=True))

    tasks, parts, runs = split(lambda task: [task]), split(known.get), [*first.runs, *second.runs]
    groups = list(dict.fromkeys(known[task][0] for task in tasks if task in known))
    kinds = in_order(parts.keys() - groups, runs[0].request.perturbations if runs else ())
    wanted = {name: own for run in runs for name, own in run.request.scoring.means.items() if set(own) <= set(groups)}
    if not wanted and not kinds and len({parts[group][0].n for group in groups}) > 1:
        wanted = {"Mean of groups": groups}
    means = {}
    for name, own in wanted.items():
        members = paired([match for match in shared if known.get(match.task, [""])[0] in own])
        means[name] = pair(*(members.outcomes(side, lambda task: known[task][0]) for side in (0, 1)))
    notes += dict.fromkeys(first.notes + second.notes)
    ordered = {part: parts[part] for part in (*groups, *kinds)}
    settings = run_differences(first.runs, second.runs) if first.runs and second.runs else None
    if settings is None or any(entry.is_imported for entry in (*first.entries, *second.entries)):
        assumed = "settings" if first.seeds and second.seeds else "seed and settings"
        notes.append(f"A bare eval_info.json holds no settings. The comparison assumes the same {assumed}.")
    conflicts = unchosen_differences([*first.entries, *second.entries], varied)
    unchosen = list(dict.fromkeys(name for _, _, names in conflicts for name in names))
    return Comparison(first, second, metric, paired(shared), tasks, ordered, means, settings, unchosen, notes)
