"""`quickroll compare`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from quickroll.cli.arguments import pop_repeated, pop_switch, read, require_no_flags
from quickroll.cli.display import Display, Table, say
from quickroll.cli.scores import print_episodes
from quickroll.core.errors import INCOMPLETE_STATUS, QuickrollError
from quickroll.core.experiment import list_differences
from quickroll.core.limits import require_range
from quickroll.core.notices import Notice
from quickroll.core.records import Key
from quickroll.core.wording import count, printable
from quickroll.reports.comparability import read_varied
from quickroll.reports.compare.comparison import Comparison, compare
from quickroll.reports.compare.entrants import read_entrant
from quickroll.reports.compare.pairing import by_start
from quickroll.reports.compare.verdicts import (
    as_data,
    figures,
    is_worse_by,
    method,
    other_measures,
    table_of,
    uncertainty_heading,
    unequal_conditions,
    verdict,
)
from quickroll.reports.labels import distinct_parts
from quickroll.settings.decoding import decode_value
from quickroll.tools.flips import write_comparison_page

WORSE_STATUS = 1
VERDICTS = {"first": "worse", "second": "better", "tied": "cannot tell", "open": "no verdict", "unequal": "no verdict"}


def run(arguments: list[str]) -> int:
    varied = read_varied(pop_repeated(arguments, "vary"))
    flags, paths = read(arguments, "compare A B [C ...]", 2, None)
    as_json = pop_switch(flags, "json")
    gate = decode_value(float | None, flags.pop("fail_if_worse", None), "--fail-if-worse")
    require_range("--fail-if-worse", gate or 0, 0, 10**9)
    page = decode_value(Path | None, flags.pop("output", None), "--output")
    require_no_flags(flags, "compare")
    if page and (len(paths) > 2 or page.is_dir() or page.suffix.lower() not in (".html", ".htm")):
        raise QuickrollError("--output takes a file ending in .html, and makes a page of two runs.")
    first, *others = (read_entrant(str(path), varied) for path in paths)
    comparisons = compare(first, others, varied)
    if as_json:
        print(json.dumps(list(map(as_data, comparisons)), indent=2))
    elif len(comparisons) == 1:
        _print(comparisons[0])
    else:
        _print_several(comparisons)
    if page:
        with Display() as display:
            write_comparison_page(comparisons[0], page, display)
            display.notice(Notice(f"Wrote {page}"))
    if worse := [one.second.label for one in comparisons if gate is not None and is_worse_by(one, gate)]:
        metric = comparisons[0].metric
        margin = f"{gate:g} {'points' if metric.in_percent else f'in {metric.name}'}"
        print(printable(f"Failed: {', '.join(worse)} is shown to be worse by more than {margin}."), file=sys.stderr)
        return WORSE_STATUS
    return 0 if all(comparison.complete for comparison in comparisons) else INCOMPLETE_STATUS


def _print_several(comparisons: list[Comparison]) -> None:
    entrants = [comparisons[0].first, *(comparison.second for comparison in comparisons)]
    base, *names = distinct_parts([entrant.label for entrant in entrants])
    beside = list(dict.fromkeys(other for one in comparisons if len(one.beside) == 1 for other in one.beside))
    metric = comparisons[0].metric
    headings = [
        "Episodes",
        "Rate" if metric.is_success else metric.title,
        f"Against {base}",
        uncertainty_heading(metric),
        "p",
        *(other.title for other in beside),
        "Verdict",
    ]
    table = Table(["Run"], headings)
    own = [metric.of(one.score) for one in entrants[0].episodes if one.score]
    starts = [both for both in by_start(entrants[0], entrants[1]).values() if any(one.score for one in both)]
    table.add(base, str(len(starts)), metric.text(sum(own) / len(own) if own else None), bold=True)
    for name, comparison in zip(names, comparisons, strict=True):
        episodes, _, *rest = figures(comparison.overall.pairs, comparison.p_value, metric, comparison.overall.missing)
        means = {other: second - first for other, (first, second) in comparison.beside.items()}
        gaps = (other.number(means.get(other), "+") for other in beside)
        table.add(name, episodes, *rest, *gaps, VERDICTS[comparison.verdict])
    table.show(whole=True)
    say(f"p is from {method(comparisons[0])}, corrected for the number of runs (Holm). Compare two to see each task.")
    for name, entrant in zip([base, *names], entrants, strict=True):
        if entrant.missing:
            say(f"{name} lacks {count(len(entrant.missing), 'episode')} that ended in an error or never ran.")
    notes = [
        list(filter(None, [verdict(one) if one.unchosen else unequal_conditions(one), *one.conditions, *one.notes]))
        for one in comparisons
    ]
    common = [note for note in notes[0] if all(note in own for own in notes)]
    for note in common:
        say(f"With A = {base} and B = each of the others: {note}")
    for name, its_notes in zip(names, notes, strict=True):
        for note in (note for note in its_notes if note not in common):
            say(f"With A = {base} and B = {name}: {note}")


def _print(comparison: Comparison) -> None:
    first, second = comparison.first, comparison.second
    say(f"A: {first.label}\nB: {second.label}")
    if not comparison.metric.is_success:
        say(f"The score is the {comparison.metric.name}.")
    headings, *rows = table_of(comparison)
    table = Table(headings[:1], headings[1:])
    for row in rows:
        table.add(*row, bold=row is rows[-1])
    table.show()
    test = f"p is from {method(comparison)}. Each task's p is corrected for the number of tasks (Holm)."
    remarks = [verdict(comparison), unequal_conditions(comparison), *comparison.conditions, test]
    for note in filter(None, [*remarks, other_measures(comparison), *comparison.notes]):
        say(note)
    for name, entrant in (("A", first), ("B", second)):
        lacking = count(len(entrant.missing), "episode")
        _print_keys(f"{name} lacks {lacking} that ended in an error or never ran:", entrant.missing)
    for name, keys in (("B", comparison.overall.gained), ("A", comparison.overall.lost)):
        _print_keys(f"Only {name} succeeds in:" if comparison.counts_successes else f"{name} does better in:", keys)
    if comparison.settings is not None:
        changes = list_differences(comparison.settings, ("in A", "in B"))
        say(f"What differs:\n{changes}\n" if changes else "Their settings and versions are the same.\n")


def _print_keys(title: str, keys: Iterable[Key]) -> None:
    by_task: dict[str, list[int]] = {}
    for name, index in sorted(keys):
        by_task.setdefault(name, []).append(index)
    if by_task:
        say(title)
        print_episodes(by_task)
