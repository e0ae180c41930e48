"""`quickroll sweep`."""

from quickroll.cli.arguments import pop_settings, pop_switch, read
from quickroll.cli.display import Display, say, show
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.reports.table.curve import curve_table
from quickroll.settings.options import Settings
from quickroll.studies.race import StopRule
from quickroll.studies.sweep import sweep


def run(arguments: list[str]) -> int:
    flags, (train_dir,) = read(arguments, "sweep TRAIN_DIR --env.type=NAME", 1, 1)
    watch = pop_switch(flags, "watch")
    rule = pop_settings(StopRule, flags)
    with Display() as display:
        result = sweep(train_dir, Settings.from_flags(flags), watch, rule, display)
    if result is None:
        return 0
    curve, folder, verdict = result
    show(curve_table(curve))
    if verdict:
        say(verdict)
    say(f"Plot: {folder / 'sweep.png'}")
    return 0 if all(summary.complete for summary in curve.points.values()) else INCOMPLETE_STATUS
