"""A study's page: its plot, its table, and the way to each cell's report."""

import base64
import io
import math
import warnings
from typing import Any

from quickroll.views.pages.rendering import render
from quickroll.views.table.figures import Line, PaperTable
from quickroll.views.table.formats import figure_text, legend

STUDY_PAGE = "study.html"


def study_page(title: str, table: PaperTable, verdict: str) -> str:
    plot = f"data:image/png;base64,{base64.b64encode(_plot(table)).decode()}"
    notes = legend(table)
    return render("study.html", title=title, table=table, verdict=verdict, plot=plot, notes=notes, text=figure_text)


def _plot(table: PaperTable) -> bytes:
    """The last column against the last varied flag that is a number, with a line for each setting of the others."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    column = table.columns[-1]
    rows = [row for row in table.lines if column in row.figures]
    places = range(len(table.headings))
    numeric = [place for place in places if all(_is_number(row.values[place]) for row in rows)]
    across = (numeric or places)[-1]
    ticks = list(dict.fromkeys(row.values[across] for row in rows))
    ticks = sorted(ticks, key=float) if numeric else ticks
    lines: dict[str, list[Line]] = {}
    for row in sorted(rows, key=lambda row: ticks.index(row.values[across])):
        others = (f"{table.headings[place]} {row.values[place]}" for place in places if place != across)
        lines.setdefault(", ".join(others), []).append(row)

    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):  # Of a font's gaps.
        figure = Figure(figsize=(8, 4.2), layout="constrained")
        axes = figure.subplots()
        for number, (name, members) in enumerate(lines.items()):
            aside = 0.25 * (number - (len(lines) - 1) / 2) / len(lines)
            points = [row.figures[column] for row in members]
            errors = [
                [one.metric.scale * abs(one.outcomes.mean - one.outcomes.interval[end]) for one in points]
                for end in (0, 1)
            ]
            positions = [ticks.index(row.values[across]) + aside for row in members]
            style = "o-" if numeric else "o"
            axes.errorbar(
                positions,
                [one.metric.scale * one.outcomes.mean for one in points],
                errors,
                fmt=style,
                capsize=3,
                label=name[-60:],
            )
        slant: dict[str, Any] = {"rotation": 20, "ha": "right"} if sum(map(len, ticks)) > 60 else {}
        axes.set_xticks(range(len(ticks)), [tick[-40:] for tick in ticks], **slant)
        axes.set(xlabel=table.headings[across], ylabel=column[-30:])
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        axes.spines[["top", "right"]].set_visible(False)
        if len(lines) > 1:
            figure.legend(frameon=False, loc="outside right upper")
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
