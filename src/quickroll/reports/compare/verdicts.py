"""A comparison in words and as plain data."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import count, listed
from quickroll.interfaces.records import PROGRESS
from quickroll.reports.comparability import conditions_among, how_to_vary, in_words
from quickroll.reports.compare.comparison import Comparison, Paired
from quickroll.reports.compare.pairing import by_start
from quickroll.reports.labels import distinct_parts
from quickroll.reports.layout import TextTable
from quickroll.results.metrics import Metric, is_a_part
from quickroll.results.stats.paired import Pairs
from quickroll.results.summary import MOST_SINGLE_EPISODES_SHOWN, MOST_TASKS_SHOWN

MOST_ROWS = 200
MOST_MEASURES = 8
VERDICTS = {"first": "worse", "second": "better", "tied": "cannot tell", "open": "no verdict", "unequal": "no verdict"}


def as_data(comparison: Comparison) -> dict[str, Any]:
    metric = comparison.metric

    def gap(pairs: Pairs, p_value: float) -> dict[str, Any]:
        return {
            "scores": [metric.scaled(mean) if len(pairs.weights) else None for mean in pairs.means],
            "difference": metric.scaled(pairs.difference) if len(pairs.weights) else None,
            **metric.uncertainty_data(pairs.uncertainty, "difference_"),
            "p_value": p_value,
        }

    def numbers(paired: Paired, p_value: float) -> dict[str, Any]:
        return {
            "n_episodes": paired.n,
            "n_missing": paired.missing,
            "n_success": paired.successes if comparison.has_success else None,
            **gap(paired.pairs, p_value),
            "gained": paired.gained,
            "lost": paired.lost,
            "measures": {name: list(means) for name, means in paired.measures.items()},
        }

    return {
        "runs": [comparison.first.label, comparison.second.label],
        "metric": metric.name,
        "complete": comparison.complete,
        "missing": [sorted(comparison.first.missing), sorted(comparison.second.missing)],
        "overall": numbers(comparison.overall, comparison.p_value),
        "per_task": {name: numbers(*result) for name, result in comparison.tasks.items()},
        "per_part": {name: numbers(*result) for name, result in comparison.parts.items()},
        "per_mean": {name: gap(pairs, pairs.p_value()) for name, pairs in comparison.means.items()},
        "settings": comparison.settings,
        "conditions": comparison.conditions,
        "notes": [*comparison.notes, *filter(None, [unequal_conditions(comparison)])],
        "better": {"first": "A", "second": "B"}.get(comparison.verdict),
        "verdict": verdict(comparison),
    }


def verdict(comparison: Comparison) -> str:
    overall, metric = comparison.overall, comparison.metric
    if unchosen := comparison.unchosen:
        return f"No verdict. A and B differ in {in_words(unchosen)}, which may explain a gap. {how_to_vary(unchosen)}"
    low, high = (end.difference for end in overall.extremes) if overall.extremes else (-math.inf, math.inf)
    missing = overall.missing or len(comparison.first.missing) + len(comparison.second.missing)
    if comparison.verdict == "open":
        reach = (
            f"anywhere from {metric.number(low, '+')} to {metric.gap(high, '+')}" if overall.extremes else "anything"
        )
        return (
            f"No verdict. Once the {count(missing, 'missing episode')} ran, B − A could be {reach}. "
            "Run each evaluation's command again to finish it."
        )
    however = f", however the {count(missing, 'missing episode')} would end" if low != high else ""
    if comparison.verdict != "tied":
        better, worse = ("B", "A") if comparison.verdict == "second" else ("A", "B")
        margin = ("at least " if however else "") + metric.gap(min(abs(low), abs(high)))
        return f"{better} is better than {worse}, by {margin}{however}."
    these = "This 1 episode" if overall.n == 1 else f"These {overall.n} episodes"
    text = f"{'These policies' if overall.pairs.repeats else these} cannot tell A and B apart{however}."
    if not (needed := overall.pairs_needed()) or metric.number(needed[0]) == metric.number(0):
        return text
    return (
        f"{text} To show a difference of {metric.gap(needed[0])} would take about "
        f"{max(needed[1], overall.n + 1):,} episodes in all."
    )


def method(comparison: Comparison) -> str:
    """Return the name of the test that gives p."""
    if comparison.overall.pairs.repeats:
        return "the larger of Welch's t-test across each side's policies and a paired sign-flip test"
    return "McNemar's exact test" if comparison.counts_successes else "a paired sign-flip test"


def unequal_conditions(comparison: Comparison) -> str:
    """Name the conditions that the user chose to vary, since the verdict is then not only about the policies."""
    if comparison.unchosen or not (varied := in_words(conditions_among(comparison.settings or ()))):
        return ""
    return f"A and B were not evaluated under the same conditions, which may explain a gap. They differ in {varied}."


def is_worse_by(comparison: Comparison, points: float) -> bool:
    """Whether the second is shown to be worse by more than this, however the missing episodes would end."""
    if comparison.unchosen:
        raise QuickrollError(f"--fail-if-worse cannot judge {comparison.second.label}. {verdict(comparison)}")
    ends = comparison.overall.extremes
    return (
        comparison.verdict == "first" and ends is not None and ends[1].is_shown_below(-points / comparison.metric.scale)
    )


def _uncertainty_heading(metric: Metric) -> str:
    return "95% interval" if metric.is_bounded else "SE"


def _cells(pairs: Pairs, p_value: float, metric: Metric, missing: int = 0) -> list[str]:
    """Return as text the number of pairs, both scores, their difference, its interval or standard error, and p."""
    n = len(pairs.weights)
    episodes = f"{n} of {n + missing}" if missing else str(n)
    if not n:
        return [episodes, *["–"] * 5]
    scores = list(map(metric.text, pairs.means))
    interval, _, error = pairs.uncertainty
    uncertainty = " to ".join(metric.number(end, "+") for end in interval) if interval else metric.number(error)
    return [episodes, *scores, metric.number(pairs.difference, "+"), uncertainty, f"{p_value:.2g}"]


def comparison_table(comparison: Comparison) -> TextTable:
    """The last row is the overall one. With many tasks, the rows are their groups."""
    metric, overall, n_tasks = comparison.metric, comparison.overall, len(comparison.tasks)
    by_task = n_tasks <= (MOST_TASKS_SHOWN if overall.n > n_tasks else MOST_SINGLE_EPISODES_SHOWN)
    rows = list(comparison.tasks.items()) if by_task else []
    if not by_task or any(parts[1:] for parts in comparison.first.parts.values()):
        rows += comparison.parts.items()
    beside = list(comparison.beside) if len(comparison.beside) == 1 else []
    headings = ["Episodes", "A", "B", "B − A", _uncertainty_heading(metric), "p", *(other.title for other in beside)]
    table = TextTable(["Task" if by_task else "Tasks"], headings)

    def add(name: str, paired: Paired, p_value: float) -> None:
        others = (_from_to(other, paired.means_of(other)) for other in beside)
        table.add(name, *_cells(paired.pairs, p_value, metric, paired.missing), *others, bold=paired is overall)

    for name, result in rows[:MOST_ROWS]:
        add(name, *result)
    for name, pairs in comparison.means.items():
        table.add(name, *_cells(pairs, pairs.p_value(), metric), *("–" for _ in beside))
    add("overall", overall, comparison.p_value)
    return table


def table_of_several(comparisons: Sequence[Comparison]) -> TextTable:
    """A row for the first side, and one for each side that it is compared with."""
    first, metric = comparisons[0].first, comparisons[0].metric
    base, *names = distinct_parts([first.label, *(one.second.label for one in comparisons)])
    beside = list(dict.fromkeys(other for one in comparisons if len(one.beside) == 1 for other in one.beside))
    headings = ["Episodes", "Rate" if metric.is_success else metric.title, f"Against {base}"]
    headings += [_uncertainty_heading(metric), "p", *(other.title for other in beside), "Verdict"]
    test = f"p is from {method(comparisons[0])}, corrected for the number of runs (Holm). Compare two to see each task."
    table = TextTable(["Run"], headings, [test])
    own = [metric.of(one.score) for one in first.episodes if one.score]
    starts = [played for played in by_start(first, comparisons[0].second).values() if any(one.score for one in played)]
    table.add(base, str(len(starts)), metric.text(fmean(own) if own else None), bold=True)
    rivals: dict[str, list[str]] = {}  # Of each note.
    for name, one in zip(names, comparisons, strict=True):
        episodes, _, *rest = _cells(one.overall.pairs, one.p_value, metric, one.overall.missing)
        gaps = {other: means[1] - means[0] for other, means in one.beside.items()}
        table.add(
            name, episodes, *rest, *(other.number(gaps.get(other), "+") for other in beside), VERDICTS[one.verdict]
        )
        for note in filter(
            None, [verdict(one) if one.unchosen else unequal_conditions(one), *one.conditions, *one.notes]
        ):
            rivals.setdefault(note, []).append(name)
    for name, side in zip([base, *names], [first, *(one.second for one in comparisons)], strict=True):
        if side.missing:
            table.notes.append(
                f"{name} lacks {count(len(side.missing), 'episode')} that ended in an error or never ran."
            )
    for note, others in rivals.items():
        table.notes.append(
            f"With A = {base} and B = {'each of the others' if others == names else listed(others)}: {note}"
        )
    return table


def _from_to(metric: Metric, means: tuple[float, float] | None) -> str:
    return " → ".join(f"{mean:.0%}" if metric.in_percent else metric.text(mean) for mean in means or ()) or "–"


def other_measures(comparison: Comparison) -> str:
    """Return a sentence with the means that the table has no column for."""
    beside = comparison.beside
    shown = [f"{one.name} {_from_to(one, means)}" for one, means in beside.items() if len(beside) > 1]
    told = {PROGRESS, comparison.metric.name, *(one.name for one in beside)}
    means = {name: both for name, both in comparison.overall.measures.items() if not (name in told or is_a_part(name))}
    shown += [f"{name} {first:.3g} → {second:.3g}" for name, (first, second) in list(means.items())[:MOST_MEASURES]]
    return f"Means, from A to B: {', '.join(shown)}." if shown else ""
