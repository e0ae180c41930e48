"""Which runs make each point of each curve, and the words that go with the plot."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.notices import listed
from quickroll.reports.columns import By, columns_of
from quickroll.reports.comparability import how_to_vary, in_words, unchosen_differences
from quickroll.reports.conditions import conditions_of
from quickroll.reports.labels import PATH_FLAGS, distinct_parts, label_settings
from quickroll.reports.table.checkpoints import at_step, training_names
from quickroll.reports.table.figures import Figure, TableOptions, figure_of, metric_named
from quickroll.reports.table.finding import Entry
from quickroll.reports.table.formats import PLURALS, span
from quickroll.reports.table.names import Names, plain, require_distinct
from quickroll.reports.table.rows import Row, checkpoint_notes, row_author_notes, row_notes, rows_of
from quickroll.results.metrics import Better, Metric
from quickroll.results.stats.intervals import Interval
from quickroll.settings.flags import as_typed, flag_name, flatten

STEP = "step"
MOST_CURVES, MOST_PANELS = 24, 60

type Place = float | str | None  # On the horizontal axis. A run that has none, such as a baseline, is a level line.


@dataclass(frozen=True)
class PlotOptions:
    """What the user chooses of a plot. Each field is a flag of `quickroll plot`."""

    x: str | None = None
    panels: bool = False
    by: By | None = None
    metric: str | None = None
    better: Better | None = None
    step: str | None = None
    training_seeds: bool = False
    band: Literal["interval", "sd", "none"] = "interval"
    log: bool = False
    width: float | None = None
    rename: Sequence[str] = ()
    latex: Sequence[str] = ()
    order: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.width is not None and not 1.5 <= self.width <= 20:
            raise QuickrollError(f"--width is in inches, and must be from 1.5 to 20, not {self.width:g}.")


@dataclass(frozen=True)
class Plot:
    panels: dict[str, dict[str, dict[Place, Figure]]]  # By panel, by curve, and by place in order.
    curves: list[str]
    metric: Metric
    x_title: str
    y_title: str
    options: PlotOptions
    latex: dict[str, str]
    notes: list[str] = field(default_factory=list)
    author_notes: list[str] = field(default_factory=list)

    @property
    def figures(self) -> list[Figure]:
        return [one for curves in self.panels.values() for points in curves.values() for one in points.values()]

    def band(self, figure: Figure) -> Interval | None:
        mean = figure.outcomes.mean
        if self.options.band == "sd":
            return None if figure.spread is None else (mean - figure.spread, mean + figure.spread)
        return figure.outcomes.uncertainty.error_bar(mean) if self.options.band == "interval" else None

    @property
    def band_title(self) -> str:
        """It is empty if there is no band."""
        if not any(map(self.band, self.figures)):
            return ""
        what = "± SD" if self.options.band == "sd" else "95% interval" if self.metric.is_bounded else "± SE"
        repeated = [one for one in self.figures if one.spread is not None]
        if not repeated:
            return what
        kinds = {one.repeat_kind for one in repeated}
        counts = [len(one.outcomes.repeat_means) for one in (repeated if self.options.band == "sd" else self.figures)]
        return f"{what} over {span(counts)} {PLURALS[kinds.pop()] if len(kinds) == 1 else 'repeats'}"

    @property
    def caption(self) -> str:
        last = [one.outcomes.n for points in list(self.panels.values())[-1].values() for one in points.values()]
        band = f", with the {self.band_title}".replace("the ±", "the mean ±") if self.band_title else ""
        sizes = span(last or [one.outcomes.n for one in self.figures])
        return f"{self.y_title} against {self.x_title.lower()}{band}, from {sizes} episodes a point."


def make_plot(entries: Sequence[Entry], options: PlotOptions, varied: Collection[str] = ()) -> Plot:
    """`varied` are the conditions across which the user means to compare."""
    author_notes = [f"Left out: {one.run.run.folder}, of an older training run." for one in entries if one.is_outdated]
    entries = [entry for entry in entries if not entry.is_outdated]
    metric_name = options.metric and metric_named(options.metric, [entry.run for entry in entries])
    x = _x_flag(entries, options)
    names_checkpoint = x == STEP or x in PATH_FLAGS
    if options.step and names_checkpoint:
        raise QuickrollError(f"--step chooses one checkpoint, and this plot is against {x}. Drop it, or change --x.")
    if options.step or (not names_checkpoint and _has_several_steps(entries)):
        entries = at_step(entries, options.step or "last", metric_name, options.better)
    for _, _, conditions in unchosen_differences(entries, {*varied, x}):
        raise QuickrollError(f"These runs differ in {in_words(conditions)}. {how_to_vary(conditions)}")

    runs, curves = [entry.run for entry in entries], _curves(entries, x)
    columns = columns_of(runs, options.by) if options.panels or options.by else columns_of(runs)[-1:]
    if len(curves) > MOST_CURVES or len(columns) > MOST_PANELS:
        raise QuickrollError(
            f"That would be {len(curves):,} curves in {len(columns):,} panels, and the limits are {MOST_CURVES} and "
            f"{MOST_PANELS}. Give fewer runs, or make several of them one method with --row."
        )
    metric = runs[0].metric(metric_name) if metric_name else runs[0].headline
    in_epochs = all(entry.counts_epochs for entry in entries if entry.checkpoint)
    x_title = x.rpartition(".")[2] if x != STEP else "Epoch" if in_epochs else "Training step"
    y_title = metric.title + (" (%)" if metric.in_percent else "")
    known = [*curves, *(column.name for column in columns), x_title, y_title, metric.title]
    names = Names(known, options.rename, options.latex)
    require_distinct(list(map(names, curves)))
    rows: dict[str, dict[Place, Row]] = {}
    for name in names.ordered([(name, [names(name)]) for name in curves], options.order):
        points = _whole_points(curves[name], name, author_notes) if x == STEP else curves[name]
        rows[names(name)] = {place: _row(own, name, place) for place, own in points.items()}

    chosen = TableOptions(metric=metric_name, training_seeds=options.training_seeds)
    panels = {
        names(column.name): {
            name: {place: one for place, row in points.items() if (one := figure_of(row, column, chosen))}
            for name, points in rows.items()
        }
        for column in columns
    }
    y_title = names(metric.title) if names(metric.title) != metric.title else names(y_title)
    plot = Plot(panels, list(rows), metric, names(x_title), y_title, options, names.latex, [], author_notes)
    if {figure.metric for figure in plot.figures} != {metric}:
        raise QuickrollError(
            f"These runs have no finished episodes that are all scored by {metric.name}. Draw one benchmark at a "
            "time, choose a --metric, or pass --panels."
        )
    _add_notes(plot, rows)
    return plot


def _add_notes(plot: Plot, rows: dict[str, dict[Place, Row]]) -> None:
    labelled = [(row, name) for name, points in rows.items() for row in points.values()]
    notes = conditions_of({name: [run for row in own.values() for run in row.runs] for name, own in rows.items()})
    notes += [note for row, name in labelled for note in row_notes(row, name)]
    whole = [(Row(setups=[setup for row in own.values() for setup in row.setups]), name) for name, own in rows.items()]
    notes += checkpoint_notes(whole)
    if len({frozenset(task for run in row.runs for task in run.parts("task")) for row, _ in labelled}) > 1:
        notes.append("The points are not all of the same tasks.")
    plot.notes.extend(dict.fromkeys(notes))
    for name, points in rows.items():
        plot.author_notes.extend(row_author_notes(list(points.values())[-1], name))
        if lacking := [one for one in points if not any(one in curves[name] for curves in plot.panels.values())]:
            where = listed([_place_text(place) for place in lacking])
            plot.author_notes.append(f"Left out: {name} at {where}, which lacks the episodes of a group.")


def _has_several_steps(entries: Sequence[Entry]) -> bool:
    checkpoints = {entry.checkpoint[:2] for entry in entries if entry.checkpoint}
    return len(checkpoints) > len({training for training, _ in checkpoints})


def _x_flag(entries: Sequence[Entry], options: PlotOptions) -> str:
    """By default it is the step, or else the last flag that differs between the runs, and a number if one is."""
    typed = [{**entry.settings, **(entry.cell.flags if entry.cell else {})} for entry in entries]
    flags = list(dict.fromkeys(name for entry in entries if entry.cell for name in entry.cell.varied))
    others = dict.fromkeys(name for entry, own in zip(entries, typed, strict=True) if not entry.row for name in own)
    flags += [name for name in others if name not in flags]
    flags = [name for name in flags if len({_value(entry, name) for entry in entries} - {None}) > 1]
    if options.x:
        every = {name: name for entry in entries for name in (*entry.run.flags(), *flatten(entry.run.run.experiment))}
        every = {name: name for name in every if "." in name and name.count("/") == 0} | {STEP: STEP}
        spellings = {plain(name.rpartition(".")[2]): name for name in (*every, *flags)}
        spellings |= {plain(name): name for name in every} | {"steps": STEP, "trainingstep": STEP}
        if not (x := spellings.get(plain(flag_name(options.x.removeprefix("--"))))):
            raise unknown("--x", options.x, [STEP, *flags])
    elif _has_several_steps(entries) and not options.step:
        x = STEP
    else:
        numeric = [name for name in flags if all(_is_number(_value(entry, name) or "0") for entry in entries)]
        x = (numeric or flags or [STEP])[-1]
    if len({_value(entry, x) for entry in entries} - {None}) < 2:
        raise QuickrollError(
            f"These runs have no two values of {x} to draw against. Give a sweep or a study, or name a flag that "
            "differs between them with --x. `quickroll table` shows them as they are."
        )
    return x


def _value(entry: Entry, x: str) -> str | None:
    """A run whose command did not give the flag has the value that it ran with."""
    if x == STEP:
        return str(entry.checkpoint.step) if entry.checkpoint else None
    value = entry.run.flags().get(x, flatten(entry.run.run.experiment).get(x))
    return None if value is None else as_typed(value)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _place_text(place: Place) -> str:
    return f"{place:.15g}" if isinstance(place, float) else place or "its level"


def _curves(entries: Sequence[Entry], x: str) -> dict[str, dict[Place, list[Entry]]]:
    """A curve is a named method, or else a training run or whatever else has one setting apart from `x`."""
    values = [_value(entry, x) for entry in entries]
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    places: dict[str | None, Place] = {None: None}
    if all(map(_is_number, distinct)):
        places |= {value: float(value) for value in sorted(distinct, key=float)}
    else:
        places |= dict(zip(distinct, distinct_parts(distinct) if x in PATH_FLAGS else distinct, strict=True))
    keys = [_curve_key(entry, x, value is None) for entry, value in zip(entries, values, strict=True)]
    label_of = _labels(list(dict.fromkeys(keys)))
    curves: dict[str, dict[Place, list[Entry]]] = {label: {} for label in label_of.values()}
    for value, place in places.items():
        for entry, its_value, its_key in zip(entries, values, keys, strict=True):
            if its_value == value:
                curves[label_of[its_key]].setdefault(place, []).append(entry)
    return curves


class _CurveKey(NamedTuple):
    name: str
    training: str  # Of a curve without a name.
    settings: tuple[tuple[str, str], ...]


def _curve_key(entry: Entry, x: str, is_level: bool) -> _CurveKey:
    name = entry.row or (entry.run.run.folder.resolve().name if is_level and not entry.cell else "")
    flags = [flag for flag in entry.settings if not name or (entry.cell and flag in entry.cell.varied)]
    training = entry.checkpoint.training if entry.checkpoint and not name and x not in PATH_FLAGS else ""
    return _CurveKey(name, training, tuple((flag, entry.settings[flag]) for flag in sorted(flags) if flag != x))


def _labels(keys: list[_CurveKey]) -> dict[_CurveKey, str]:
    """Curves without a name go by what tells them from each other. A lone one needs no label."""
    labels: dict[_CurveKey, str] = {}
    for name in dict.fromkeys(key.name for key in keys):
        own = [key for key in keys if key.name == name]
        runs = training_names([key.training for key in own])
        apart = label_settings([{"method": run, **dict(key.settings)} for key, run in zip(own, runs, strict=True)])
        if len(own) == 1:
            apart = ["" if name or len(keys) == 1 else runs[0] or "runs"]
        labels |= {key: ", ".join(filter(None, [name, words])) for key, words in zip(own, apart, strict=True)}
    return {key: labels[key] for key in keys}


def _whole_points(points: dict[Place, list[Entry]], name: str, notes: list[str]) -> dict[Place, list[Entry]]:
    """A mean over a changing set of seeds or tasks would move by itself, so a step needs all of them."""
    held = {
        step: {(one.checkpoint and one.checkpoint.training, task) for one in own for task in one.run.parts("task")}
        for step, own in points.items()
    }
    everything = set().union(*held.values())
    if not (whole := {step: own for step, own in points.items() if held[step] == everything}):
        raise QuickrollError(
            f"No step of {name or 'this curve'} has all of its training runs and tasks. Score them at the same steps, "
            "or give each its own --row."
        )
    if partial := [_place_text(step) for step in points if step not in whole]:
        notes.append(
            f"Left out: {name or 'the curve'} at step {listed(partial)}, which lacks a training run or a task."
        )
    return whole


def _row(entries: list[Entry], name: str, place: Place) -> Row:
    row, *others = rows_of(entries)
    if others and not entries[0].row:
        raise QuickrollError(
            f"{row.runs[0].run.folder} and {others[0].runs[0].run.folder} would be one point, at {_place_text(place)}, "
            "and nothing shows them to be one policy. Name each method and its runs with --row 'NAME=RUNS'."
        )
    return rows_of([replace(entry, row=name, cell=None) for entry in entries])[0] if others else row
