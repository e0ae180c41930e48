"""`quickroll table`."""

import sys
from dataclasses import dataclass
from typing import Literal

from quickroll.cli.arguments import read
from quickroll.cli.display import Table, emit, say
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.core.wording import count, printable
from quickroll.settings.decoding import decode
from quickroll.views.table.build import PaperTable, paper_table, read_runs
from quickroll.views.table.formats import as_csv, as_latex, as_markdown, cells, legend, number_headings

FORMATS = {"markdown": as_markdown, "md": as_markdown, "latex": as_latex, "tex": as_latex, "csv": as_csv}


@dataclass(frozen=True)
class Options:
    format: Literal["text", "markdown", "md", "latex", "tex", "csv"] = "text"
    by: Literal["group", "perturbation", "difficulty"] | None = None


def run(arguments: list[str]) -> int:
    flags, folders = read(arguments, "table FOLDER [FOLDER ...]", 1, None)
    options = decode(Options, flags)
    runs, unstarted = read_runs(folders)
    table = paper_table(runs, options.by)
    if unstarted:
        table.notes.append(
            f"Left out: {count(len(unstarted), 'cell')} that did not begin, such as {unstarted[0].name}."
        )
    if options.format == "text":
        print_table(table)
    else:
        emit(FORMATS[options.format](table))
    for note in table.notes if options.format == "csv" else []:
        print(printable(note), file=sys.stderr)
    return 0 if table.complete and not unstarted else INCOMPLETE_STATUS


def print_table(table: PaperTable) -> None:
    _, *body = cells(table, str, {"best": "* {}", "tied": "~ {}"})
    shown = Table(table.headings, number_headings(table))
    for line in body:
        shown.add(*line)
    shown.show(whole=True)
    say("\n".join(legend(table, "*", "~")))
