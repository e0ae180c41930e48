"""`quickroll sweep`."""

from quickroll.cli.arguments import pop_settings, pop_switch, read
from quickroll.cli.display import Display, Table, say
from quickroll.cli.scores import episodes_cell, score_headings
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.reports.table.notes import INCOMPLETE_MARK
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

    metric = curve.metric
    table = Table(["Step", ""], score_headings(metric))
    for step, figure in curve.figures.items():
        mark = "best" if step == curve.best else "tied" if step in curve.tied else "dropped" * (step in curve.dropped)
        episodes = episodes_cell(curve.points[step].overall, metric)
        score = metric.text(figure.mean) + "†" * bool(figure.missing)
        table.add(str(step), mark, episodes, score, *metric.uncertainty_cells(figure.uncertainty), bold=mark == "best")
    table.show()
    if any(figure.missing for figure in curve.figures.values()):
        say(INCOMPLETE_MARK)
    if curve.best is not None:
        say(f"Best: step {curve.best}, whose run is in {curve.points[curve.best].run.folder}.")
    if curve.tied:
        say(f"Not significantly worse than the best: step {', '.join(map(str, curve.tied))}.")
    for note in filter(None, [*curve.conditions, *curve.notes, verdict]):
        say(note)
    say(f"Plot: {folder / 'sweep.png'}")
    return 0 if all(summary.complete for summary in curve.points.values()) else INCOMPLETE_STATUS
