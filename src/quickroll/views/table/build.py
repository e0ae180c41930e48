"""The table that papers print: a row for each setting, a column for each group of tasks."""

import itertools
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import DETAILS, differences
from quickroll.core.files import read_at_most
from quickroll.core.observations import flatten
from quickroll.core.records import PROGRESS, Key
from quickroll.settings import notation
from quickroll.settings.options import SETTING_FLAG
from quickroll.stats.fixed import wilson
from quickroll.store.folder import open_run, runs_inside, store_paths, task_differences, task_terms
from quickroll.views.compare.comparison import compare
from quickroll.views.compare.entrants import Entrant
from quickroll.views.labels import PATH_FLAGS, heading, label_settings, short_columns
from quickroll.views.summary import Summary, TaskResult, in_order, mean_measures, start_states

STUDY_FILE = "study.json"
MAX_STUDY_BYTES = 20_000_000
MEAN = "Mean"
TOTAL = "Total"
NO_LABEL = ("policy.device", "env.task", "env.task_ids", "env.max_parallel_tasks", "policy.trust_remote_code")

type Episodes = dict[Key, bool | None]  # By task and the episode's own seed. None is missing.
type Column = dict[Summary, list[TaskResult]]  # Each of a row's runs, with its tasks under one heading.


@dataclass(eq=False)
class Figure:
    percent: float
    interval: tuple[float, float]
    spread: float | None  # The standard deviation over seeds, where there are several.
    episodes: Episodes
    is_sample: bool
    progress: float | None
    mark: str = ""  # "best" or "tied".

    @property
    def missing(self) -> int:
        return sum(flag is None for flag in self.episodes.values())

    @property
    def n(self) -> int:
        return len(self.episodes) - self.missing


@dataclass
class Row:
    runs: list[Summary]
    label: str = ""
    values: list[str] = field(default_factory=list)  # Under the table's headings.
    figures: dict[str, Figure] = field(default_factory=dict)  # By column. One that it lacks is not here.

    @property
    def seeds(self) -> list[int]:
        return sorted({run.run.experiment["seed"] for run in self.runs})


@dataclass(frozen=True)
class PaperTable:
    headings: list[str]
    columns: list[str]
    rows: list[Row]
    notes: list[str]

    @property
    def complete(self) -> bool:
        return all(run.complete for row in self.rows for run in row.runs)


def read_runs(folders: Sequence[Path]) -> tuple[list[Summary], list[Path]]:
    """The runs in or under `folders`, and the cells of studies that have not begun."""
    paths = list(
        dict.fromkeys(path for folder in folders for path in _cells(folder) or runs_inside(folder) or [folder])
    )
    unstarted = [path for path in paths if (path.parent / STUDY_FILE).exists() and not store_paths(path)]
    if len(unstarted) == len(paths):
        raise QuickrollError(f"No cell of the study in {paths[0].parent} has begun. Run its command again.")
    return [Summary(open_run(path)) for path in paths if path not in unstarted], unstarted


def _cells(folder: Path) -> list[Path]:
    if not (folder / STUDY_FILE).exists():
        return []
    try:
        cells = notation.read_json(read_at_most(folder / STUDY_FILE, MAX_STUDY_BYTES))["cells"]
        return [folder / Path(cell["folder"]).name for cell in cells]
    except (ValueError, KeyError, TypeError) as error:
        raise QuickrollError(f"Cannot read {folder / STUDY_FILE} ({error}). Run the study's command again.") from None


def paper_table(runs: Sequence[Summary], by: str | None = None) -> PaperTable:
    """With a column for each kind of change if all the runs have those, and else for each group."""
    by = by or ("perturbation" if all(run.breakdowns for run in runs) else "group")
    rows: list[Row] = []
    for run in runs:
        if (row := next((row for row in rows if all(_same_setting(run, other) for other in row.runs)), None)) is None:
            rows.append(row := Row([]))
        row.runs.append(run)
    parts = {run: run.parts(by) for run in runs}
    names = [name for own in parts.values() for name in own]
    if not (groups := list(dict.fromkeys(names)) if by == "group" else in_order(names)):
        raise QuickrollError(f"The tasks of these runs have no {by}. Drop --by.")
    mean = TOTAL if by != "group" else f"{MEAN} of groups" if MEAN in groups else MEAN
    for row in rows:
        columns_of_row = [{run: parts[run].get(group, []) for run in row.runs} for group in groups]
        figures = (_figure(row, [column]) for column in columns_of_row)
        row.figures = {group: figure for group, figure in zip(groups, figures, strict=True) if figure}
        whole = columns_of_row if by == "group" else [{run: run.distinct for run in row.runs}]  # As its paper has it.
        if 1 < len(groups) == len(row.figures) and (figure := _figure(row, whole)):
            row.figures[mean] = figure
    columns = groups + [mean] * (len(groups) > 1)
    for column in columns if len(rows) > 1 else []:
        _mark([row.figures[column] for row in rows if column in row.figures])

    settings = _what_differs(rows)
    values = short_columns(settings) or {"run": [row.runs[0].request.job_name for row in rows]}
    for place, (row, label) in enumerate(zip(rows, label_settings(settings), strict=True)):
        row.values = [column[place] for column in values.values()]
        row.label = label if len(rows) > 1 else row.values[0]
    return PaperTable(list(map(heading, values)), columns, rows, _notes(rows, groups))


def _same_setting(one: Summary, other: Summary) -> bool:
    terms = (task_terms(run.request.tasks) for run in (one, other))
    return differences(one.run.experiment, other.run.experiment).keys() <= {"seed"} and not task_differences(*terms)


def _what_differs(rows: list[Row]) -> list[dict[str, Any]]:
    """The flags that were typed, if they tell the rows apart; or else more and more of what was stored."""
    firsts = [row.runs[0] for row in rows]
    typed = [{name: value for name, value in run.flags().items() if _names_a_setting(name)} for run in firsts]
    stored = [{name.replace("/", "."): value for name, value in flatten(run.run.experiment).items()} for run in firsts]
    names = dict.fromkeys(name for flags in typed for name in flags if name not in ("policy.type",))
    given = [
        {name: own[name] for name in own if name in ("policy.type", *PATH_FLAGS)}
        | {name: kept.get(name, own.get(name)) for name in names if name in own or name in kept}
        for own, kept in zip(typed, stored, strict=True)
    ]
    unseen = ("seed", "policy.weights", DETAILS)
    rest = [{name: value for name, value in kept.items() if not name.startswith(unseen)} for kept in stored]
    folders = [{"run": str(run.run.folder)} for run in firsts]
    nothing: list[dict[str, Any]] = [{}] * len(rows)
    for extra in (nothing, rest):
        settings = [own | more for own, more in zip(given, extra, strict=True)]
        if (
            len({json.dumps(one, sort_keys=True) for one in settings}) == len(rows)
            and len(short_columns(settings)) <= 6
        ):
            return settings
    return [own | more for own, more in zip(given, folders, strict=True)]


def _names_a_setting(flag: str) -> bool:
    return flag not in NO_LABEL and bool(SETTING_FLAG.fullmatch(flag))


def _episodes(column: Column, seed: int) -> Episodes:
    found: Episodes = {}
    for run, results in column.items():
        for result in results if run.run.experiment["seed"] == seed else []:
            for index in result.missing:
                found.setdefault((result.task.name, seed + index))
            scores = zip(result.indices, result.tally.scores, strict=True)
            found |= {(result.task.name, seed + index): score.success for index, score in scores}
    return found


def _figure(row: Row, groups: list[Column]) -> Figure | None:
    """Of the mean over `groups`, which count alike whatever their sizes, and then over the seeds that have them all."""
    rates: list[float] = []
    sizes: list[int] = []
    episodes: Episodes = {}
    for seed in row.seeds:
        parts = [_episodes(group, seed) for group in groups]
        finished = [[flag for flag in part.values() if flag is not None] for part in parts]
        if all(finished):
            rates.append(statistics.fmean(map(statistics.fmean, finished)))
            sizes += map(len, finished)
        for part in parts:
            episodes |= part
    if not rates:
        return None
    rate, distinct = statistics.fmean(rates), sum(flag is not None for flag in episodes.values())
    worth = min(distinct, len(sizes) ** 2 / sum(1 / size for size in sizes))  # As one sample of this size would be.
    low, high = wilson(rate * worth, worth)
    spread = 100 * statistics.stdev(rates) if len(rates) > 1 else None
    is_sample = any(run.sample for run in row.runs)
    return Figure(100 * rate, (100 * low, 100 * high), spread, episodes, is_sample, _progress(groups))


def _progress(groups: list[Column]) -> float | None:
    scores = ((score for own in group.values() for result in own for score in result.tally.scores) for group in groups)
    means = [mean_measures(score.measures for score in own) for own in scores]
    return statistics.fmean(mean[PROGRESS] for mean in means) if all(PROGRESS in mean for mean in means) else None


def _mark(figures: list[Figure]) -> None:
    """No best is named that missing episodes could displace, nor one that a stop rule has dropped."""
    if len(figures) < 2:
        return
    longest = max(figure.n for figure in figures)
    rivals = [figure for figure in figures if not figure.is_sample or figure.n == longest]
    best = max(rivals, key=lambda figure: figure.percent)
    others = [figure for figure in rivals if figure is not best]
    if any((best.missing or other.missing) and _bounds(other)[1] > _bounds(best)[0] for other in others):
        return
    paired = [other for other in others if other.episodes.keys() & best.episodes.keys()]
    tests = compare(_entrant(best), list(map(_entrant, paired)))
    beaten = [other for other, test in zip(paired, tests, strict=True) if test.verdict == "first"]
    beaten += [other for other in others if other not in paired and other.interval[1] < best.interval[0]]
    for figure in rivals:
        figure.mark = "best" if figure.percent == best.percent else "" if figure in beaten else "tied"


def _bounds(figure: Figure) -> tuple[float, float]:
    won = figure.percent * figure.n
    return won / len(figure.episodes), (won + 100 * figure.missing) / len(figure.episodes)


def _entrant(figure: Figure) -> Entrant:
    successes = {key: flag for key, flag in figure.episodes.items() if flag is not None}
    return Entrant("", successes, figure.episodes.keys() - successes.keys(), {}, None, False)


def _notes(rows: list[Row], groups: list[str]) -> list[str]:
    notes = []
    for row in rows:
        notes += _seed_notes(row, f"{row.label}: " if len(rows) > 1 else "")
        notes += [caveat for run in row.runs for caveat in run.caveats if caveat != run.sample]
        if missing := sum(run.overall.missing for run in row.runs):
            notes.append(f"† {row.label} lacks {missing:,} of its episodes, which are left out.")
    if any(run.stopped_early for row in rows for run in row.runs):
        notes.append("‡ A sample: a rule stopped it early, which its interval does not allow for.")
    if any(run.is_drawn for row in rows for run in row.runs):
        notes.append("‡ A sample, drawn with --eval.sample.")
    for group in groups:
        tasks = {frozenset(task for task, _ in row.figures[group].episodes) for row in rows if group in row.figures}
        if len(tasks) > 1:
            notes.append(f"The rows did not all run the same tasks of {group}.")
    return list(dict.fromkeys(notes))


def _seed_notes(row: Row, lead: str) -> list[str]:
    seeds = row.seeds
    if len(seeds) < 2:
        return []
    by_seed = [
        {
            (result.task.name, index): score[2:5]
            for run in row.runs
            if run.run.experiment["seed"] == seed
            for result in run.distinct
            for index, score in zip(result.indices, result.tally.scores, strict=True)
        }
        for seed in seeds
    ]
    if by_seed[0] and all(one == by_seed[0] for one in by_seed):
        return [f"{lead}every seed gave the same episodes, so the spread over seeds says nothing.".capitalize()]
    if start_states(row.runs[0].run.experiment):
        return ["On LIBERO a seed changes the policy's noise and the fixtures, and not the start states."]
    most = max(run.request.n_episodes for run in row.runs)
    return [
        f"Seeds {one} and {other} share {most - (other - one)} of each task's {most} episodes, since episode i uses "
        "seed + i, so the spread is too small. `quickroll study --seeds=N` chooses seeds that share none."
        for one, other in itertools.pairwise(seeds)
        if other - one < most
    ][:1]
