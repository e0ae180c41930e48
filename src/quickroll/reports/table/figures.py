"""The table that papers print: a row for each setting or method, and a column for each group of tasks."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError, require_range, unknown
from quickroll.interfaces.notices import listed
from quickroll.interfaces.records import PROGRESS
from quickroll.interfaces.scoring import SUCCESS
from quickroll.reports.columns import By, Column, columns_of, outcomes_in, results_in
from quickroll.reports.comparability import how_to_vary, in_words, unchosen_differences
from quickroll.reports.labels import label_of
from quickroll.reports.layout import Mark
from quickroll.reports.published import Cited, Published, read_published
from quickroll.reports.table.checkpoints import HOW_TO_RANK, at_step
from quickroll.reports.table.finding import Entry
from quickroll.reports.table.names import Names, checked_latex, plain, require_distinct
from quickroll.reports.table.naming import name_rows
from quickroll.reports.table.notes import author_notes_of, ranking_note, table_notes
from quickroll.reports.table.rows import Row, rows_of
from quickroll.results.metrics import STORED_AS, Better, Metric, sign_of
from quickroll.results.stats.intervals import ALPHA
from quickroll.results.stats.outcomes import Outcomes
from quickroll.results.stats.paired import pair
from quickroll.results.stats.ranking import Ranking, is_shown_better, rank
from quickroll.results.summary import Summary

MOST_COLUMNS = 200
EPISODES = "Episodes"


@dataclass(frozen=True)
class TableOptions:
    """What the user chooses of a table. Each field is a flag of `quickroll table`."""

    by: By | None = None
    metric: str | None = None
    better: Better | None = None
    baseline: str | None = None
    training_seeds: bool = False  # The policies of a row were trained separately, which no folder can show.
    step: str | None = None
    published: Path | None = None
    rename: Sequence[str] = ()
    latex: Sequence[str] = ()
    order: Sequence[str] = ()
    columns: Sequence[str] = ()
    decimals: int | None = None
    marks: bool = True
    caption: str | None = None
    latex_caption: str | None = None

    def __post_init__(self) -> None:
        require_range("--decimals", self.decimals or 0, 0, 6)
        checked_latex(self.latex_caption or "", "--latex_caption")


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
class CitedLine:
    name: str
    figures: dict[str, Cited]  # By column.


@dataclass(frozen=True)
class PaperTable:
    headings: list[str]
    columns: list[str]  # Those with scores. The last is the overall one.
    lines: list[Line]
    notes: list[str]
    author_notes: list[str]  # Notes about the folders. LaTeX has them only as comments.
    baseline: Line | None
    cited: list[CitedLine]
    beside: dict[str, Metric | None]  # The further columns, with other metrics or else the number of episodes.
    shown: list[str]  # Of both kinds of column, in the user's order.
    latex: dict[str, str]  # For the names that the user has written in LaTeX.
    options: TableOptions

    @property
    def complete(self) -> bool:
        return all(run.complete for line in self.lines for run in line.row.runs)


def paper_table(
    entries: Sequence[Entry], options: TableOptions = TableOptions(), varied: Collection[str] = ()
) -> PaperTable:
    """`varied` are the conditions across which the user means to rank."""
    metric = options.metric and metric_named(options.metric, [entry.run for entry in entries])
    rows = rows_of(at_step(entries, options.step, metric, options.better) if options.step else entries)
    runs = [run for row in rows for run in row.runs]
    columns, labels = columns_of(runs, options.by), name_rows(rows)
    if len(columns) > MOST_COLUMNS:
        raise QuickrollError(
            f"This table would have {len(columns):,} columns, over the limit of {MOST_COLUMNS}. Drop --by, or see "
            "each task's score with `quickroll report --format=csv`."
        )
    papers = read_published(options.published) if options.published else []
    others = (run.metric(name).title for run in runs for name in run.request.scoring.columns or [PROGRESS])
    known = [
        *(one.name for one in columns),
        *(one.name for one in papers),
        *labels,
        *itertools.chain(*labels.values()),
        *others,
        EPISODES,
    ]
    as_in_papers = _papers_headings(runs, columns) if metric is None else {}
    names = Names(known, [*(f"{old}={new}" for old, new in as_in_papers.items()), *options.rename], options.latex)
    labels = {heading: list(map(names, own)) for heading, own in labels.items()}
    lines = [
        Line(row, label_of(labels, place), [own[place] for own in labels.values()]) for place, row in enumerate(rows)
    ]
    first = names.ordered(
        [*((line, [line.label, *line.values]) for line in lines), *((one, [names(one.name)]) for one in papers)],
        options.order,
    )
    lines, papers = (
        [one for one in first if isinstance(one, Line)],
        [one for one in first if isinstance(one, Published)],
    )
    cited, cited_notes = _cited(papers, columns, runs, metric, names)
    columns = [column._replace(name=names(column.name)) for column in columns]
    if options.rename:
        require_distinct([column.name for column in columns])
        require_distinct([line.label for line in lines])
    baseline = _line_named(options.baseline, lines, names) if options.baseline else None
    notes, author_notes = _fill(lines, columns, baseline, replace(options, metric=metric), varied)

    titles = [column.name for column in columns]
    last = [line.figures[titles[-1]] for line in lines if titles[-1] in line.figures]
    beside: dict[str, Metric | None] = {names(other.title): other for one in last for other in one.beside}
    if any(figure.episodes for one in cited for title, figure in one.figures.items() if title == titles[-1]):
        beside[names(EPISODES)] = None
    every = [*titles, *(title for title in beside if title not in titles)]
    every = list(dict.fromkeys([*(names(old) for old in as_in_papers if names(old) in every), *every]))
    shown = list(dict.fromkeys(names.find(typed, "--columns name", every) for typed in options.columns)) or every
    if titles[-1] in shown and len(columns[-1].parts) > 1 and options.by != "task" and not set(titles) <= set(shown):
        notes.append(f"{titles[-1]} is over {listed(list(map(names, columns[-1].parts)))}.")
    if cited and any("env.task_ids" in run.flags() for run in runs):
        notes.append("Some runs have only a part of a group's tasks, and a cited figure is of them all.")
    latex = {names(one.name): one.latex for one in papers if one.latex} | names.latex
    headings, author_notes = list(map(names, labels)), author_notes + cited_notes
    return PaperTable(headings, titles, lines, notes, author_notes, baseline, cited, beside, shown, latex, options)


def _papers_headings(runs: Sequence[Summary], columns: Sequence[Column]) -> dict[str, str]:
    """By the title that each takes the place of, for a table of one score and the metrics beside it."""
    scoring = runs[0].request.scoring
    if len(columns) > 1 or any(run.headline.name != scoring.headline for run in runs):
        return {}
    return {
        columns[0].name if name == scoring.headline else runs[0].metric(name).title: heading
        for name, heading in scoring.headings.items()
    }


def _cited(
    papers: Sequence[Published], columns: Sequence[Column], runs: Sequence[Summary], name: str | None, names: Names
) -> tuple[list[CitedLine], list[str]]:
    """Also returns a note on each of their figures that is left out."""
    metric = runs[0].metric(name) if name else runs[0].headline
    tasks = [result.task for run in runs for result in run.distinct]
    lines, notes = [], []
    for paper in papers:
        if not paper.is_of(metric, runs[0].headline):
            notes.append(f"Left out: {paper.name}, whose figures are not of {metric.name}.")
            continue
        if figures := paper.figures(columns, tasks, metric):
            lines.append(CitedLine(names(paper.name), {names(title): one for title, one in figures.items()}))
        if (unused := paper.unused(columns)) or not figures:
            have = listed([column.name for column in columns])
            notes.append(f"Left out of {paper.name}: {listed(unused or list(paper.scores))}. The columns are {have}.")
    if papers and not lines:
        raise QuickrollError(f"No published figure fits this table. {notes[0]} Name the scores after the columns.")
    return lines, notes


def _fill(
    lines: list[Line], columns: list[Column], baseline: Line | None, options: TableOptions, varied: Collection[str]
) -> tuple[list[str], list[str]]:
    """Give the lines their figures, marks and differences. Returns the notes for readers, and those for the author."""
    rows = [line.row for line in lines]
    labelled = [(line.row, line.label) for line in lines]
    notes, author_notes = table_notes(labelled, columns), author_notes_of(labelled)
    line_of = {entry.run: line for line in lines for entry in line.row.entries}
    unequal = list(unchosen_differences([entry for row in rows for entry in row.entries], varied))
    unranked: dict[str, list[str]] = {}  # The columns without marks, and the conditions that differ in each.
    for column in columns:
        figures = {line: one for line in lines if (one := figure_of(line.row, column, options))}
        for line, figure in figures.items():
            line.figures[column.name] = figure
        if len({figure.metric for figure in figures.values()}) > 1:
            notes.append(f"{column.name} has no marks, because its rows are scored by different metrics.")
            continue
        shown = {run for line in figures for run in line.row.runs if results_in(column, run)}
        conflicts = [(line_of[a.run], line_of[b.run], names) for a, b, names in unequal if {a.run, b.run} <= shown]
        is_ranked = len(figures) > 1 and options.marks
        if is_ranked and conflicts:
            unranked[column.name] = [name for _, _, names in conflicts for name in names]
        elif is_ranked:
            line, figure = next(iter(figures.items()))
            scoring = next(run for run in line.row.runs if run in shown).request.scoring
            if sign := sign_of(figure.metric.name, scoring, options.better):
                notes += ranking_note(_mark(list(figures.values()), sign), column.name)
            else:
                author_notes.append(
                    f"No best is named, since nothing says which {figure.metric.name} is better. {HOW_TO_RANK}"
                )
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
    return list(dict.fromkeys(notes)), list(dict.fromkeys(author_notes))


def figure_of(row: Row, column: Column, options: TableOptions = TableOptions()) -> Figure | None:
    """A mean needs a finished episode of each of its groups, and one metric for all of them."""
    runs, name = [run for run in row.runs if results_in(column, run)], options.metric
    metrics = {run.metric(name) if name else run.headline for run in runs}
    if len(metrics) != 1 or (name == SUCCESS and not any(run.has_success for run in runs)):
        return None
    repeats = row.repeats
    outcomes = outcomes_in(column, repeats, metric := metrics.pop(), row.across_policies)
    if outcomes.finished.n_groups < len(column.parts):
        return None
    wanted = (other for other in runs[0].request.scoring.columns or [PROGRESS] if other != metric.name)
    others = [replace(runs[0].metric(other), decimals=options.decimals) for other in wanted]
    beside = {other: outcomes_in(column, repeats, other) for other in others}
    means = {other: own.mean for other, own in beside.items() if own.n == outcomes.n}
    kind = "training seed" if options.training_seeds and row.across_policies else row.repeat_kind
    return Figure(replace(metric, decimals=options.decimals), outcomes, any(run.sample for run in runs), kind, means)


def _mark(figures: list[Figure], sign: int) -> Ranking:
    ranking = rank([figure.outcomes.times(sign) for figure in figures])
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


def metric_named(typed: str, runs: Sequence[Summary]) -> str:
    known = {name: name for name in (*STORED_AS, *(name for run in runs for name in run.overall.measures))}
    if not any(run.has_success for run in runs):
        del known[SUCCESS]
    spellings = {
        plain(word): name
        for word, name in (known | {word: name for name, word in STORED_AS.items() if name in known}).items()
    }
    if plain(typed) not in spellings:
        raise unknown("metric", typed, known)
    return spellings[plain(typed)]


def _line_named(typed: str, lines: Sequence[Line], names: Names) -> Line:
    def spellings(line: Line) -> set[str]:
        folders = (str(name) for run in line.row.runs for name in (run.run.folder, run.run.folder.name))
        return set(map(plain, [line.label, " ".join(line.values), ",".join(line.values), *folders]))

    typed = names(typed)
    matches = [line for line in lines if plain(typed.rstrip("/")) in spellings(line)]
    matches = [line for line in matches if line.label == typed] or matches
    if len(matches) != 1:
        raise unknown("--baseline row", typed, [line.label for line in lines])
    return matches[0]
