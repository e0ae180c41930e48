"""The table of scores, for a model card or a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator

from quickroll.core.records import PROGRESS
from quickroll.views.summary import MOST_TASKS_SHOWN, Summary, Tally

FORMULA_STARTS = ("=", "+", "-", "@")
MOST_MEASURES = 2


def _rows(summary: Summary) -> Iterator[tuple[str, str, int | None, str, str, Tally]]:
    for group, members in summary.members.items():
        for result in members:
            yield "task", group, result.task.id, result.label, result.task.text, result.tally
        yield "group", group, None, "", "", summary.groups[group]
    for by, tallies in summary.breakdowns.items():
        yield from ((by, "", None, part, "", tally) for part, tally in tallies.items())
    yield "overall", "", None, "", "", summary.overall


def as_csv(summary: Summary) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    names = "job_name level task_group task_id task_name task_text n_episodes n_success pc_success ci95_low ci95_high"
    measures = list(dict.fromkeys(name for result in summary.tasks for name in result.tally.measures))
    writer.writerow([*names.split(), "n_missing", *(f"avg_{name}" for name in ("sum_reward", "max_reward", *measures))])
    for level, group, task_id, name, text, tally in _rows(summary):
        words = [summary.request.job_name, level, group, task_id, name, text]
        numbers = [tally.n, tally.successes, tally.percent, *tally.interval, tally.missing]
        numbers += [tally.mean("sum_reward"), tally.mean("max_reward"), *map(tally.measures.get, measures)]
        writer.writerow([*map(never_a_formula, words), *(n if n is None else round(n, 4) for n in numbers)])
    return output.getvalue()


def never_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell


def as_markdown(summary: Summary) -> str:
    measures, lists_tasks = shown_measures(summary), len(summary.tasks) <= MOST_TASKS_SHOWN
    headings = ["Episodes", "Success", "95% interval", *(literally(name.capitalize()) for name in measures)]
    lines = [f"| Group | Task | {' | '.join(headings)} |", "| --- | --- |" + " ---: |" * len(headings)]
    for level, group, _, name, _, tally in _rows(summary):
        repeats = level == "group" and ((lists_tasks and len(summary.members[group]) == 1) or len(summary.groups) == 1)
        if repeats or (level == "task" and not lists_tasks):
            continue
        cells = [literally(group) or level.capitalize(), literally(name) or "all", str(tally.n)]
        cells += [*rate_and_interval(tally), *measure_cells(tally, measures)]
        lines.append(
            "| " + " | ".join(f"**{cell}**" if level in ("group", "overall") else cell for cell in cells) + " |"
        )
    if not summary.complete:
        lines += ["", summary.gap]
    lines += [line for caveat in summary.caveats for line in ("", caveat)]
    return "\n".join(lines) + "\n"


def literally(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def rate_and_interval(tally: Tally) -> tuple[str, str]:
    if tally.percent is None:
        return "–", "–"
    return f"{tally.percent:.1f}%", "{:.1f}–{:.1f}%".format(*tally.interval)


def shown_measures(summary: Summary) -> list[str]:
    """Progress, and the first of the other numbers that every task has."""
    first = next(filter(None, (score.measures for score in summary.overall.scores)), {})
    numbers = [name for name in summary.overall.measures if not isinstance(first[name], bool)]
    return sorted(numbers, key=lambda name: name != PROGRESS)[:MOST_MEASURES]


def measure_cells(tally: Tally, names: list[str]) -> list[str]:
    return [measure_text(name, tally.measures.get(name)) for name in names]


def measure_text(name: str, value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}" if name == PROGRESS else f"{value:.3g}"
