"""`quickroll study`."""

from quickroll.cli.display import Display, say
from quickroll.cli.parser import COMMANDS
from quickroll.cli.table import print_table
from quickroll.interfaces.errors import INCOMPLETE_STATUS
from quickroll.reports.pages.study import STUDY_PAGE
from quickroll.studies.design import read_design
from quickroll.studies.study import study


def run(arguments: list[str]) -> int:
    options, flags = COMMANDS["study"].parse(arguments)
    design = read_design(flags, options.vary)
    with Display() as display:
        result = study(design, display)
    if result is None:
        return 0
    print_table(result.table)
    if result.race.verdict:
        say(result.race.verdict)
    say(f"Page: {result.folder / STUDY_PAGE}\n`quickroll table {result.folder} --format=latex` writes it for a paper.")
    return 0 if result.table.complete else INCOMPLETE_STATUS
