"""One side of a comparison: a run, or the several runs of one method."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Key
from quickroll.reports.comparability import how_to_vary, in_words, unchosen_differences
from quickroll.reports.imported import ImportedRun, tasks_by_number
from quickroll.reports.table.finding import Entry, expand, find_runs
from quickroll.reports.table.rows import Row, checkpoint_notes, row_author_notes, row_notes, rows_of
from quickroll.results.metrics import Metric
from quickroll.results.store.database import Score
from quickroll.results.summary import BREAKDOWNS, Summary, part_of


class SideEpisode(NamedTuple):
    task: str
    episode: int  # Its index.
    score: Score | None  # None if it was asked for, and ended in an error or never ran.
    seed: int | None = None  # Its run's.
    run: Summary | None = None
    repeat: int = 0


@dataclass(frozen=True)
class Side:
    label: str
    episodes: list[SideEpisode]
    metric: Metric | None = None  # None for a file that does not say, which takes its rival's.
    task_names: dict[str, str] = field(default_factory=dict)  # From "group_id", which is all that a stock file has.
    init_states: dict[str, int] = field(default_factory=dict)  # Of the tasks whose index picks one.
    parts: dict[str, list[str]] = field(default_factory=dict)  # Each task's group, perturbation and difficulty.
    entries: Sequence[Entry] = ()
    across_policies: bool = False
    notes: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)  # Those of a bare file.

    @property
    def runs(self) -> list[Summary]:
        """Those that have a store, and so settings and videos."""
        return [entry.run for entry in self.entries if not entry.is_imported]

    @property
    def missing(self) -> set[Key]:
        return {(one.task, one.episode) for one in self.episodes if one.score is None}

    @property
    def seeds(self) -> list[int]:
        return sorted({one.seed for one in self.episodes if one.seed is not None})


def one_row(label: str, entries: Sequence[Entry], varied: Collection[str] = ()) -> Row:
    """Refuse runs that are not the repeats of one method."""
    if len(named := list(dict.fromkeys(entry.row for entry in entries))) > 1:
        parent = entries[0].run.run.folder.parent
        example = (parent.parent if entries[0].training else parent) / named[0]
        raise QuickrollError(f"{label} holds several rows. Give one of them, as in '{example}'.")
    (row,) = rows_of(
        [replace(entry, row=label, cell=entry.cell and replace(entry.cell, varied=[])) for entry in entries]
    )
    for _, _, conditions in unchosen_differences([replace(entry, cell=None) for entry in row.entries], varied):
        raise QuickrollError(
            f"The runs of {label} differ in {in_words(conditions)}, so they are not repeats of one method. Give only "
            f"the runs of one row, as in 'study/type-expert_*'. {how_to_vary(conditions)}"
        )
    if len({summary.headline.name for summary in row.runs}) > 1:
        raise QuickrollError(f"The runs of {label} are scored by different metrics. Compare one benchmark at a time.")
    return row


def side_from(label: str, entries: Sequence[Entry], varied: Collection[str] = ()) -> Side:
    """Every episode that their folders hold takes part, whichever command asked for it."""
    row = one_row(label, entries, varied)
    imported = [run for run in row.runs if isinstance(run, ImportedRun)]
    episodes: dict[tuple[int, int, Key], SideEpisode] = {}
    for repeat, summary in ((repeat, summary) for repeat, own in enumerate(row.repeats) for summary in own):
        lacking = [(task.name, index) for task, indices in summary.lacking.items() for index in indices]
        seed = None if any(summary is run and not run.states_its_seed for run in imported) else summary.seed
        stored = None if summary in imported else summary
        for key in (*summary.run.finished, *summary.run.errors, *lacking):
            if (score := summary.run.finished.get(key)) or (repeat, summary.seed, key) not in episodes:
                episodes[repeat, summary.seed, key] = SideEpisode(*key, score, seed, stored, repeat)
    tasks = [task for summary in row.runs for task in summary.run.listed_tasks()][::-1]
    return Side(
        label,
        list(episodes.values()),
        row.runs[0].headline if imported != row.runs or imported[0].states_its_metric else None,
        {number: task.name for number, task in tasks_by_number(row.runs).items()},
        {task.name: task.init_states for task in tasks if task.init_states},
        {task.name: list(filter(None, (part_of(task, by) for by in ("group", *BREAKDOWNS)))) for task in tasks},
        row.entries,
        row.across_policies,
        [*row_notes(row, label), *checkpoint_notes([(row, label)]), *row_author_notes(row, label)],
        list(dict.fromkeys(notice.text for run in imported for notice in run.conditions)),
    )


def read_side(text: str, varied: Collection[str] = ()) -> Side:
    """From a run's folder, an eval_info.json, or several runs: `a,b`, `runs/seed_*`, their folder or `STUDY/ROW`."""
    paths = expand(text)
    if len(paths) == 1 and not paths[0].exists():
        raise QuickrollError(f"Cannot read {text}, which does not exist. Give a run's folder or an eval_info.json.")
    found = find_runs((path, "") for path in paths)
    side = side_from(text, found.entries, varied)
    side.notes.extend(found.notes)
    return side
