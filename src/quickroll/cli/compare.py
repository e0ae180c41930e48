"""`quickroll compare`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable

from quickroll.cli.display import Display, say, show
from quickroll.cli.parser import COMMANDS
from quickroll.cli.scores import print_episodes
from quickroll.interfaces.errors import INCOMPLETE_STATUS, QuickrollError, require_range
from quickroll.interfaces.notices import Notice, count, printable
from quickroll.interfaces.records import Key
from quickroll.reports.comparability import read_varied
from quickroll.reports.compare.comparison import Comparison, compare
from quickroll.reports.compare.sides import read_side
from quickroll.reports.compare.verdicts import (
    as_data,
    comparison_table,
    is_worse_by,
    method,
    other_measures,
    table_of_several,
    unequal_conditions,
    verdict,
)
from quickroll.settings.experiment import list_differences
from quickroll.tools.comparison_videos import write_comparison_page
from quickroll.tools.published_gap import Reproduction, read_reproduction

WORSE_STATUS = 1


def run(arguments: list[str]) -> int:
    options, _ = COMMANDS["compare"].parse(arguments)
    varied, gate, page = read_varied(options.vary), options.fail_if_worse, options.output
    paths = [options.first, *options.others]
    require_range("--fail-if-worse", gate or 0, 0, 10**9)
    if page and (len(paths) > 2 or page.is_dir() or page.suffix.lower() not in (".html", ".htm")):
        raise QuickrollError("--output takes a file ending in .html, and makes a page of two runs.")
    if against := read_reproduction(list(map(str, paths)), varied):
        return _report(against, options)
    first, *others = (read_side(str(path), varied) for path in paths)
    comparisons = compare(first, others, varied)
    if options.json:
        print(json.dumps(list(map(as_data, comparisons)), indent=2))
    elif len(comparisons) == 1:
        _print(comparisons[0])
    else:
        show(table_of_several(comparisons), whole=True)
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


def _report(against: Reproduction, options: Namespace) -> int:
    if options.output:
        raise QuickrollError("--output plays the episodes of two runs, and a published figure has none. Drop it.")
    if options.json:
        print(json.dumps([against.as_data()], indent=2))
    else:
        show(against.table(), whole=True)
    gate, interval = options.fail_if_worse, against.overall.interval()
    if gate is not None and interval and against.metric.scale * interval[1] < -gate:
        print(printable(f"Failed: {against.label} is shown to be worse by more than {gate:g}."), file=sys.stderr)
        return WORSE_STATUS
    return 0 if against.complete else INCOMPLETE_STATUS


def _print(comparison: Comparison) -> None:
    first, second = comparison.first, comparison.second
    say(f"A: {first.label}\nB: {second.label}")
    if not comparison.metric.is_success:
        say(f"The score is the {comparison.metric.name}.")
    show(comparison_table(comparison))
    test = f"p is from {method(comparison)}. Each task's p is corrected for the number of tasks (Holm)."
    remarks = [verdict(comparison), unequal_conditions(comparison), *comparison.conditions, test]
    for note in filter(None, [*remarks, other_measures(comparison), *comparison.notes]):
        say(note)
    for name, side in (("A", first), ("B", second)):
        lacking = count(len(side.missing), "episode")
        _print_keys(f"{name} lacks {lacking} that ended in an error or never ran:", side.missing)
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
