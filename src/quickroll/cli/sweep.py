"""`quickroll sweep`."""

from quickroll.cli.display import Display, say, show
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import INCOMPLETE_STATUS
from quickroll.reports.table.curve import curve_table
from quickroll.settings.decoding import decode
from quickroll.settings.options import Settings
from quickroll.studies.race import StopRule
from quickroll.studies.sweep import sweep


def run(arguments: list[str]) -> int:
    options, flags = COMMANDS["sweep"].parse(arguments)
    rule = decode(StopRule, {name: flags.pop(name) for name in ("stop", "margin") if name in flags})
    with Display() as display:
        result = sweep(options.folder, Settings.from_flags(flags), options.watch, rule, display)
    if result is None:
        return 0
    curve, folder, verdict = result
    show(curve_table(curve))
    if verdict:
        say(verdict)
    say(f"Plot: {folder / 'sweep.png'}")
    return 0 if all(summary.complete for summary in curve.points.values()) else INCOMPLETE_STATUS
