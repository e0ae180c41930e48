"""The conditions of several runs, for the notes under a table."""

from collections.abc import Container, Mapping, Sequence

from quickroll.interfaces.notices import Kind, Notice, listed
from quickroll.reports.labels import distinct_parts
from quickroll.results.summary import Summary

COUNTS = ("retry", "missing", "uncounted", "sample")  # Kinds of sentence that count one run's episodes.


def conditions_of(labelled: Mapping[str, Sequence[Summary]], without: Container[Kind] = ()) -> list[str]:
    """Give each sentence once, after the labels that it is true of. Of a label's several runs, folders say which."""
    holders: dict[Notice, dict[str, list[Summary]]] = {}
    for label, runs in labelled.items():
        for run in runs:
            for notice in run.conditions:
                if notice.kind not in without:
                    holders.setdefault(notice, {}).setdefault(label, []).append(run)
    n_runs, notes = sum(map(len, labelled.values())), []
    for notice, own in holders.items():
        if len(own) == len(labelled) and sum(map(len, own.values())) == n_runs:
            notes.append(f"Each run: {notice.text}" if n_runs > 1 and notice.kind in COUNTS else notice.text)
        else:
            notes.append(f"{listed([_which(label, own[label], labelled[label]) for label in own])}: {notice.text}")
    return notes


def _which(label: str, some: Sequence[Summary], runs: Sequence[Summary]) -> str:
    if len(some) == len(runs):
        return label if len(runs) == 1 else f"{label} (each run)"
    folders = dict(zip(runs, distinct_parts([str(run.run.folder) for run in runs]), strict=True))
    return f"{label} ({listed([folders[run] for run in some])})"
