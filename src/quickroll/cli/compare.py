"""`quickroll compare`."""

import json
from collections.abc import Iterable
from typing import Any

from quickroll.cli.arguments import pop_switch, read, require_no_flags
from quickroll.cli.display import Table, say
from quickroll.cli.scores import print_episodes
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.core.experiment import list_differences
from quickroll.core.records import Key
from quickroll.core.wording import count
from quickroll.results.comparison import Comparison, Paired, compare
from quickroll.results.entrants import read_entrant


def run(arguments: list[str]) -> int:
    flags, paths = read(arguments, "compare A B [C ...]", 2, None)
    as_json = pop_switch(flags, "json")
    require_no_flags(flags, "compare")
    first, *others = map(read_entrant, paths)
    comparisons = compare(first, others)
    if as_json:
        print(json.dumps(list(map(_as_data, comparisons)), indent=2))
    else:
        for comparison in comparisons:
            _print(comparison)
    return 0 if all(comparison.complete for comparison in comparisons) else INCOMPLETE_STATUS


def _as_data(comparison: Comparison) -> dict[str, Any]:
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
        "verdict": _verdict(comparison),
    }


def _print(comparison: Comparison) -> None:
    def cells(paired: Paired, p_value: float) -> list[str]:
        episodes = f"{paired.n} of {paired.n + paired.missing}" if paired.missing else str(paired.n)
        if not paired.n:
            return [episodes, *["–"] * 5]
        rates = [f"{100 * successes / paired.n:.1f}%" for successes in (paired.first, paired.second)]
        interval = " to ".join(f"{100 * end:+.1f}" for end in paired.interval)
        return [episodes, *rates, f"{100 * paired.difference:+.1f}", interval, f"{p_value:.2g}"]

    first, second = comparison.first, comparison.second
    say(f"A: {first.label}\nB: {second.label}")
    table = Table(["Task"], ["Episodes", "A", "B", "B − A", "95% interval", "p"])
    for name, result in comparison.tasks.items():
        table.add(name, *cells(*result))
    table.add("overall", *cells(comparison.overall, comparison.p_value), bold=True)
    table.show()
    say(f"{_verdict(comparison)}\np is McNemar's exact test; each task's is corrected for the number of tasks (Holm).")
    for note in comparison.notes:
        say(note)
    for name, entrant in (("A", first), ("B", second)):
        _print_keys(f"{name} lacks {count(len(entrant.missing), 'episode')}, by errors or a stop:", entrant.missing)
    _print_keys("Only B succeeds in:", comparison.overall.gained)
    _print_keys("Only A succeeds in:", comparison.overall.lost)
    if comparison.settings is not None:
        changes = list_differences(comparison.settings, ("in A", "in B"))
        say(f"What differs:\n{changes}\n" if changes else "Their settings and versions are the same.\n")
    else:
        assumed = "start states" if None not in (first.seed, second.seed) else "seed and start states"
        say(f"A bare eval_info.json holds no settings. The pairing assumes the same {assumed}.\n")


def _verdict(comparison: Comparison) -> str:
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


def _print_keys(title: str, keys: Iterable[Key]) -> None:
    by_task: dict[str, list[int]] = {}
    for name, index in sorted(keys):
        by_task.setdefault(name, []).append(index)
    if by_task:
        say(title)
        print_episodes(by_task)
