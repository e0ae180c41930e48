"""Writing a paper's table as text, Markdown or CSV."""

import csv
import io
import math
from collections.abc import Callable, Mapping

from quickroll.core.records import PROGRESS
from quickroll.reports.escaping import literally, never_a_formula
from quickroll.reports.table.figures import Figure, Line, PaperTable
from quickroll.results.metrics import Metric

TIED = "≈"
CSV_FIELDS = (
    "group pc_success sd_over_seeds ci95_low ci95_high n_seeds n_episodes n_missing sample mark avg_progress "
    "metric value seed_kind difference significant"
)


def figure_text(figure: Figure | None) -> str:
    return f"{score_text(figure)} {difference_text(figure)}".strip()


def score_text(figure: Figure | None) -> str:
    if figure is None:
        return "–"
    metric, outcomes = figure.metric, figure.outcomes
    interval = metric.range_text(*outcomes.interval).removesuffix("%")
    text = f"{metric.number(outcomes.mean)} " + (
        f"({interval})" if figure.spread is None else f"± {metric.number(figure.spread)}"
    )
    return text + "†" * bool(outcomes.missing) + "‡" * figure.is_sample


def difference_text(figure: Figure | None) -> str:
    if figure is None or figure.difference is None:
        return ""
    arrow = ("↑" if figure.difference > 0 else "↓") * figure.is_significant
    return f"[{figure.metric.number(figure.difference, '+').replace('-', '−')}{arrow}]"


def legend(table: PaperTable, best: str = "Bold", tied: str = TIED) -> list[str]:
    """The caption, and then the notes."""
    figures = [figure for line in table.lines for figure in line.figures.values()]
    metrics = dict.fromkeys(figure.metric for figure in figures)
    what = " or ".join(metric.name + " in percent" * metric.in_percent for metric in metrics) or "no score"
    parts = [what[:1].upper() + what[1:]]
    for retrained, kind in ((False, "evaluation seed"), (True, "training seed")):
        if counts := [
            len(one.outcomes.repeat_means)
            for one in figures
            if one.outcomes.retrained == retrained and one.spread is not None
        ]:
            parts.append(f"as the mean ± the standard deviation over {_span(counts)} {kind}s")
    parts += ["with its 95% interval in parentheses"] * any(figure.spread is None for figure in figures)
    last = [line.figures[table.columns[-1]] for line in table.lines if table.columns[-1] in line.figures]
    sizes = [figure.outcomes.n for figure in last] or [
        sum(one.outcomes.n for one in line.figures.values()) for line in table.lines
    ]
    sentences = [
        f"{', '.join(parts)}, from {_span(sizes)} episode{'s' * (sizes != [1])}{' a row' * (len(table.lines) > 1)}."
    ]
    corrections = []
    if any(figure.mark for figure in figures):
        sentences.append(f"{best}: the best. {tied}: not significantly worse than any other row.")
        corrections.append("all pairs of rows")
    if table.baseline:
        sentences.append(f"In brackets: the difference from {table.baseline.label}, with ↑ or ↓ if it is significant.")
        corrections.append("the other rows" if not corrections else "the other rows for ↑ and ↓")
    if corrections:
        sentences.append(
            f"Significance is by {_test_name(figures)}, two-sided, at the 5% level with Bonferroni's correction over "
            f"{', and over '.join(corrections)}."
        )
    return [" ".join(sentences), *table.notes]


def _span(numbers: list[int]) -> str:
    return f"{min(numbers):,}" + f" to {max(numbers):,}" * (min(numbers) < max(numbers))


def _test_name(figures: list[Figure]) -> str:
    paired = "a sign-flip test on paired episodes"
    return (
        f"both Welch's t-test across training seeds and {paired}"
        if any(one.outcomes.retrained for one in figures)
        else paired
    )


def side_columns(table: PaperTable) -> list[Metric]:
    """Return the metrics that are printed after the last column, whose episodes they are averaged over."""
    last = (line.figures.get(table.columns[-1]) for line in table.lines)
    return list(dict.fromkeys(metric for figure in last if figure for metric in figure.beside))


def side_cells(table: PaperTable, line: Line) -> list[str]:
    last = line.figures.get(table.columns[-1])
    return [metric.text(last.beside.get(metric) if last else None) for metric in side_columns(table)]


def cells(
    table: PaperTable,
    plain: Callable[[str], str],
    marks: Mapping[str, str],
    text: Callable[[Figure | None], str] = figure_text,
) -> list[list[str]]:
    """With the headings first. `marks` has a format for each mark."""
    beside = side_columns(table)
    rows = [list(map(plain, [*table.headings, *table.columns, *(metric.title for metric in beside)]))]
    for line in table.lines:
        figures = [line.figures.get(column) for column in table.columns]
        marked = [marks.get(one.mark if one else "", "{}").format(plain(text(one))) for one in figures]
        rows.append([*map(plain, line.values), *marked, *map(plain, side_cells(table, line))])
    return rows


def as_markdown(table: PaperTable) -> str:
    head, *body = cells(table, literally, {"best": "**{}**", "tied": f"{TIED} {{}}"})
    rule = ["---"] * len(table.headings) + ["---:"] * (len(head) - len(table.headings))
    lines = [f"| {' | '.join(line)} |" for line in (head, rule, *body)]
    return "\n".join(lines) + "".join(f"\n\n{literally(note)}" for note in legend(table) + table.asides) + "\n"


def as_csv(table: PaperTable) -> str:
    """A line for each figure, as a plot or a spreadsheet's pivot table takes them."""
    output = io.StringIO()
    writer = csv.DictWriter(output, [*range(len(table.headings)), *CSV_FIELDS.split()])
    writer.writerow(dict(enumerate(map(never_a_formula, table.headings))) | {name: name for name in CSV_FIELDS.split()})
    for line in table.lines:
        labels: dict[object, object] = dict(enumerate(map(never_a_formula, line.values)))
        for column, figure in line.figures.items():
            writer.writerow(labels | {"group": never_a_formula(column)} | _csv_fields(figure))
        if not line.figures:
            writer.writerow(labels | {"n_episodes": 0, "n_missing": sum(run.overall.missing for run in line.row.runs)})
    return output.getvalue()


def _csv_fields(figure: Figure) -> dict[str, object]:
    metric, outcomes = figure.metric, figure.outcomes

    def shown(value: float | None) -> float | None:
        return None if value is None or not math.isfinite(value) else round(metric.scale * value, 4)

    progress = figure.beside.get(Metric(PROGRESS))
    return {
        "pc_success": shown(outcomes.mean) if metric.is_success else None,
        "sd_over_seeds": shown(figure.spread),
        "ci95_low": shown(outcomes.interval[0]),
        "ci95_high": shown(outcomes.interval[1]),
        "n_seeds": len(outcomes.repeat_means),
        "n_episodes": outcomes.n,
        "n_missing": outcomes.missing,
        "sample": figure.is_sample,
        "mark": figure.mark,
        "avg_progress": progress and round(progress, 4),
        "metric": never_a_formula(metric.name),
        "value": shown(outcomes.mean),
        "seed_kind": "training" if outcomes.retrained else "evaluation",
        "difference": shown(figure.difference),
        "significant": None if figure.difference is None else figure.is_significant,
    }
