"""A comparison in words and as plain data."""

import math
from typing import Any

from quickroll.core.records import PROGRESS
from quickroll.core.wording import count
from quickroll.stats.paired import Pairs
from quickroll.views.compare.comparison import Comparison, Paired
from quickroll.views.metrics import Metric
from quickroll.views.summary import MOST_SINGLE_EPISODES_SHOWN, MOST_TASKS_SHOWN

MOST_ROWS = 200
MOST_MEASURES = 8


def as_data(comparison: Comparison) -> dict[str, Any]:
    metric = comparison.metric

    def shown(value: float) -> float | None:
        return metric.scale * value if math.isfinite(value) else None

    def gap(pairs: Pairs, p_value: float) -> dict[str, Any]:
        return {
            "scores": [shown(mean) if len(pairs.weights) else None for mean in pairs.means],
            "difference": shown(pairs.difference) if len(pairs.weights) else None,
            "difference_ci95": list(map(shown, pairs.interval)),
            "p_value": p_value,
        }

    def numbers(paired: Paired, p_value: float) -> dict[str, Any]:
        return {
            "n_episodes": paired.n,
            "n_missing": paired.missing,
            "n_success": paired.successes,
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
        "notes": comparison.notes,
        "better": {"first": "A", "second": "B"}.get(comparison.verdict),
        "verdict": verdict(comparison),
    }


def verdict(comparison: Comparison) -> str:
    overall, metric = comparison.overall, comparison.metric
    low, high = (end.difference for end in overall.extremes) if overall.extremes else (-math.inf, math.inf)
    missing = overall.missing or len(comparison.first.missing) + len(comparison.second.missing)
    if comparison.verdict == "open":
        reach = (
            f"anywhere from {metric.number(low, '+')} to {metric.gap(high, '+')}" if overall.extremes else "anything"
        )
        return (
            f"No verdict: with {count(missing, 'missing episode')} run, B − A could be {reach}. "
            "Run each evaluation's command again."
        )
    however = f", however the {count(missing, 'missing episode')} would end" if low != high else ""
    if comparison.verdict != "tied":
        better, worse = ("B", "A") if comparison.verdict == "second" else ("A", "B")
        margin = "at least " * bool(however) + metric.gap(min(abs(low), abs(high)))
        return f"{better} is better than {worse}, by {margin}{however}."
    these = "This 1 episode" if overall.n == 1 else f"These {overall.n} episodes"
    text = f"{'These training seeds' if overall.pairs.repeats else these} cannot tell A and B apart{however}."
    if not (needed := overall.pairs_needed()):
        return text
    return (
        f"{text} To show a difference of {metric.gap(needed[0])} would take about "
        f"{max(needed[1], overall.n + 1):,} episodes in all."
    )


def method(comparison: Comparison) -> str:
    """The name of the test behind p."""
    pairs = comparison.overall.pairs
    if pairs.repeats:
        return "the larger of Welch's t-test across training seeds and a paired sign-flip test"
    are_successes = comparison.metric.is_success and not ((pairs.first % 1).any() or (pairs.second % 1).any())
    return "McNemar's exact test" if are_successes else "a paired sign-flip test"


def is_worse_by(comparison: Comparison, points: float) -> bool:
    """Whether the second is shown to be worse by more than this, however the missing episodes would end."""
    ends = comparison.overall.extremes
    return (
        comparison.verdict == "first" and ends is not None and comparison.metric.scale * ends[1].interval[1] < -points
    )


def figures(pairs: Pairs, p_value: float, metric: Metric, missing: int = 0) -> list[str]:
    """The episodes, both scores, their difference, its interval and p."""
    n = len(pairs.weights)
    episodes = f"{n} of {n + missing}" if missing else str(n)
    if not n:
        return [episodes, *["–"] * 5]
    scores = list(map(metric.text, pairs.means))
    interval = " to ".join(metric.number(end, "+") for end in pairs.interval)
    return [episodes, *scores, metric.number(pairs.difference, "+"), interval, f"{p_value:.2g}"]


def table_of(comparison: Comparison) -> list[list[str]]:
    """With its headings first and the overall row last. Where tasks are many, their groups and kinds stand for them."""
    metric, overall, n_tasks = comparison.metric, comparison.overall, len(comparison.tasks)
    by_task = n_tasks <= (MOST_TASKS_SHOWN if overall.n > n_tasks else MOST_SINGLE_EPISODES_SHOWN)
    has_kinds = any(parts[1:] for parts in comparison.first.parts.values())
    rows = [
        *(comparison.tasks.items() if by_task else ()),
        *(comparison.parts.items() if has_kinds or not by_task else ()),
    ]
    headings = ["Task" if by_task else "Tasks", "Episodes", "A", "B", "B − A", "95% interval", "p"]
    headings += ["Progress"] * (PROGRESS in overall.measures)

    def line(name: str, paired: Paired, p_value: float) -> list[str]:
        progress = " → ".join(f"{mean:.0%}" for mean in paired.measures.get(PROGRESS, ())) or "–"
        return [name, *figures(paired.pairs, p_value, metric, paired.missing), progress]

    lines = [line(name, *result) for name, result in rows[:MOST_ROWS]]
    lines += [[name, *figures(pairs, pairs.p_value(), metric), "–"] for name, pairs in comparison.means.items()]
    return [headings, *(one[: len(headings)] for one in [*lines, line("overall", overall, comparison.p_value)])]


def other_measures(comparison: Comparison) -> str:
    means = {name: both for name, both in comparison.overall.measures.items() if name != PROGRESS}
    shown = [f"{name} {first:.3g} → {second:.3g}" for name, (first, second) in list(means.items())[:MOST_MEASURES]]
    return f"Means, from A to B: {', '.join(shown)}." if shown else ""
