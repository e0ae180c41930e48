"""Writing a paper's table as LaTeX that fits the page."""

import re
from collections.abc import Callable, Mapping, Sequence

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import printable
from quickroll.reports.escaping import escape_latex
from quickroll.reports.layout import TIED, Mark
from quickroll.reports.table.figures import Figure, PaperTable
from quickroll.reports.table.formats import CITED, difference_text, legend, score_text, text_table

COLUMN_WIDTH = 229  # In points: the narrowest column of the usual two-column styles.
TEXT_WIDTH = 397  # The 5.5 inches of CoRL, NeurIPS and ICLR.
CITATION = " (Author et al., 2025)"  # The widest usual form, for measuring.
# Each way of setting a table, the largest first: its commands, a digit's width, and the space beside a cell.
SIZES = (
    ("", 5, 6),
    (r"\small\setlength{\tabcolsep}{4pt}", 4.63, 4),
    (r"\footnotesize\setlength{\tabcolsep}{3pt}", 4.25, 3),
    (r"\scriptsize\setlength{\tabcolsep}{3pt}", 3.99, 3),
)
BOLD = "\0"  # It marks a cell that is measured as bold.
NARROW, WIDE = " .,:;'![]ijl", "±+−=%&mw"


def as_latex(table: PaperTable, booktabs: bool = False, label: str | None = None) -> str:
    """It needs no package but `booktabs`, if that is asked for. Columns that do not fit go into further blocks."""
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/-]+", label):
        raise QuickrollError(f"--label may hold letters, digits and ':._/-', as in tab:libero, and not '{label[:80]}'.")
    measured = _writer({name: _as_printed(source) for name, source in table.latex.items()}, str)
    for width, stacked in ((COLUMN_WIDTH, False), (TEXT_WIDTH, False), (TEXT_WIDTH, True)):
        as_printed = _rows(table, measured, str, {"best": f"{BOLD}{{}}"}, stacked)
        widths = [max(map(_digits, column)) for column in zip(*as_printed, strict=True)]
        size, blocks = _fitted(widths, len(table.headings), width)
        if len(blocks) == 1 and size not in (None, SIZES[-1][0]):
            break
    kind = "table" if width == COLUMN_WIDTH else "table*"  # In a paper of one column, the two are the same.
    marks: dict[Mark, str] = {"best": r"\textbf{{{}}}", "tied": r"{}\rlap{{" + escape_latex(TIED) + "}}"}
    rows = _rows(table, _writer(table.latex, escape_latex), escape_latex, marks, stacked)
    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
    title, *notes = map(escape_latex, legend(table))
    lines = [r"% This table needs \usepackage{booktabs}."] if booktabs else []
    lines += [f"% {' '.join(printable(aside).split())}" for aside in table.author_notes]
    lines += [f"\\begin{{{kind}}}", r"\centering", f"\\caption{{{table.options.latex_caption or title}}}"]
    if label:
        lines.append(f"\\label{{{label}}}")
    lines.append(r"\smallskip" + (SIZES[2][0] if size is None else size))
    for block in blocks:
        head, *body = (
            " & ".join(row[place] for place in (*range(len(table.headings)), *block)) + r" \\" for row in rows
        )
        if table.cited:
            body.insert(len(table.cited), middle)
        if block is not blocks[0]:
            lines.append(r"\par\medskip")
        lines += [f"\\begin{{tabular}}{{{'l' * len(table.headings)}{'r' * len(block)}}}", top, head, middle, *body]
        lines += [bottom, r"\end{tabular}"]
    if notes:
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {' '.join(notes)}}}")
    return "\n".join([*lines, f"\\end{{{kind}}}"]) + "\n"


def _writer(latex: Mapping[str, str], escape: Callable[[str], str]) -> Callable[[str], str]:
    """For a label or a heading. The braces keep the user's LaTeX from reaching beyond its cell."""
    sources = {name: f"{{{source}}}" if escape is escape_latex else source for name, source in latex.items()}
    sources |= {name + CITED: source + CITED for name, source in sources.items()}
    return lambda text: sources.get(text) or escape(text)


def _as_printed(source: str) -> str:
    """Return text that is about as wide as this LaTeX."""
    cited = re.sub(r"~?\\cite\w*(\[.*?\])*\{.*?\}", CITATION, source)
    return re.sub(r"[${}^_]", "", re.sub(r"\\[A-Za-z]+(?![{A-Za-z])", "m", cited)).replace("\\", "")


def _rows(
    table: PaperTable,
    name: Callable[[str], str],
    number: Callable[[str], str],
    marks: Mapping[Mark, str],
    stacked: bool,
) -> list[list[str]]:
    """A row's differences from the baseline go on a line below it. If it is `stacked`, so do its intervals."""

    def halves(figure: Figure | None) -> tuple[str, str]:
        text = score_text(figure).replace("-", "−")
        score, bracket, interval = text.partition("(") if stacked else (text, "", "")
        return score.strip(), bracket + interval

    laid_out, n_labels = text_table(table, lambda figure: halves(figure)[0]), len(table.headings)
    rows = [list(map(name, laid_out.headings))]
    for line, row in zip([*(None for _ in table.cited), *table.lines], laid_out.rows, strict=True):
        rows.append([*map(name, row.cells[:n_labels]), *laid_out.written(row, number, marks)[n_labels:]])
        figures = [line.figures.get(title) if line else None for title in table.shown]
        below = [[halves(one)[1] for one in figures], list(map(difference_text, figures))]
        rows += [[*[""] * n_labels, *map(number, own)] for own in below if any(own)]
    return rows


def _digits(cell: str) -> float:
    """Estimate a cell's width in Computer Modern, in digits."""
    text = cell.removeprefix(BOLD)
    plain = sum(
        0.56 if one in NARROW else 1.56 if one in WIDE or one.isupper() else 0.8 if one in "()" else 1 for one in text
    )
    return plain * (1.15 if text != cell else 1)


def _fitted(widths: Sequence[float], n_headings: int, room: int) -> tuple[str | None, list[list[int]]]:
    """Return the largest size at which the table is one block. If there is none, split it for the third size."""
    for size, digit, space in SIZES:
        if sum(width * digit + 2 * space for width in widths) <= room:
            return size, [list(range(n_headings, len(widths)))]
    _, digit, space = SIZES[2]
    points = [width * digit + 2 * space for width in widths]
    blocks = [[n_headings]]
    for place in range(n_headings + 1, len(widths)):
        if sum(points[one] for one in (*range(n_headings), *blocks[-1], place)) > room:
            blocks.append([])
        blocks[-1].append(place)
    return None, blocks
