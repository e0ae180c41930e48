"""`quickroll sweep`."""

from quickroll.cli.arguments import pop_switch, read
from quickroll.cli.display import Display, console
from quickroll.cli.scores import new_table, tally_cells
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.core.settings import Settings
from quickroll.workflows.sweeping import sweep


def run(arguments: list[str]) -> int:
    flags, (train_dir,) = read(arguments, "sweep TRAIN_DIR --env.type=NAME", 1, 1)
    watch = pop_switch(flags, "watch")
    with Display() as display:
        curve, folder = sweep(train_dir, Settings.from_flags(flags), watch, display)

    table = new_table(["Step", ""], ["Successes", "Rate", "95% interval"])
    for step, summary in curve.points.items():
        mark = (
            "best" if step == curve.best else "tied" if step in curve.tied else "" if summary.complete else "incomplete"
        )
        table.add_row(str(step), mark, *tally_cells(summary.overall), style="bold" if mark == "best" else None)
    console().print(table)
    if curve.best is not None:
        print(f"Best: step {curve.best}, whose run is in {curve.points[curve.best].run.folder}.")
        if curve.tied:
            print(f"These episodes cannot tell it from: {', '.join(map(str, curve.tied))}.")
    print(f"Plot: {folder / 'sweep.png'}")
    return 0 if all(summary.complete for summary in curve.points.values()) else INCOMPLETE_STATUS
