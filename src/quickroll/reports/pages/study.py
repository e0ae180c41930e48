"""A study's page: its table in every format, a plot, and a link to each cell's report."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from quickroll.interfaces.notices import count, listed
from quickroll.reports.labels import label_of, label_settings
from quickroll.reports.layout import TIED
from quickroll.reports.pages.rendering import Scale, render
from quickroll.reports.table.figures import Figure, Line, PaperTable
from quickroll.reports.table.formats import as_csv, as_markdown, figure_text, legend, text_table
from quickroll.reports.table.latex import as_latex

STUDY_PAGE = "study.html"
MOST_TICKS = 7
MOST_NAMED = 3


def study_page(title: str, table: PaperTable, verdict: str) -> str:
    formats = {
        "Markdown": as_markdown(table),
        "LaTeX": as_latex(table),
        "LaTeX with booktabs": as_latex(table, booktabs=True),
        "CSV": as_csv(table),
    }
    return render(
        "study.html",
        for_sharing=True,
        title=title,
        table=table,
        verdict=verdict or _verdict(table),
        tied=TIED,
        notes=legend(table) + table.author_notes,
        laid_out=text_table(table),
        reports=_reports,
        formats=formats,
        plot=_plot(table),
    )


def _verdict(table: PaperTable) -> str:
    """Say in a sentence what the marks of the last column say."""
    column = table.columns[-1]
    figures = {line.label: line.figures[column] for line in table.lines if column in line.figures}
    best, tied = ([label for label, figure in figures.items() if figure.mark == mark] for mark in ("best", "tied"))
    where = f" ({column})" if table.columns[1:] else ""
    if len(table.lines) == len(figures) == 1:
        (only,) = figures.values()
        return f"The score{where} is {figure_text(only)}{'' if table.complete else ', and episodes are missing'}."
    if not best:
        return "No row can be named the best, for the reason under the table."

    def names(labels: list[str]) -> str:
        return listed(labels) if len(labels) <= MOST_NAMED else count(len(labels), "row")

    leader = figures[best[0]]
    score = f"{leader.metric.text(leader.outcomes.mean)} {leader.metric.name}{where}"
    if len(best) == 1 and not tied:
        return f"{best[0]} is the best, with {score}."
    highest = f"{names(best)} score{'' if best[1:] else 's'} highest, with {score}"
    if not tied:
        return f"{highest}, so no row is the best."
    return f"{highest}, but {names(tied)} {'are' if tied[1:] else 'is'} not significantly worse."


def _reports(line: Line) -> list[tuple[str, str]]:
    """Return the folder of each of the row's cells, with a label that tells it from the others."""
    entries = line.row.entries
    labels = label_settings([(one.cell.flags if one.cell else {}) | {"seed": one.run.seed} for one in entries])
    return [
        (entry.run.run.folder.name, label if len(entries) > 1 else "report")
        for entry, label in zip(entries, labels, strict=True)
    ]


def _plot(table: PaperTable) -> dict[str, Any] | None:
    """Plot the last column: as curves against the last varied flag that is a number, or else as a bar for each row."""
    column = table.columns[-1]
    figures = {line: line.figures[column] for line in table.lines if column in line.figures}
    if len(metrics := {figure.metric for figure in figures.values()}) != 1:
        return None
    metric = metrics.pop()
    means = {one.outcomes: one.outcomes.mean for one in figures.values()}
    values = [end for one, mean in means.items() for end in (mean, *(one.uncertainty.error_bar(mean) or ()))]
    plot = {"column": column, "metric": metric, "figures": figures}
    numeric = [place for place in range(len(table.headings)) if all(_is_number(one.values[place]) for one in figures)]
    if not numeric:
        return plot | {"scale": Scale.of(metric, values), "series": None}
    return plot | _curves(table.headings, numeric[-1], figures, _levels(values))


def _curves(headings: Sequence[str], across: int, figures: dict[Line, Figure], levels: list[float]) -> dict[str, Any]:
    """There is a curve for each setting of the other flags. Places are in percent of the plot, from its top left."""
    ticks, scale = sorted({line.values[across] for line in figures}, key=float), Scale(levels[0], levels[-1])
    members: dict[str, list[Line]] = {}
    for line in sorted(figures, key=lambda line: float(line.values[across])):
        others = {name: [line.values[place]] for place, name in enumerate(headings) if place != across}
        members.setdefault(label_of(others, 0), []).append(line)

    def point(line: Line, number: int) -> dict[str, Any]:
        aside = 0.25 * (number - (len(members) - 1) / 2) / len(members)  # So that the intervals do not overlap.
        outcomes = figures[line].outcomes
        return {
            "x": round(100 * (ticks.index(line.values[across]) + 0.5 + aside) / len(ticks), 2),
            "y": [round(100 - place, 1) for place in scale.bar(outcomes.mean, outcomes.uncertainty)],
            "title": f"{line.label}: {figure_text(figures[line])}",
        }

    places = [(tick, 100 * (place + 0.5) / len(ticks)) for place, tick in enumerate(ticks)]
    return {
        "across": headings[across],
        "ticks": places[:: math.ceil(len(ticks) / MOST_TICKS)],
        "levels": [(level, 100 - scale.place(level)) for level in levels],
        "series": {name: [point(line, number) for line in own] for number, (name, own) in enumerate(members.items())},
    }


def _levels(values: Sequence[float]) -> list[float]:
    """Return a few round numbers that span the values."""
    finite = list(filter(math.isfinite, values))
    low, high = min(finite), max(finite)
    span = high - low or abs(low) or 1
    steps = (size * 10**power for power in itertools.count(math.floor(math.log10(span)) - 1) for size in (1, 2, 5))
    step = next(step for step in steps if span / step <= 5)
    first = math.floor(round(low / step, 6))
    return [number * step for number in range(first, max(first + 1, math.ceil(round(high / step, 6))) + 1)]


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
