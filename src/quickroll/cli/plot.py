"""`quickroll plot`."""

from quickroll.cli.display import say
from quickroll.cli.parser import COMMANDS
from quickroll.cli.table import read_options
from quickroll.interfaces.errors import INCOMPLETE_STATUS, QuickrollError
from quickroll.reports.comparability import read_varied
from quickroll.reports.plot.drawing import draw, format_of, write_picture
from quickroll.reports.plot.series import PlotOptions, make_plot
from quickroll.reports.table.finding import given_runs


def run(arguments: list[str]) -> int:
    options, _ = COMMANDS["plot"].parse(arguments)
    if not options.output:
        raise QuickrollError("Name the file to write, as in --output=curve.pdf.")
    format_of(options.output)
    chosen = read_options(PlotOptions, options)
    found = given_runs(options.folders, options.row, options.all)
    plot = make_plot(found.entries, chosen, read_varied(options.vary))
    write_picture(picture := draw(plot), plot, options.output)
    for line in (plot.caption, *plot.notes, *plot.author_notes, *found.notes):
        say(line)
    say(f"Wrote {options.output}, which is {picture.get_figwidth():g} inches wide.")
    return 0 if all(entry.run.complete for entry in found.entries) and not found.unstarted else INCOMPLETE_STATUS
