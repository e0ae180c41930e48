"""`quickroll table`."""

import sys
from dataclasses import fields, replace
from pathlib import Path

from quickroll.cli.display import emit, show
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import INCOMPLETE_STATUS, QuickrollError
from quickroll.interfaces.notices import printable
from quickroll.reports.comparability import read_varied
from quickroll.reports.table.figures import PaperTable, TableOptions, paper_table
from quickroll.reports.table.finding import expand, find_runs
from quickroll.reports.table.formats import as_csv, as_markdown, legend, text_table
from quickroll.reports.table.latex import as_latex
from quickroll.settings.decoding import decode


def run(arguments: list[str]) -> int:
    options, _ = COMMANDS["table"].parse(arguments)
    if not options.folders and not options.row:
        raise QuickrollError("A folder is missing from the command. Usage: quickroll table FOLDER [FOLDER ...]")
    named = [one for text in options.row for one in _named_row(text)]
    layout = decode(TableOptions, {field.name: getattr(options, field.name) for field in fields(TableOptions)})
    for_latex = options.booktabs or options.label is not None
    kind = options.format or ("latex" if for_latex else "text")
    if for_latex and kind != "latex":
        raise QuickrollError("--booktabs and --label are for LaTeX. Drop them, or pass --format=latex.")
    found = find_runs([*named, *((folder, "") for folder in options.folders)], options.all)
    table = paper_table(found.entries, layout, read_varied(options.vary))
    table.author_notes.extend(found.notes)
    if kind == "text":
        print_table(table)
    elif kind == "csv":
        emit(as_csv(table))
        for note in (*table.notes, *table.author_notes):
            print(printable(note), file=sys.stderr)
    else:
        emit(as_markdown(table) if kind == "markdown" else as_latex(table, options.booktabs, options.label))
    return 0 if table.complete and not found.unstarted else INCOMPLETE_STATUS


def _named_row(text: str) -> list[tuple[Path, str]]:
    """The name may hold an equals sign, as in "k=10", so the folders begin after the first one that finds any."""
    words = text.split("=")
    cuts = [("=".join(words[:cut]).strip(), "=".join(words[cut:]).strip()) for cut in range(1, len(words))]
    rows = [[(path, name) for path in expand(folders)] for name, folders in cuts if name and folders]
    if not rows:
        raise QuickrollError(f"--row takes a name and its runs, as in --row 'Ours=runs/a,runs/b', not '{text[:80]}'.")
    return next((row for row in rows if row and row[0][0].exists()), rows[-1])


def print_table(table: PaperTable) -> None:
    show(replace(text_table(table), notes=legend(table, "*", "~") + table.author_notes), whole=True)
