"""`quickroll compare`."""

import json
import sys
from collections.abc import Iterable

from quickroll.cli.arguments import pop_switch, read, require_no_flags
from quickroll.cli.display import Table, say
from quickroll.cli.scores import print_episodes
from quickroll.core.decoding import decode_value
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.core.experiment import list_differences
from quickroll.core.records import Key
from quickroll.core.settings import require_range
from quickroll.core.wording import count, printable
from quickroll.results.comparison import Comparison, Paired, compare
from quickroll.results.entrants import read_entrant
from quickroll.results.labels import distinct_parts
from quickroll.results.verdicts import as_data, is_worse_by, verdict

WORSE_STATUS = 1
VERDICTS = {"first": "worse", "second": "better", "tied": "cannot tell", "open": "no verdict"}


def run(arguments: list[str]) -> int:
    flags, paths = read(arguments, "compare A B [C ...]", 2, None)
    as_json = pop_switch(flags, "json")
    gate = decode_value(float | None, flags.pop("fail_if_worse", None), "--fail-if-worse")
    require_range("--fail-if-worse", gate or 0, 0, 100)
    require_no_flags(flags, "compare")
    first, *others = map(read_entrant, paths)
    comparisons = compare(first, others)
    if as_json:
        print(json.dumps(list(map(as_data, comparisons)), indent=2))
    elif len(comparisons) == 1:
        _print(comparisons[0])
    else:
        _print_several(comparisons)
    if worse := [one.second.label for one in comparisons if gate is not None and is_worse_by(one, gate)]:
        print(
            printable(f"Failed: {', '.join(worse)} is shown to be worse by more than {gate:g} points."), file=sys.stderr
        )
        return WORSE_STATUS
    return 0 if all(comparison.complete for comparison in comparisons) else INCOMPLETE_STATUS


def _cells(paired: Paired, p_value: float) -> list[str]:
    episodes = f"{paired.n} of {paired.n + paired.missing}" if paired.missing else str(paired.n)
    if not paired.n:
        return [episodes, *["–"] * 5]
    rates = [f"{100 * successes / paired.n:.1f}%" for successes in (paired.first, paired.second)]
    interval = " to ".join(f"{100 * end:+.1f}" for end in paired.interval)
    return [episodes, *rates, f"{100 * paired.difference:+.1f}", interval, f"{p_value:.2g}"]


def _print_several(comparisons: list[Comparison]) -> None:
    entrants = [comparisons[0].first, *(comparison.second for comparison in comparisons)]
    base, *names = distinct_parts([entrant.label for entrant in entrants])
    table = Table(["Run"], ["Episodes", "Rate", f"Against {base}", "95% interval", "p", "Verdict"])
    own = list(entrants[0].successes.values())
    table.add(base, str(len(own)), f"{100 * sum(own) / len(own):.1f}%" if own else "–", bold=True)
    for name, comparison in zip(names, comparisons, strict=True):
        episodes, _, *rest = _cells(comparison.overall, comparison.p_value)
        table.add(name, episodes, *rest, VERDICTS[comparison.verdict])
    table.show(whole=True)
    say("p is McNemar's exact test, corrected for the number of runs (Holm). Compare two to see their tasks.")
    for name, entrant in zip([base, *names], entrants, strict=True):
        if entrant.missing:
            say(f"{name} lacks {count(len(entrant.missing), 'episode')}, by errors or a stop.")
    for name, comparison in zip(names, comparisons, strict=True):
        for note in comparison.notes:
            say(f"With A = {base} and B = {name}: {note}")


def _print(comparison: Comparison) -> None:
    first, second = comparison.first, comparison.second
    say(f"A: {first.label}\nB: {second.label}")
    table = Table(["Task"], ["Episodes", "A", "B", "B − A", "95% interval", "p"])
    for name, result in comparison.tasks.items():
        table.add(name, *_cells(*result))
    table.add("overall", *_cells(comparison.overall, comparison.p_value), bold=True)
    table.show()
    say(f"{verdict(comparison)}\np is McNemar's exact test; each task's is corrected for the number of tasks (Holm).")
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


def _print_keys(title: str, keys: Iterable[Key]) -> None:
    by_task: dict[str, list[int]] = {}
    for name, index in sorted(keys):
        by_task.setdefault(name, []).append(index)
    if by_task:
        say(title)
        print_episodes(by_task)
