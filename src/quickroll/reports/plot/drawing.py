"""Drawing a plot at the size that it has in print, so that it can be read at a column's width and in grey."""

import io
import itertools
import math
import re
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import printable
from quickroll.process.files import write_whole
from quickroll.reports.plot.series import Place, Plot
from quickroll.reports.table.figures import Figure

FORMATS = ("pdf", "svg", "png")
COLUMN, PAGE, NARROWEST_PANEL = 3.25, 6.75, 1.3  # In inches.
# Okabe and Ito's colours, dark and light in turn. No two curves have the same marker and dashes.
COLOURS = ("#003f6b", "#d55e00", "#009e73", "#000000", "#cc79a7", "#56b4e9", "#e69f00")
MARKERS = "os^DvPX*"
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2.2, 2.2))
MOST_MARKERS = 12
LETTER = 0.056  # The mean width of one in the legend, in inches.
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.usetex": False,
    "text.parse_math": True,
    "pdf.fonttype": 42,  # Publishers' checkers refuse Type 3 fonts.
    "svg.hashsalt": "quickroll",
    "savefig.bbox": None,
}


class Picture(Canvas):
    """A notebook shows it whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=160)
        return image.getvalue()


def format_of(file: Path) -> str:
    if (kind := file.suffix.lower().removeprefix(".")) not in FORMATS:
        raise QuickrollError(f"--output takes a file ending in .pdf, .svg or .png, as in curve.pdf, not '{file}'.")
    return kind


def write_picture(picture: Canvas, plot: Plot, file: Path) -> None:
    """The file has the caption and the conditions as its description, and no date that would show in a diff."""
    kind, image, words = format_of(file), io.BytesIO(), printable(" ".join([plot.caption, *plot.notes]))
    metadata = {
        "pdf": {"Subject": words, "CreationDate": None},
        "svg": {"Description": words, "Date": None},
        "png": {"Description": words},
    }
    with matplotlib.rc_context(STYLE):
        picture.savefig(image, format=kind, dpi=300, metadata=metadata[kind])
    write_whole(file, image.getvalue())


@matplotlib.rc_context(STYLE)
def draw(plot: Plot) -> Canvas:
    n_panels = len(plot.panels)
    width = plot.options.width or (COLUMN if n_panels < 3 else PAGE)
    n_rows = math.ceil(n_panels / max(1, int(width / NARROWEST_PANEL)))
    n_columns = math.ceil(n_panels / n_rows)
    letters = int((width - 0.5) / LETTER)
    keys = {key: text if "$" in text else textwrap.fill(text, letters) for key, text in _legend(plot).items()}
    legend_columns = _legend_columns(list(keys.values()), width)
    height = n_rows * min(2.6, max(1.35, 0.56 * width / n_columns)) + 0.3 + 0.15 * math.ceil(len(keys) / legend_columns)
    picture = Picture(figsize=(width, height), layout="constrained")
    grid = picture.subplots(n_rows, n_columns, sharey=plot.metric.is_bounded, squeeze=False)
    places = list(dict.fromkeys(at for curves in plot.panels.values() for own in curves.values() for at in own))
    for axes, (title, curves) in zip(grid.flat, plot.panels.items(), strict=False):
        _draw_panel(axes, plot, curves, [place for place in places if place is not None], width / n_columns)
        if n_panels > 1:
            axes.set_title(_text(title, plot))
    for axes in grid.flat[n_panels:]:
        axes.set_visible(False)
    for axes in grid[:, 0]:
        axes.set_ylabel(_text(plot.y_title, plot))
    (picture.supxlabel if n_panels > 1 else grid[0, 0].set_xlabel)(_text(plot.x_title, plot))
    if keys:
        spacing = {"handlelength": 2.8, "columnspacing": 1, "handletextpad": 0.5, "borderpad": 0, "labelspacing": 0.3}
        picture.legend(keys, keys.values(), loc="outside upper center", ncols=legend_columns, frameon=False, **spacing)
    return picture


def _look(number: int) -> dict[str, Any]:
    colour, dashes = COLOURS[number % len(COLOURS)], DASHES[number % len(DASHES)]
    return {
        "color": colour,
        "linestyle": (0, dashes) if dashes else "-",
        "linewidth": 1.2,
        "marker": MARKERS[number % len(MARKERS)],
        "markersize": 4,
        "markeredgewidth": 0.8,
        "markerfacecolor": "white" if number % 2 else colour,
    }


def _legend(plot: Plot) -> dict[Any, str]:
    keys: dict[Any, str] = {}
    for number, name in enumerate(plot.curves):
        places = {place for curves in plot.panels.values() for place in curves[name]}
        look = _look(number)
        if places == {None}:
            look["marker"] = ""
        elif any(isinstance(place, str) for place in places):
            look["linestyle"] = ""
        if name:
            keys[Line2D([], [], **look)] = _text(name, plot)
    if any(figure.outcomes.missing for figure in plot.figures):
        keys[Line2D([], [], color="black", marker="x", markersize=7, linestyle="")] = "incomplete"
    if plot.band_title:
        keys[Patch(facecolor="0.88", edgecolor="0.45", linewidth=0.4)] = plot.band_title
    return keys


def _legend_columns(labels: list[str], width: float) -> int:
    """Return the fewest columns that give the fewest rows within the width. A legend is filled column by column."""
    for n_rows in range(1, len(labels) + 1):
        columns = [labels[start : start + n_rows] for start in range(0, len(labels), n_rows)]
        is_as_filled = math.ceil(len(labels) / len(columns)) == n_rows
        if is_as_filled and sum(0.4 + LETTER * max(map(len, column)) for column in columns) <= width:
            return len(columns)
    return 1


def _draw_panel(
    axes: Axes, plot: Plot, curves: dict[str, dict[Place, Figure]], places: list[float | str], width: float
) -> None:
    """Numbers are joined by lines within a band. Other values stand side by side, each with its bar."""
    scale, are_words = plot.metric.scale, any(isinstance(place, str) for place in places)
    for number, points in enumerate(curves.values()):
        look = _look(number)
        aside = 0.5 * (number - (len(curves) - 1) / 2) / len(curves)
        shade = {"color": look["color"], "alpha": 0.13, "linewidth": 0}
        if level := points.get(None):
            axes.axhline(scale * level.outcomes.mean, **look).set_marker("")
            if band := plot.band(level):
                axes.axhspan(scale * band[0], scale * band[1], **shade)
        own = {place: figure for place, figure in points.items() if place is not None}
        xs = [places.index(place) + aside if isinstance(place, str) else place for place in own]
        ys = [scale * figure.outcomes.mean for figure in own.values()]
        low, high = ([scale * (plot.band(one) or (math.nan,) * 2)[end] for one in own.values()] for end in (0, 1))
        if are_words or len(xs) == 1:
            axes.vlines(xs, low, high, color=look["color"], linewidth=0.8)
            look["linestyle"] = ""
        else:
            axes.fill_between(xs, low, high, **shade)
            for edge in (low, high):  # In grey, these tell whose band is whose.
                axes.plot(xs, edge, color=look["color"], linestyle=look["linestyle"], linewidth=0.35, alpha=0.7)
        axes.plot(xs, ys, **look, markevery=math.ceil(len(xs) / MOST_MARKERS) or 1, clip_on=False, zorder=3)
        partial = [(x, y) for x, y, figure in zip(xs, ys, own.values(), strict=True) if figure.outcomes.missing]
        if partial:
            axes.plot(*zip(*partial, strict=True), "x", color="black", markersize=7, clip_on=False, zorder=4)
    if plot.metric.in_percent:
        axes.set_ylim(0, 100)
    axes.grid(axis="y", color="0.9", linewidth=0.4)
    axes.set_axisbelow(True)
    _set_ticks(axes, plot, places, width)


def _set_ticks(axes: Axes, plot: Plot, places: list[float | str], width: float) -> None:
    numbers = sorted(place for place in places if isinstance(place, float))
    if plot.options.log and not (numbers and numbers[0] > 0):
        raise QuickrollError(f"--log needs numbers above 0, and {plot.x_title} has {(numbers or places)[0]}. Drop it.")
    if not numbers:
        is_crowded = 0.065 * len(places) * max(len(str(place)) for place in places) > width - 0.5
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(range(len(places)), [_text(str(place), plot) for place in places], **slant)
        axes.set_xlim(-0.5, len(places) - 0.5)
        return
    if plot.options.log:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    spots = list(map(math.log, numbers)) if plot.options.log else numbers
    closest = min((b - a for a, b in itertools.pairwise(spots)), default=0)
    if closest * (width - 0.5) >= 0.3 * (spots[-1] - spots[0]):  # Each value's label has room.
        axes.set_xticks(numbers)
    elif plot.options.log:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if numbers[-1] / numbers[0] <= 10 * width else (1,)))
    else:
        whole = all(number.is_integer() for number in numbers)
        axes.xaxis.set_major_locator(MaxNLocator(max(3, min(6, int(width / 0.5))), integer=whole, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if numbers[-1] >= 5000 else "{x:g}")


def _text(name: str, plot: Plot) -> str:
    """Of the user's LaTeX, the mathematics is set and a citation is dropped. All other text stays text."""
    if name not in plot.latex:
        return printable(name).replace("$", r"\$")
    parts = re.split(r"((?<!\\)\$.*?(?<!\\)\$)", re.sub(r"~?\\cite\w*(\[.*?\])*\{.*?\}", "", plot.latex[name]))
    for place, part in enumerate(parts):
        if place % 2 == 0:
            words = re.sub(r"\\[A-Za-z]+\s*|(?<!\\)[{}]", "", part.replace("~", " "))
            parts[place] = re.sub(r"\\([%&#_{} ])", r"\1", words)
    try:
        MathTextParser("path").parse(text := "".join(parts).strip())
    except ValueError:
        raise QuickrollError(
            f"Matplotlib cannot set the LaTeX '{plot.latex[name]}'. Use simpler mathematics, or --rename."
        ) from None
    return text
