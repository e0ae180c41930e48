"""Labelling rows by what differs between them."""

from collections.abc import Sequence
from typing import Any

from quickroll.interfaces.observations import flatten
from quickroll.reports.labels import PATH_FLAGS, headed, label_of, short_columns
from quickroll.reports.table.finding import ONLY_IF_NEEDED
from quickroll.reports.table.rows import Row
from quickroll.settings.experiment import DETAILS
from quickroll.settings.options import SETTING_FLAG

NEVER = ("seed", "policy.weights", "policy.named_files", DETAILS)
MOST_HEADINGS = 6


def name_rows(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Each row's text under each heading. The typed flags are used if they tell the rows apart, and more if not."""
    if len(rows) == 1:
        return {"method": [rows[0].name]} if rows[0].name else {"run": [_job_name(rows[0])]}
    if any(row.name for row in rows):
        return _methods(rows)
    if any(row.entries[0].is_imported for row in rows):
        return short_columns([{"run": str(row.runs[0].run.folder)} for row in rows])
    typed, stored = [_typed(row) for row in rows], [_stored(row) for row in rows]
    names = dict.fromkeys(name for flags in typed for name in flags)
    # A row whose command did not give a flag shows the value that it ran with.
    given = [
        {name: own.get(name, None if name in PATH_FLAGS else kept.get(name)) for name in names}
        for own, kept in zip(typed, stored, strict=True)
    ]
    varied = {name for row in rows for entry in row.entries if entry.cell for name in entry.cell.flags}
    first = [{name: own[name] for name in own if name not in ONLY_IF_NEEDED or name in varied} for own in given]
    rest = [
        own | {name: kept[name] for name in kept if not name.startswith(NEVER)} | own
        for own, kept in zip(first, stored, strict=True)
    ]
    folders = [own | {"run": str(row.runs[0].run.folder)} for own, row in zip(first, rows, strict=True)]
    for settings in (first, given, rest, folders):
        columns = short_columns([_without_gaps(one) for one in settings])
        if len(set(zip(*columns.values(), strict=True))) == len(rows) and len(columns) <= MOST_HEADINGS:
            break
    return headed(columns)


def _methods(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Among named rows, one without a name goes by its folder, or by what tells it from the other unnamed ones."""
    unnamed = [row for row in rows if not row.name]
    columns = name_rows(unnamed) if unnamed else {}
    labels = {row: label_of(columns, place) for place, row in enumerate(unnamed)}
    if len(unnamed) == 1 and len(unnamed[0].runs) == 1:
        labels[unnamed[0]] = unnamed[0].runs[0].run.folder.resolve().name
    return {"method": [row.name or labels[row] for row in rows]} | headed(short_columns([row.varied for row in rows]))


def _without_gaps(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _typed(row: Row) -> dict[str, Any]:
    """Only what is true of every run in the row."""
    first, *others = (run.flags() for run in row.runs)
    shared = (name for name in first if all(other.get(name) == first[name] for other in others))
    return {name: first[name] for name in shared if SETTING_FLAG.fullmatch(name)}


def _stored(row: Row) -> dict[str, Any]:
    experiment = row.runs[0].run.experiment
    return {name.replace("/", "."): value for name, value in flatten(experiment).items()}


def _job_name(row: Row) -> str:
    first = row.runs[0]
    if all(run.request.job_name == first.request.job_name for run in row.runs):
        return first.request.job_name
    return f"{first.run.experiment['env']['type']}_{first.run.experiment['policy']['type']}"
