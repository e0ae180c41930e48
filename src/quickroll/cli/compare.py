"""`quickroll compare`."""

import json
from typing import Any

from quickroll.cli.arguments import pop_switch, read, require_no_flags
from quickroll.cli.display import console
from quickroll.cli.scores import new_table
from quickroll.core.experiment import describe_differences
from quickroll.core.records import Key
from quickroll.results.comparison import Comparison, Paired, compare, read_entrant
from quickroll.results.statistics import ALPHA
from quickroll.results.summary import index_ranges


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
    return 0


def _as_data(comparison: Comparison) -> dict[str, Any]:
    def numbers(paired: Paired, p_value: float) -> dict[str, Any]:
        return {
            "n_episodes": paired.n,
            "n_success": [paired.first, paired.second],
            "difference": 100 * paired.difference,
            "difference_ci95": [100 * end for end in paired.interval],
            "p_value": p_value,
            "gained": paired.gained,
            "lost": paired.lost,
        }

    return {
        "runs": [comparison.first.label, comparison.second.label],
        "overall": numbers(comparison.overall, comparison.p_value),
        "per_task": {name: numbers(*result) for name, result in comparison.tasks.items()},
        "settings": comparison.settings,
        "verdict": _verdict(comparison),
    }


def _print(comparison: Comparison) -> None:
    def cells(paired: Paired, p_value: float) -> list[str]:
        rates = [f"{100 * successes / paired.n:.1f}%" for successes in (paired.first, paired.second)]
        interval = " to ".join(f"{100 * end:+.1f}" for end in paired.interval)
        return [str(paired.n), *rates, f"{100 * paired.difference:+.1f}", interval, f"{p_value:.2g}"]

    first, second = comparison.first, comparison.second
    print(f"A: {first.label}\nB: {second.label}")
    table = new_table(["Task"], ["Episodes", "A", "B", "B − A", "95% interval", "p"])
    for name, result in comparison.tasks.items():
        table.add_row(name, *cells(*result))
    table.add_row("overall", *cells(comparison.overall, comparison.p_value), style="bold")
    console().print(table)
    print(
        f"{_verdict(comparison)}\np is McNemar's exact test; each task's is corrected for the number of tasks (Holm)."
    )
    _print_flips("Only B succeeds", comparison.overall.gained)
    _print_flips("Only A succeeds", comparison.overall.lost)
    if first.settings and second.settings:
        changes = describe_differences(first.settings, second.settings, ("in A", "in B"))
        print(f"What differs:\n{changes}\n" if changes else "Their settings and versions are the same.\n")
    else:
        print("A bare eval_info.json holds no settings. The pairing assumes the same seed and start states.\n")


def _verdict(comparison: Comparison) -> str:
    overall = comparison.overall
    if comparison.p_value < ALPHA:
        better, worse = ("B", "A") if overall.difference > 0 else ("A", "B")
        return f"{better} is better than {worse}, by {100 * abs(overall.difference):.1f} points."
    difference, needed = overall.episodes_needed()
    return (
        f"These {overall.n} episodes cannot tell A and B apart. To show a difference of {100 * difference:.1f} points "
        f"would take about {max(needed, overall.n + 1):,} episodes in all."
    )


def _print_flips(title: str, keys: list[Key]) -> None:
    by_task: dict[str, list[int]] = {}
    for name, index in keys:
        by_task.setdefault(name, []).append(index)
    if by_task:
        print(f"{title} in:", *(f"  {name}: {index_ranges(indices)}" for name, indices in by_task.items()), sep="\n")
