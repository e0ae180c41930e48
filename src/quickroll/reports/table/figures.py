"""The table that papers print: a row for each setting or method, and a column for each group of tasks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.notices import listed
from quickroll.interfaces.records import PROGRESS
from quickroll.interfaces.scoring import SUCCESS
from quickroll.reports.columns import By, Column, columns_of, outcomes_in, results_in
from quickroll.reports.comparability import how_to_vary, in_words, unchosen_differences
from quickroll.reports.labels import label_of
from quickroll.reports.layout import Mark
from quickroll.reports.table.finding import Entry
from quickroll.reports.table.naming import name_rows
from quickroll.reports.table.notes import author_notes_of, ranking_note, table_notes
from quickroll.reports.table.rows import Row, rows_of
from quickroll.results.metrics import STORED_AS, Metric
from quickroll.results.stats.intervals import ALPHA
from quickroll.results.stats.outcomes import Outcomes
from quickroll.results.stats.paired import pair
from quickroll.results.stats.ranking import Ranking, is_shown_better, rank
from quickroll.results.summary import Summary

MOST_COLUMNS = 200


@dataclass(frozen=True)
class TableOptions:
    """What the user chooses of a table."""

    by: By | None = None
    metric: str | None = None
    baseline: str | None = None
    training_seeds: bool = False  # The policies of a row were trained separately, which no folder can show.


@dataclass(eq=False)
class Figure:
    metric: Metric
    outcomes: Outcomes
    is_sample: bool
    repeat_kind: str  # What its spread is over.
    beside: dict[Metric, float]  # The paper's other columns, or progress, on the same episodes.
    mark: Mark = ""
    difference: float | None = None  # From the baseline, on the starts that the two share.
    is_significant: bool = False

    @property
    def spread(self) -> float | None:
        """The standard deviation over repeats, where there are several."""
        means = self.outcomes.repeat_means
        return float(means.std(ddof=1)) if len(means) > 1 else None


@dataclass(eq=False)
class Line:
    row: Row
    label: str
    values: list[str]  # Under the table's headings.
    figures: dict[str, Figure] = field(default_factory=dict)  # By column. One that it lacks is not here.


@dataclass(frozen=True)
class PaperTable:
    headings: list[str]
    columns: list[str]
    lines: list[Line]
    notes: list[str]
    author_notes: list[str]  # Notes about the folders. They stay out of a LaTeX caption.
    baseline: Line | None = None

    @property
    def complete(self) -> bool:
        return all(run.complete for line in self.lines for run in line.row.runs)


def paper_table(
    entries: Sequence[Entry], layout: TableOptions = TableOptions(), varied: Collection[str] = ()
) -> PaperTable:
    """`varied` are the conditions across which the user means to rank."""
    rows = rows_of(entries)
    runs = [run for row in rows for run in row.runs]
    columns, names = columns_of(runs, layout.by), name_rows(rows)
    if len(columns) > MOST_COLUMNS:
        raise QuickrollError(
            f"This table would have {len(columns):,} columns, over the limit of {MOST_COLUMNS}. Drop --by, or see "
            "each task's score with `quickroll report --format=csv`."
        )
    metric = layout.metric and _metric_named(layout.metric, runs)
    lines = [
        Line(row, label_of(names, place), [own[place] for own in names.values()]) for place, row in enumerate(rows)
    ]
    baseline = _line_named(layout.baseline, lines) if layout.baseline else None
    labelled = [(line.row, line.label) for line in lines]
    notes, author_notes = table_notes(labelled, columns), author_notes_of(labelled)
    line_of = {entry.run: line for line in lines for entry in line.row.entries}
    unequal = list(unchosen_differences([entry for row in rows for entry in row.entries], varied))
    unranked: dict[str, list[str]] = {}  # The columns without marks, and the conditions that differ in each.
    for column in columns:
        figures = {line: one for line in lines if (one := _figure(line.row, column, metric, layout.training_seeds))}
        for line, figure in figures.items():
            line.figures[column.name] = figure
        if len({figure.metric for figure in figures.values()}) > 1:
            notes.append(f"{column.name} has no marks, because its rows are scored by different metrics.")
            continue
        shown = {run for line in figures for run in line.row.runs if results_in(column, run)}
        conflicts = [(line_of[a.run], line_of[b.run], names) for a, b, names in unequal if {a.run, b.run} <= shown]
        if len(figures) > 1 and conflicts:
            unranked[column.name] = [name for _, _, names in conflicts for name in names]
        elif len(figures) > 1:
            notes += ranking_note(_mark(list(figures.values())), column.name)
        if baseline in figures:
            apart = {frozenset(conflict[:2]) for conflict in conflicts}
            others = [
                line for line in figures if line is not baseline and not any(pair <= {baseline, line} for pair in apart)
            ]
            _set_against(figures[baseline], [figures[line] for line in others])
    if unranked:
        differing = list(dict.fromkeys(name for own in unranked.values() for name in own))
        where = "" if len(unranked) == len(columns) else f" in {listed(list(unranked))}"
        notes.append(f"No best is named{where}, because the runs differ in {in_words(differing)}.")
        author_notes.append(how_to_vary(differing))
    notes += [f"{line.label} has no finished episode with this metric." for line in lines if not line.figures]
    titles, notes = [column.name for column in columns], list(dict.fromkeys(notes))
    return PaperTable(list(names), titles, lines, notes, author_notes, baseline)


def _figure(row: Row, column: Column, name: str | None, training_seeds: bool) -> Figure | None:
    """A mean needs a finished episode of each of its groups, and one metric for all of them."""
    runs = [run for run in row.runs if results_in(column, run)]
    metrics = {run.metric(name) if name else run.headline for run in runs}
    if len(metrics) != 1 or (name == SUCCESS and not any(run.has_success for run in runs)):
        return None
    repeats = row.repeats
    outcomes = outcomes_in(column, repeats, metric := metrics.pop(), row.across_policies)
    if outcomes.finished.n_groups < len(column.parts):
        return None
    others = [runs[0].metric(other) for other in runs[0].request.scoring.columns or [PROGRESS] if other != metric.name]
    beside = {other: outcomes_in(column, repeats, other) for other in others}
    means = {other: own.mean for other, own in beside.items() if own.n == outcomes.n}
    kind = "training seed" if training_seeds and row.across_policies else row.repeat_kind
    return Figure(metric, outcomes, any(run.sample for run in runs), kind, means)


def _mark(figures: list[Figure]) -> Ranking:
    ranking = rank([figure.outcomes for figure in figures])
    for place in ranking.best:
        figures[place].mark = "best"
    for place in ranking.tied:
        figures[place].mark = "tied"
    return ranking


def _set_against(baseline: Figure, others: list[Figure]) -> None:
    for other in others:
        one, another, level = baseline.outcomes, other.outcomes, ALPHA / len(others)
        if len((pairs := pair(one, another)).weights):
            other.difference = pairs.difference
            other.is_significant = is_shown_better(one, another, level) or is_shown_better(another, one, level)


def _metric_named(typed: str, runs: Sequence[Summary]) -> str:
    known = {name: name for name in (*STORED_AS, *(name for run in runs for name in run.overall.measures))}
    if not any(run.has_success for run in runs):
        del known[SUCCESS]
    spellings = {
        _plain(word): name
        for word, name in (known | {word: name for name, word in STORED_AS.items() if name in known}).items()
    }
    if _plain(typed) not in spellings:
        raise unknown("metric", typed, known)
    return spellings[_plain(typed)]


def _line_named(typed: str, lines: Sequence[Line]) -> Line:
    def names(line: Line) -> set[str]:
        folders = (str(name) for run in line.row.runs for name in (run.run.folder, run.run.folder.name))
        return set(map(_plain, [line.label, " ".join(line.values), ",".join(line.values), *folders]))

    matches = [line for line in lines if _plain(typed.rstrip("/")) in names(line)]
    matches = [line for line in matches if line.label == typed] or matches
    if len(matches) != 1:
        raise unknown("--baseline row", typed, [line.label for line in lines])
    return matches[0]


def _plain(text: str) -> str:
    return "".join(text.lower().replace("_", " ").replace("-", " ").split())
