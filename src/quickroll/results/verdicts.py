"""A comparison in words and as plain data."""

from typing import Any

from quickroll.core.wording import count
from quickroll.results.comparison import Comparison, Paired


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
        }

    return {
        "runs": [comparison.first.label, comparison.second.label],
        "complete": comparison.complete,
        "missing": [sorted(comparison.first.missing), sorted(comparison.second.missing)],
        "overall": numbers(comparison.overall, comparison.p_value),
        "per_task": {name: numbers(*result) for name, result in comparison.tasks.items()},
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
