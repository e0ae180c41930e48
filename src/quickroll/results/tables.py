"""The table of scores, for a model card or a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator

from quickroll.results.summary import Summary, Tally

FORMULA_STARTS = ("=", "+", "-", "@")


def _rows(summary: Summary) -> Iterator[tuple[str, str, int | None, str, str, Tally]]:
    for group, members in summary.members.items():
        for result in members:
            yield "task", group, result.task.id, result.label, result.task.text, result.tally
        yield "group", group, None, "", "", summary.groups[group]
    yield "overall", "", None, "", "", summary.overall


def as_csv(summary: Summary) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    names = "job_name level task_group task_id task_name task_text n_episodes n_success pc_success ci95_low ci95_high"
    writer.writerow([*names.split(), "n_missing", "avg_sum_reward", "avg_max_reward"])
    for level, group, task_id, name, text, tally in _rows(summary):
        words = [summary.request.job_name, level, group, task_id, name, text]
        numbers = [tally.n, tally.successes, tally.percent, *tally.interval, tally.missing]
        numbers += [tally.mean("sum_reward"), tally.mean("max_reward")]
        writer.writerow([*map(never_a_formula, words), *(n if n is None else round(n, 4) for n in numbers)])
    return output.getvalue()


def never_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell


def as_markdown(summary: Summary) -> str:
    lines = ["| Group | Task | Episodes | Success | 95% interval |", "| --- | --- | ---: | ---: | ---: |"]
    for level, group, _, name, _, tally in _rows(summary):
        if level == "group" and (len(summary.members[group]) == 1 or len(summary.groups) == 1):
            continue
        cells = [literally(group) or "Overall", literally(name) or "all", str(tally.n), *rate_and_interval(tally)]
        lines.append("| " + " | ".join(cell if level == "task" else f"**{cell}**" for cell in cells) + " |")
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
