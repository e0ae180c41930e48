"""One run's table of scores, for the terminal, a model card or a spreadsheet."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from quickroll.interfaces.records import PROGRESS
from quickroll.reports.columns import papers_means
from quickroll.reports.escaping import escape_formula
from quickroll.reports.layout import TextTable, markdown
from quickroll.reports.measures import measure_breakdowns
from quickroll.results.metrics import Metric, is_a_part
from quickroll.results.summary import Summary
from quickroll.results.tally import Tally

MOST_MEASURES = 2


class Line(NamedTuple):
    level: Literal["task", "group", "perturbation", "difficulty", "overall"]
    tally: Tally
    group: str = ""
    task_id: int | None = None
    name: str = ""
    text: str = ""


def lines_of(summary: Summary) -> Iterator[Line]:
    for group, members in summary.members.items():
        for result in members:
            yield Line("task", result.tally, group, result.task.id, result.label, result.task.text)
        yield Line("group", summary.groups[group], group)
    for by, tallies in summary.breakdowns.items():
        yield from (Line(by, tally, name=part) for part, tally in tallies.items())  # type: ignore[arg-type]
    yield Line("overall", summary.overall)


def side_metrics(summary: Summary) -> list[Metric]:
    """Return the columns beside the headline: the paper's own, or else up to two numbers that all episodes have."""
    names = list(summary.request.scoring.columns)
    if not names:
        first = next(filter(None, (score.measures for score in summary.overall.scores)), {})
        numbers = [name for name in summary.overall.measures if not isinstance(first[name], bool)]
        numbers = [name for name in numbers if name != summary.headline.name and not is_a_part(name)]
        names = sorted(numbers, key=lambda name: name != PROGRESS)[:MOST_MEASURES]
    return [summary.metric(name) for name in names if name != summary.headline.name]


def score_headings(metric: Metric) -> list[str]:
    return [*(("Successes", "Rate") if metric.is_success else ("Episodes", metric.title)), *metric.uncertainty_headings]


def episodes_cell(tally: Tally, metric: Metric) -> str:
    return f"{tally.successes}/{tally.n}" if metric.is_success else str(tally.n)


def score_table(summary: Summary) -> TextTable:
    metric, others, lists_tasks = summary.headline, side_metrics(summary), summary.lists_tasks
    count, own, *uncertain = score_headings(metric)
    titles = {metric.name: own} | {other.name: other.title for other in others}
    titles = dict(summary.request.scoring.headings) or titles

    def in_order(cells: dict[str, str], spread: Sequence[str]) -> list[str]:
        """The headline's uncertainty follows it."""
        return [cell for name in titles for cell in (cells[name], *(spread if name == metric.name else ()))]

    table = TextTable(["Group", "Id", "Task"], [count, *in_order(titles, uncertain)])
    for level, tally, group, task_id, name, _ in lines_of(summary):
        repeats_its_task = level == "group" and lists_tasks and len(tally.results) == 1
        if repeats_its_task or (level == "task" and not lists_tasks):
            continue
        score, spread = metric.text(tally.value(metric)), metric.uncertainty_cells(tally.uncertainty(metric))
        if tally.missing:  # What has finished of an incomplete run is no fair sample of it.
            score = "–" if level == "overall" else score
            spread[0] = f"{tally.missing:,} missing"
        labels = group or level, "" if task_id is None else str(task_id), "all" if level == "group" else name
        cells = {metric.name: score} | {other.name: other.text(tally.value(other)) for other in others}
        bold = level == "overall" or (level == "group" and lists_tasks)
        table.add(*labels, episodes_cell(tally, metric), *in_order(cells, spread), bold=bold)
    for name, mean in papers_means(summary).items():
        if not mean.missing:
            uncertainty = metric.uncertainty_text(mean.uncertainty) or "one episode"
            table.notes.append(f"{name}: {metric.text(mean.mean)} ({uncertainty}).")
    table.notes += condition_texts(summary)
    return table


def condition_texts(summary: Summary) -> list[str]:
    """For a view of one run, which has room to say where the missing episodes leave its score."""
    return [summary.gap if notice.kind == "missing" else notice.text for notice in summary.conditions]


def as_csv(summary: Summary) -> str:
    output, metric = io.StringIO(), summary.headline
    writer = csv.writer(output)
    names = "job_name level task_group task_id task_name task_text n_episodes n_success pc_success ci95_low ci95_high"
    measures = list(dict.fromkeys(name for result in summary.tasks for name in result.tally.measures))
    measures = [name for name in measures if not is_a_part(name)]
    means = [f"avg_{name}" for name in ("sum_reward", "max_reward", *measures)]
    figures = ("value", "ci95_low", "ci95_high", "sd", "se")
    headline = [] if metric.is_success else ["headline", *(f"headline_{name}" for name in figures)]
    conditions = " ".join(notice.text for notice in summary.conditions)
    writer.writerow(map(escape_formula, [*names.split(), "n_missing", *means, *headline, "conditions"]))
    for level, tally, *words in lines_of(summary):
        rates = [tally.successes, tally.percent, *tally.success_interval] if summary.has_success else [None] * 4
        cells: list[object] = [summary.request.job_name, level, *words, tally.n, *rates, tally.missing]
        cells += [tally.mean("sum_reward"), tally.mean("max_reward"), *map(tally.measures.get, measures)]
        if headline:
            interval, sd, se = tally.uncertainty(metric)
            cells += [metric.name, *map(metric.scaled, (tally.value(metric), *(interval or (None, None)), sd, se))]
        cells.append(conditions if level == "overall" else "")
        writer.writerow(round(cell, 4) if isinstance(cell, float) else escape_formula(cell) for cell in cells)
    return output.getvalue()


def as_markdown(summary: Summary) -> str:
    tables = [score_table(summary)]
    for kind, parts in measure_breakdowns(summary):
        tables.append(TextTable([kind.title], ["Episodes", "Mean"]))
        for part in parts:
            tables[-1].add(part.name, str(part.n), kind.text(part.mean))
    return "\n".join(map(markdown, tables))
