"""Writing the papers' table as text."""

import csv
import io
import unicodedata
from collections.abc import Callable

from quickroll.core.records import PROGRESS
from quickroll.views.scores import literally, measure_text, never_a_formula
from quickroll.views.table.build import Figure, PaperTable

LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "-": "-{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "–": "--",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}


def figure_text(figure: Figure | None) -> str:
    if figure is None:
        return "–"
    doubt = "({:.1f}–{:.1f})".format(*figure.interval) if figure.spread is None else f"± {figure.spread:.1f}"
    return f"{figure.percent:.1f} {doubt}" + "†" * bool(figure.missing) + "‡" * figure.is_sample


def legend(table: PaperTable, best: str, tied: str) -> list[str]:
    figures = [figure for row in table.rows for figure in row.figures.values()]
    parts = ["Success in percent"]
    parts += ["± the standard deviation over seeds"] * any(figure.spread is not None for figure in figures)
    parts += ["with Wilson's 95% interval"] * any(figure.spread is None for figure in figures)
    marks = f" {best}: the best. {tied}: not shown to be worse." if any(figure.mark for figure in figures) else ""
    return [f"{', '.join(parts)}.{marks}", *table.notes]


def cells(table: PaperTable, plain: Callable[[str], str], marks: dict[str, str]) -> list[list[str]]:
    """With the headings first. `marks` has a format for each mark."""
    lines = [list(map(plain, table.headings + number_headings(table)))]
    for row in table.rows:
        figures = [row.figures.get(column) for column in table.columns]
        marked = [marks.get(one.mark if one else "", "{}").format(plain(figure_text(one))) for one in figures]
        progress = plain(measure_text(PROGRESS, figures[-1].progress if figures[-1] else None))
        lines.append([*map(plain, row.values), *marked, progress][: len(lines[0])])
    return lines


def number_headings(table: PaperTable) -> list[str]:
    """The progress is of the last column's episodes."""
    last = (row.figures.get(table.columns[-1]) for row in table.rows)
    return table.columns + ["Progress"] * any(figure and figure.progress is not None for figure in last)


def as_markdown(table: PaperTable) -> str:
    head, *body = cells(table, literally, {"best": "**{}**", "tied": "*{}*"})
    rule = ["---"] * len(table.headings) + ["---:"] * len(number_headings(table))
    lines = [f"| {' | '.join(line)} |" for line in (head, rule, *body)]
    return "\n".join(lines) + "".join(f"\n\n{literally(note)}" for note in legend(table, "Bold", "Italic")) + "\n"


def as_latex(table: PaperTable) -> str:
    """It needs no package."""
    head, *body = (
        f"{' & '.join(line)} \\\\"
        for line in cells(table, _latex, {"best": r"\textbf{{{}}}", "tied": r"\underline{{{}}}"})
    )
    caption = " ".join(map(_latex, legend(table, "Bold", "Underlined")))
    columns = "l" * len(table.headings) + "r" * len(number_headings(table))
    tabular = [f"\\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(
        [r"\begin{table}", r"\centering", f"\\caption[Success rates]{{{caption}}}", *tabular, "\\end{table}\n"]
    )


def _latex(text: str) -> str:
    """Plain LaTeX has no other alphabets, so their letters go by their code points."""
    letters = (
        letter for letter in unicodedata.normalize("NFD", " ".join(text.split())) if not unicodedata.combining(letter)
    )
    return "".join(LATEX.get(one) or (one if " " <= one <= "~" else f"U+{ord(one):04X}") for one in letters)


def as_csv(table: PaperTable) -> str:
    """A line for each figure, as a plot or a spreadsheet's pivot takes them."""
    output = io.StringIO()
    writer = csv.writer(output)
    names = "group pc_success sd_over_seeds ci95_low ci95_high n_seeds n_episodes n_missing sample mark avg_progress"
    writer.writerow([*map(never_a_formula, table.headings), *names.split()])
    for row in table.rows:
        for column, one in row.figures.items():
            rates = [value if value is None else round(value, 4) for value in (one.percent, one.spread, *one.interval)]
            counts = [
                len(row.seeds),
                one.n,
                one.missing,
                one.is_sample,
                one.mark,
                one.progress and round(one.progress, 4),
            ]
            writer.writerow([*map(never_a_formula, [*row.values, column]), *rates, *counts])
    return output.getvalue()
