"""A paper's table and curves, from Python."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quickroll.api.runs import Run
from quickroll.interfaces.errors import unknown
from quickroll.reports.comparability import read_varied
from quickroll.reports.layout import as_html
from quickroll.reports.plot.series import PlotOptions, make_plot
from quickroll.reports.table.figures import PaperTable, TableOptions, paper_table
from quickroll.reports.table.finding import Found, find_runs, paths_for
from quickroll.reports.table.formats import as_csv, as_markdown, legend, text_table
from quickroll.reports.table.latex import as_latex
from quickroll.settings.decoding import decode, decode_value
from quickroll.settings.flags import split_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Runs = Run | str | os.PathLike[str] | Sequence[Run | str | os.PathLike[str]]


class Table:
    """What `table` returns. A notebook displays it, and `print` gives its Markdown."""

    def __init__(self, table: PaperTable) -> None:
        self._table = table

    @property
    def complete(self) -> bool:
        """Whether every episode that its runs asked for has finished."""
        return self._table.complete

    def latex(self, booktabs: bool = False, label: str | None = None) -> str:
        """Return the LaTeX, with booktabs' rules and a `\\label` if you ask for them."""
        return as_latex(self._table, booktabs, label)

    def markdown(self) -> str:
        """Return the table and its notes as Markdown."""
        return as_markdown(self._table)

    def csv(self) -> str:
        """Return a line for each figure. `pandas.read_csv(io.StringIO(table.csv()))` makes a data frame."""
        return as_csv(self._table)

    def __repr__(self) -> str:
        return self.markdown()

    def _repr_html_(self) -> str:
        return as_html(replace(text_table(self._table), notes=legend(self._table) + self._table.author_notes))


def table(*runs: Runs, rows: Mapping[str, Runs] | None = None, **options: Any) -> Table:
    """Make the table that `quickroll table` prints.

    ```python
    table = quickroll.table("out", published="published.yaml", rename={"libero_10": "Long"}, decimals=0)
    Path("table.tex").write_text(table.latex(booktabs=True))
    ```

    Args:
        *runs: Each is a `Run`, or the folder of a run, a study or a sweep. A folder may have wildcards.
        rows: The runs of each named row, as with `--row`.
        **options: The command's other flags. `rename` and `latex` are mappings, and `columns`, `order` and `vary` are
            lists.

    Raises:
        QuickrollError: If a folder cannot be read, or an option is wrong.
    """
    found, varied = _find(runs, rows, options)
    made = paper_table(found.entries, _read(TableOptions, options), varied)
    made.author_notes.extend(found.notes)
    return Table(made)


def plot(
    *runs: Runs, rows: Mapping[str, Runs] | None = None, output: str | os.PathLike[str] | None = None, **options: Any
) -> "Figure":
    """Draw the curves of `quickroll plot`, and return the Matplotlib figure, which a notebook displays.

    ```python
    figure = quickroll.plot("out", panels=True, output="curves.pdf")
    ```

    The caption and the notes go to the logger `quickroll`.

    Args:
        *runs: As for `table`.
        rows: The runs of each named curve.
        output: A PDF, SVG or PNG file to write.
        **options: The command's other flags, as for `table`.

    Raises:
        QuickrollError: If a folder cannot be read, an option is wrong, or nothing varies.
    """
    from quickroll.reports.plot.drawing import draw, write_picture  # Matplotlib takes half a second to import.

    found, varied = _find(runs, rows, options)
    picture = draw(made := make_plot(found.entries, _read(PlotOptions, options), varied))
    if output is not None:
        write_picture(picture, made, Path(output).expanduser())
    logger = logging.getLogger("quickroll")
    logger.info("%s", " ".join([made.caption, *made.notes]))
    for note in (*made.author_notes, *found.notes):
        logger.warning("%s", note)
    return picture


def _find(
    runs: Sequence[Runs], rows: Mapping[str, Runs] | None, options: dict[str, Any]
) -> tuple[Found, frozenset[str]]:
    """It takes the options that choose the runs out of `options`."""
    paths = []
    for name, own in [*(rows or {}).items(), *(("", own) for own in runs)]:
        for one in [own] if isinstance(own, Run | str | os.PathLike) else own:
            paths += [(path, str(name)) for path in paths_for(one.output_dir if isinstance(one, Run) else Path(one))]
    return find_runs(paths, bool(options.pop("all", False))), read_varied(_words(options.pop("vary", ())))


def _words(given: str | Sequence[str]) -> list[str]:
    return split_values(given) if isinstance(given, str) else list(map(str, given))


def _read[T: (TableOptions, PlotOptions)](kind: type[T], options: dict[str, Any]) -> T:
    known: list[str] = [field.name for field in fields(kind)]
    if wrong := options.keys() - set(known):
        raise unknown("option", min(wrong), [*known, "rows", "vary", "all"])
    lists: dict[str, Any] = {name: _words(options.pop(name) or ()) for name in options.keys() & {"order", "columns"}}
    for name in options.keys() & {"rename", "latex"}:
        mapping = decode_value(dict[str, str], options.pop(name) or {}, name)
        lists[name] = [f"{old}={new}" for old, new in mapping.items()]
    return replace(decode(kind, options), **lists)
