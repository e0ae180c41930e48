"""`quickroll sweep`."""

import shlex

from quickroll.cli.display import Display, say, show
from quickroll.cli.parser import COMMANDS
from quickroll.cli.table import print_table
from quickroll.interfaces.errors import INCOMPLETE_STATUS
from quickroll.reports.table.curve import curve_table
from quickroll.reports.table.figures import paper_table
from quickroll.reports.table.finding import entry_of, row_cuts
from quickroll.settings.decoding import decode
from quickroll.settings.flags import split_values
from quickroll.settings.options import Settings
from quickroll.studies.race import StopRule
from quickroll.studies.sweep import sweep
from quickroll.studies.training_runs import Source


def run(arguments: list[str]) -> int:
    options, flags = COMMANDS["sweep"].parse(arguments)
    rule = decode(StopRule, {name: flags.pop(name) for name in ("stop", "margin") if name in flags})
    sources = [Source(str(pattern)) for pattern in options.patterns]
    for cuts in map(row_cuts, options.row):  # The pattern begins after the last equals sign that no slash comes before.
        name, patterns = next((cut for cut in reversed(cuts) if "/" not in cut[0].partition("=")[2]), cuts[0])
        sources += [Source(pattern, name) for pattern in split_values(patterns)]
    with Display() as display:
        result = sweep(sources, Settings.from_flags(flags), options.watch, rule, display)
    if result is None:
        return 0
    runs = [summary for curve in result.curves.values() for summary in curve.points.values()]
    if curve := result.curves.get(""):
        show(curve_table(curve))
        if result.verdict:
            say(result.verdict)
        say(f"Plot: {result.folder / 'sweep.png'}")
    else:
        print_table(paper_table(list(map(entry_of, runs))))
        for name, own in result.curves.items():
            for note in (note for note in own.notes if note.startswith("Step")):
                say(f"{name}: {note}")
        say(f"`quickroll plot {shlex.quote(str(result.folder))} --output=curve.pdf` draws the curves.")
    return 0 if all(summary.complete for summary in runs) else INCOMPLETE_STATUS
