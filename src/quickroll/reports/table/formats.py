"""Writing a paper's table as text, Markdown or CSV."""

import csv
import io
from collections.abc import Callable
from dataclasses import replace

from quickroll.interfaces.records import PROGRESS
from quickroll.reports.conditions import conditions_of
from quickroll.reports.escaping import escape_formula
from quickroll.reports.layout import INCOMPLETE, SAMPLE, TIED, TextTable, markdown
from quickroll.reports.table.figures import Figure, PaperTable
from quickroll.reports.table.rows import checkpoint_notes, row_notes
from quickroll.results.metrics import Metric

PLURALS = {
    "evaluation seed": "evaluation seeds",
    "training seed": "training seeds",
    "policy": "policies",
    "run": "runs",
}
CITED = " (cited)"
CSV_FIELDS = (
    "group pc_success sd_over_seeds ci95_low ci95_high n_seeds n_episodes n_missing sample mark avg_progress "
    "metric value seed_kind difference significant sd se conditions cited"
)


def figure_text(figure: Figure | None) -> str:
    return f"{score_text(figure)} {difference_text(figure)}".strip()


def score_text(figure: Figure | None) -> str:
    if figure is None:
        return "–"
    metric, outcomes = figure.metric, figure.outcomes
    if figure.spread is not None:
        beside = f"± {metric.number(figure.spread)}"
    elif interval := outcomes.uncertainty.interval:
        beside = f"({metric.range_text(*interval).removesuffix('%')})"
    else:
        beside = f"({metric.uncertainty_text(outcomes.uncertainty) or '–'})"
    text = f"{metric.number(outcomes.mean)} {beside}"
    return text + (INCOMPLETE if outcomes.missing else "") + (SAMPLE if figure.is_sample else "")


def difference_text(figure: Figure | None) -> str:
    if figure is None or figure.difference is None:
        return ""
    arrow = "" if not figure.is_significant else "↑" if figure.difference > 0 else "↓"
    return f"[{figure.metric.number(figure.difference, '+').replace('-', '−')}{arrow}]"


def caption(table: PaperTable) -> str:
    if table.options.caption:
        return table.options.caption
    figures = [figure for line in table.lines for figure in line.figures.values()]
    metrics = dict.fromkeys(figure.metric for figure in figures)
    what = " or ".join(f"{one.name} in percent" if one.in_percent else one.name for one in metrics) or "no score"
    parts = [what[:1].upper() + what[1:]]
    for kind, plural in PLURALS.items():
        spread = [one for one in figures if one.repeat_kind == kind and one.spread is not None]
        if counts := [len(one.outcomes.repeat_means) for one in spread]:
            parts.append(f"as the mean ± the standard deviation over {span(counts)} {plural}")
    single = {figure.metric.is_bounded for figure in figures if figure.spread is None}
    if True in single:
        parts.append("with its 95% interval in parentheses")
    if False in single:
        parts.append("with the episodes' standard deviation (SD) and the mean's standard error (SE)")
    last = [line.figures[table.columns[-1]] for line in table.lines if table.columns[-1] in line.figures]
    sizes = [figure.outcomes.n for figure in last] or [
        sum(one.outcomes.n for one in line.figures.values()) for line in table.lines
    ]
    episodes = "1 episode" if sizes == [1] else f"{span(sizes)} episodes"
    return f"{', '.join(parts)}, from {episodes}{' a row' if len(table.lines) > 1 else ''}."


def legend(table: PaperTable, best: str = "Bold") -> list[str]:
    """The caption, what the marks mean, and then the notes."""
    figures = [figure for line in table.lines for figure in line.figures.values()]
    marks = {one.mark for line in table.lines for title, one in line.figures.items() if title in table.shown} - {""}
    sentences, corrections = [], []
    if marks:
        sentences.append(f"{best}: the best{', which is the lowest' if table.options.better == 'lower' else ''}.")
    if "tied" in marks:
        sentences.append(f"{TIED} Not significantly worse than any other row.")
    if marks:
        corrections.append("all pairs of rows")
    if table.baseline:
        sentences.append(f"In brackets: the difference from {table.baseline.label}, with ↑ or ↓ if it is significant.")
        corrections.append("the other rows" if not corrections else "the other rows for ↑ and ↓")
    if corrections:
        sentences.append(
            f"Significance is by {_test_name(figures)}, two-sided, at the 5% level with Bonferroni's correction over "
            f"{', and over '.join(corrections)}."
        )
    if table.cited:
        sentences.append(f"Cited figures are as published{', and take no part in the marks' if marks else ''}.")
    return [caption(table), *filter(None, [" ".join(sentences)]), *table.notes]


def span(numbers: list[int]) -> str:
    return f"{min(numbers):,} to {max(numbers):,}" if len(set(numbers)) > 1 else f"{numbers[0]:,}"


def _test_name(figures: list[Figure]) -> str:
    paired = "a sign-flip test on paired episodes"
    if any(one.outcomes.across_policies for one in figures):
        return f"both Welch's t-test across each row's repeats and {paired}"
    return paired


def text_table(table: PaperTable, text: Callable[[Figure | None], str] = figure_text) -> TextTable:
    """Cited rows come first. The benchmark's other metrics are averaged over the episodes of the overall score."""
    laid_out = TextTable(table.headings, table.shown)
    for cited in table.cited:
        cells = {title: figure.text(table.options.decimals) for title, figure in cited.figures.items()}
        overall = cited.figures.get(table.columns[-1])
        if overall and overall.episodes:
            cells |= {title: f"{overall.episodes:,}" for title, metric in table.beside.items() if metric is None}
        labels = [cited.name + CITED, *[""] * len(table.headings[1:])]
        laid_out.add(*labels, *(cells.get(title, "–") for title in table.shown))
    scored = max((place + 1 for place, title in enumerate(table.shown) if title in table.columns), default=0)
    for line in table.lines:
        cells = {}
        if last := line.figures.get(table.columns[-1]):
            for title, metric in table.beside.items():
                cells[title] = metric.text(last.beside.get(metric)) if metric else f"{last.outcomes.n:,}"
        cells |= {title: text(line.figures.get(title)) for title in table.columns}
        marks = (line.figures[title].mark if title in line.figures else "" for title in table.shown[:scored])
        laid_out.add(*line.values, *(cells.get(title, "–") for title in table.shown), marks=marks)
    return laid_out


def as_markdown(table: PaperTable) -> str:
    return markdown(replace(text_table(table), notes=legend(table) + table.author_notes))


def as_csv(table: PaperTable) -> str:
    """A line for each figure, as a plot or a spreadsheet's pivot table takes them."""
    output = io.StringIO()
    writer = csv.DictWriter(output, [*range(len(table.headings)), *CSV_FIELDS.split()])
    writer.writerow(dict(enumerate(map(escape_formula, table.headings))) | {name: name for name in CSV_FIELDS.split()})
    for cited in table.cited:
        for column, paper in cited.figures.items():
            fields = {"group": escape_formula(column), "value": round(paper.value, 4), "n_episodes": paper.episodes}
            writer.writerow({0: escape_formula(cited.name), "cited": True, **fields})
    for line in table.lines:
        labels: dict[object, object] = dict(enumerate(map(escape_formula, line.values)))
        notes = [*conditions_of({line.label: line.row.runs}), *row_notes(line.row, line.label)]
        notes += checkpoint_notes([(line.row, line.label)])
        labels["conditions"] = escape_formula(" ".join(notes))
        for column, figure in line.figures.items():
            writer.writerow(labels | {"group": escape_formula(column)} | _csv_fields(figure))
        if not line.figures:
            writer.writerow(labels | {"n_episodes": 0, "n_missing": sum(run.overall.missing for run in line.row.runs)})
    return output.getvalue()


def _csv_fields(figure: Figure) -> dict[str, object]:
    metric, outcomes = figure.metric, figure.outcomes

    def shown(value: float | None) -> float | None:
        return None if (scaled := metric.scaled(value)) is None else round(scaled, 4)

    low, high = outcomes.uncertainty.interval or (None, None)
    progress = figure.beside.get(Metric(PROGRESS))
    return {
        "pc_success": shown(outcomes.mean) if metric.is_success else None,
        "sd_over_seeds": shown(figure.spread),
        "ci95_low": shown(low),
        "ci95_high": shown(high),
        "n_seeds": len(outcomes.repeat_means),
        "n_episodes": outcomes.n,
        "n_missing": outcomes.missing,
        "sample": figure.is_sample,
        "mark": figure.mark,
        "avg_progress": progress and round(progress, 4),
        "metric": escape_formula(metric.name),
        "value": shown(outcomes.mean),
        "seed_kind": figure.repeat_kind.removesuffix(" seed"),
        "difference": shown(figure.difference),
        "significant": None if figure.difference is None else figure.is_significant,
        "sd": shown(outcomes.uncertainty.sd),
        "se": shown(outcomes.uncertainty.se),
    }
