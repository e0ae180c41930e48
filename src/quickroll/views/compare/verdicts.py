"""A comparison in words and as plain data."""

from typing import Any

from quickroll.core.records import PROGRESS
from quickroll.core.wording import count
from quickroll.views.compare.comparison import Comparison, Paired
from quickroll.views.summary import MOST_TASKS_SHOWN

MOST_ROWS = 200
MOST_MEASURES = 8


def as_data(comparison: Comparison) -> dict[str, Any]:
    def numbers(paired: Paired, p_value: float) -> dict[str, Any]:
        return {
            "n_episodes": paired.n,
            "n_missing": paired.missing,
            "n_success": [paired.first, paired.second],
            "difference": 100 * paired.difference if paired.n else None,
            "difference_ci95": [100 * end for end in paired.interval],
            "p_value": p_value,
            "gained": paired.gained,
            "lost": paired.lost,
            "measures": {name: list(means) for name, means in paired.measures.items()},
        }

    return {
        "runs": [comparison.first.label, comparison.second.label],
        "complete": comparison.complete,
        "missing": [sorted(comparison.first.missing), sorted(comparison.second.missing)],
        "overall": numbers(comparison.overall, comparison.p_value),
        "per_task": {name: numbers(*result) for name, result in comparison.tasks.items()},
        "per_part": {name: numbers(*result) for name, result in comparison.parts.items()},
        "settings": comparison.settings,
        "notes": comparison.notes,
        "better": {"first": "A", "second": "B"}.get(comparison.verdict),
        "verdict": verdict(comparison),
    }


def verdict(comparison: Comparison) -> str:
    overall = comparison.overall
    low, high = (100 * end.difference for end in comparison.extremes)
    if comparison.verdict == "open":
        return (
            f"No verdict: with {count(overall.missing, 'missing episode')} run, B − A could be anywhere from "
            f"{low:+.1f} to {high:+.1f} points. Run each evaluation's command again."
        )
    however = f", however the {count(overall.missing, 'missing episode')} would end" if overall.missing else ""
    if comparison.verdict != "tied":
        better, worse = ("B", "A") if comparison.verdict == "second" else ("A", "B")
        margin = f"{'at least ' if overall.missing else ''}{min(abs(low), abs(high)):.1f}"
        return f"{better} is better than {worse}, by {margin} points{however}."
    difference, needed = (overall if overall.n else comparison.extremes[0]).episodes_needed()
    return (
        f"{'This 1 episode' if overall.n == 1 else f'These {overall.n} episodes'} cannot tell A and B apart{however}. "
        f"To show a difference of {100 * difference:.1f} points would take about "
        f"{max(needed, overall.n + 1):,} episodes in all."
    )


def is_worse_by(comparison: Comparison, points: float) -> bool:
    """Whether the second is shown to be worse by more than this, however the missing episodes would end."""
    return comparison.verdict == "first" and 100 * comparison.extremes[1].interval[1] < -points


def figures(paired: Paired, p_value: float) -> list[str]:
    """Episodes, both rates, their difference, its interval and p."""
    episodes = f"{paired.n} of {paired.n + paired.missing}" if paired.missing else str(paired.n)
    if not paired.n:
        return [episodes, *["–"] * 5]
    rates = [f"{100 * successes / paired.n:.1f}%" for successes in (paired.first, paired.second)]
    interval = " to ".join(f"{100 * end:+.1f}" for end in paired.interval)
    return [episodes, *rates, f"{100 * paired.difference:+.1f}", interval, f"{p_value:.2g}"]


def table_of(comparison: Comparison) -> list[list[str]]:
    """With its headings first and the overall row last. Where tasks are many, their groups and kinds stand for them."""
    by_task = len(comparison.tasks) <= MOST_TASKS_SHOWN
    has_kinds = any(parts[1:] for parts in comparison.first.parts.values())
    rows = [
        *(comparison.tasks.items() if by_task else ()),
        *(comparison.parts.items() if has_kinds or not by_task else ()),
    ]
    headings = ["Task" if by_task else "Tasks", "Episodes", "A", "B", "B − A", "95% interval", "p"]
    headings += ["Progress"] * (PROGRESS in comparison.overall.measures)
    lines = [headings]
    for name, (paired, p_value) in [*rows[:MOST_ROWS], ("overall", (comparison.overall, comparison.p_value))]:
        progress = " → ".join(f"{mean:.0%}" for mean in paired.measures.get(PROGRESS, ())) or "–"
        lines.append([name, *figures(paired, p_value), progress][: len(headings)])
    return lines


def other_measures(comparison: Comparison) -> str:
    means = {name: both for name, both in comparison.overall.measures.items() if name != PROGRESS}
    shown = [f"{name} {first:.3g} → {second:.3g}" for name, (first, second) in list(means.items())[:MOST_MEASURES]]
    return f"Means, from A to B: {', '.join(shown)}." if shown else ""
