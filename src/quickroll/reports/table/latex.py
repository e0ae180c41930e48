"""Writing a paper's table as LaTeX that fits the page."""

import re
from collections.abc import Callable, Mapping, Sequence

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import printable
from quickroll.reports.escaping import escape_latex
from quickroll.reports.layout import Mark
from quickroll.reports.table.figures import Figure, PaperTable
from quickroll.reports.table.formats import difference_text, legend, score_text, text_table

TEXT_WIDTH = 397  # In points: the 5.5 inches of CoRL, NeurIPS and ICLR.
# Each way of setting a table, the largest first: its commands, a digit's width, and the space beside a cell.
SIZES = (
    ("", 5, 6),
    (r"\small\setlength{\tabcolsep}{4pt}", 4.63, 4),
    (r"\footnotesize\setlength{\tabcolsep}{3pt}", 4.25, 3),
    (r"\scriptsize\setlength{\tabcolsep}{3pt}", 3.99, 3),
)
BOLD = "\0"  # It marks a cell that is measured as bold.
NARROW, WIDE = " .,:;'![]ijl", "±+−≈=%&mw"


def as_latex(table: PaperTable, booktabs: bool = False, label: str | None = None) -> str:
    """It needs no package but `booktabs`, if that is asked for. Columns that do not fit go into further blocks."""
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/-]+", label):
        raise QuickrollError(f"--label may hold letters, digits and ':._/-', as in tab:libero, and not '{label[:80]}'.")
    for stacked in (False, True):
        as_printed = _rows(table, str, {"best": f"{BOLD}{{}}", "tied": "≈{}"}, stacked)
        widths = [max(map(_digits, column)) for column in zip(*as_printed, strict=True)]
        size, blocks = _fitted(widths, len(table.headings))
        if len(blocks) == 1 and size != SIZES[-1][0]:
            break
    rows = _rows(table, escape_latex, {"best": r"\textbf{{{}}}", "tied": r"$^{{\approx}}${}"}, stacked)
    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
    lines = [r"% This table needs \usepackage{booktabs}."] if booktabs else []
    lines += [f"% {' '.join(printable(aside).split())}" for aside in table.author_notes]
    lines += [r"\begin{table}", r"\centering", f"\\caption[Scores]{{{' '.join(map(escape_latex, legend(table)))}}}"]
    if label:
        lines.append(f"\\label{{{label}}}")
    if size:
        lines.append(size)
    for block in blocks:
        head, *body = (
            " & ".join(row[place] for place in (*range(len(table.headings)), *block)) + r" \\" for row in rows
        )
        if block is not blocks[0]:
            lines.append(r"\par\medskip")
        lines += [f"\\begin{{tabular}}{{{'l' * len(table.headings)}{'r' * len(block)}}}", top, head, middle, *body]
        lines += [bottom, r"\end{tabular}"]
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _rows(table: PaperTable, plain: Callable[[str], str], marks: Mapping[Mark, str], stacked: bool) -> list[list[str]]:
    """A row's differences from the baseline go on a line below it. If it is `stacked`, so do its intervals."""

    def halves(figure: Figure | None) -> tuple[str, str]:
        text = score_text(figure).replace("-", "−")
        score, bracket, interval = text.partition("(") if stacked else (text, "", "")
        return score.strip(), bracket + interval

    laid_out = text_table(table, lambda figure: halves(figure)[0])
    rows = [list(map(plain, laid_out.headings))]
    before, after = [""] * len(table.headings), [""] * (len(laid_out.numbers) - len(table.columns))
    for line, row in zip(table.lines, laid_out.rows, strict=True):
        figures = [line.figures.get(column) for column in table.columns]
        below = [[halves(figure)[1] for figure in figures], list(map(difference_text, figures))]
        rows += [
            laid_out.written(row, plain, marks),
            *([*before, *map(plain, own), *after] for own in below if any(own)),
        ]
    return rows


def _digits(cell: str) -> float:
    """Estimate a cell's width in Computer Modern, in digits."""
    text = cell.removeprefix(BOLD)
    plain = sum(
        0.56 if one in NARROW else 1.56 if one in WIDE or one.isupper() else 0.8 if one in "()" else 1 for one in text
    )
    return plain * (1.15 if text != cell else 1)


def _fitted(widths: Sequence[float], n_headings: int) -> tuple[str, list[list[int]]]:
    """Return the largest size at which the table is one block. If there is none, split it at a size that reads well."""
    for size, digit, space in SIZES:
        if sum(width * digit + 2 * space for width in widths) <= TEXT_WIDTH:
            return size, [list(range(n_headings, len(widths)))]
    size, digit, space = SIZES[2]
    points = [width * digit + 2 * space for width in widths]
    blocks = [[n_headings]]
    for place in range(n_headings + 1, len(widths)):
        if sum(points[one] for one in (*range(n_headings), *blocks[-1], place)) > TEXT_WIDTH:
            blocks.append([])
        blocks[-1].append(place)
    return size, blocks
