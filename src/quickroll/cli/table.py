"""`quickroll table`."""

import sys
from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from quickroll.cli.display import emit, show
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import INCOMPLETE_STATUS, QuickrollError
from quickroll.interfaces.notices import printable
from quickroll.process.files import write_whole
from quickroll.reports.comparability import read_varied
from quickroll.reports.table.figures import PaperTable, TableOptions, paper_table
from quickroll.reports.table.finding import given_runs
from quickroll.reports.table.formats import as_csv, as_markdown, legend, text_table
from quickroll.reports.table.latex import as_latex
from quickroll.settings.decoding import decode
from quickroll.settings.flags import split_values

SUFFIXES = {".tex": "latex", ".md": "markdown", ".csv": "csv"}


def run(arguments: list[str]) -> int:
    options, _ = COMMANDS["table"].parse(arguments)
    chosen = read_options(TableOptions, options)
    kind = _format(options)
    found = given_runs(options.folders, options.row, options.all)
    table = paper_table(found.entries, chosen, read_varied(options.vary))
    table.author_notes.extend(found.notes)
    if kind == "text" or options.output:
        print_table(table)
    if kind != "text":
        document = (
            as_latex(table, options.booktabs, options.label)
            if kind == "latex"
            else as_csv(table)
            if kind == "csv"
            else as_markdown(table)
        )
        if options.output:
            write_whole(options.output, document)
        emit(printable(f"Wrote {options.output}\n") if options.output else document)
    if kind == "csv" and not options.output:
        for note in (*table.notes, *table.author_notes):
            print(printable(note), file=sys.stderr)
    return 0 if table.complete and not found.unstarted else INCOMPLETE_STATUS


def read_options[T](kind: type[T], options: Namespace) -> T:
    given: dict[str, Any] = {field.name: getattr(options, field.name) for field in fields(kind)}  # type: ignore[arg-type]
    lists = {name: given.pop(name) for name in ("rename", "latex")}
    for name in given.keys() & {"order", "columns"}:
        lists[name] = [word for text in given.pop(name) for word in split_values(text)]
    return replace(decode(kind, given), **lists)  # type: ignore[type-var]


def _format(options: Namespace) -> str:
    for_latex = options.booktabs or options.label is not None
    implied = SUFFIXES.get(options.output.suffix.lower(), "") if options.output else None
    if implied is not None and (not implied or options.format not in (None, implied)):
        raise QuickrollError("--output takes a file ending in .tex, .md or .csv, which then sets the --format.")
    kind: str = (
        implied or options.format or ("latex" if for_latex or options.latex or options.latex_caption else "text")
    )
    if for_latex and kind != "latex":
        raise QuickrollError("--booktabs and --label are for LaTeX. Drop them, or pass --format=latex.")
    return kind


def print_table(table: PaperTable) -> None:
    show(replace(text_table(table), notes=legend(table, "*") + table.author_notes), whole=True)
