"""`quickroll sweep`."""

from quickroll.cli.arguments import pop_settings, pop_switch, read
from quickroll.cli.display import Display, Table, say
from quickroll.cli.scores import tally_cells
from quickroll.core.errors import INCOMPLETE_STATUS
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
    curve, folder = result

    table = Table(["Step", ""], ["Successes", "Rate", "95% interval"])
    for step, summary in curve.points.items():
        mark = "best" if step == curve.best else "tied" if step in curve.tied else ""
        mark = "dropped" if step in curve.dropped else mark
        table.add(str(step), mark, *tally_cells(summary.overall), bold=mark == "best")
    table.show()
    for step, summary in curve.points.items():
        if not summary.complete:
            say(f"Step {step}: {summary.gap}")
    if curve.best is None:
        say("No checkpoint is named the best, since the missing episodes could change which. Run the command again.")
    else:
        say(f"Best: step {curve.best}, whose run is in {curve.points[curve.best].run.folder}.")
        if curve.tied:
            say(f"These episodes cannot tell it from: {', '.join(map(str, curve.tied))}.")
    if curve.verdict:
        say(curve.verdict)
    say(f"Plot: {folder / 'sweep.png'}")
    return 0 if all(summary.complete for summary in curve.points.values()) else INCOMPLETE_STATUS
