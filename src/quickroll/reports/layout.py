"""A table of text, as every command lays it out before it is written for the terminal, Markdown, LaTeX or a page."""

import html
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from quickroll.reports.escaping import escape_markdown

type Mark = Literal["best", "tied", ""]

# Each follows its figure, in every format.
TIED, SAMPLE, INCOMPLETE = "†", "‡", "§"


class TextRow(NamedTuple):
    cells: list[str]
    bold: bool
    marks: list[Mark]  # Of its first numbers.


@dataclass
class TextTable:
    labels: list[str]  # The headings of the columns that name a row.
    numbers: list[str]  # The headings of the rest, which are set to the right.
    notes: list[str] = field(default_factory=list)
    rows: list[TextRow] = field(default_factory=list)

    @property
    def headings(self) -> list[str]:
        return [*self.labels, *self.numbers]

    def add(self, *cells: str, bold: bool = False, marks: Iterable[Mark] = ()) -> None:
        self.rows.append(TextRow(list(cells), bold, list(marks)))

    def written(self, row: TextRow, escape: Callable[[str], str], mark_formats: Mapping[Mark, str]) -> list[str]:
        """Return the row's cells, escaped and marked for one format."""
        cells = list(map(escape, row.cells))
        for place, mark in enumerate(row.marks, len(self.labels)):
            cells[place] = mark_formats.get(mark, "{}").format(cells[place])
        return cells


def markdown(table: TextTable) -> str:
    lines = [list(map(escape_markdown, table.headings)), ["---"] * len(table.labels) + ["---:"] * len(table.numbers)]
    for row in table.rows:
        cells = table.written(row, escape_markdown, {"best": "**{}**", "tied": "{}" + TIED})
        lines.append([f"**{cell}**" if row.bold and cell else cell for cell in cells])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([grid, *map(escape_markdown, table.notes)]) + "\n"


def as_html(table: TextTable, title: str = "") -> str:
    """Write the table for a notebook. The classes keep it from reading a `$` in a name as mathematics."""

    def line(cells: list[str], tag: str, bold: bool = False) -> str:
        sides = ["left"] * len(table.labels) + ["right"] * len(table.numbers)
        inner = (f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in zip(sides, cells, strict=False))
        return f"""<tr{' style="font-weight:bold"' if bold else ""}>{"".join(inner)}</tr>"""

    marks: dict[Mark, str] = {"best": "<b>{}</b>", "tied": "{}" + TIED}
    rows = "".join(line(table.written(row, html.escape, marks), "td", row.bold) for row in table.rows)
    grid = f"<table><thead>{line(list(map(html.escape, table.headings)), 'th')}</thead><tbody>{rows}</tbody></table>"
    heading = f"<p><b>{html.escape(title)}</b></p>" if title else ""
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{grid}{notes}</div>'
