"""Figures from other people's papers, as the user lists them in a YAML file."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.notices import listed
from quickroll.interfaces.records import Task
from quickroll.process.files import read_at_most
from quickroll.reports.columns import MEAN, TOTAL, Column
from quickroll.reports.table.names import checked_latex, plain
from quickroll.results.metrics import STORED_AS, Metric
from quickroll.settings import notation
from quickroll.settings.flags import Flags, flag_name, flatten

MAX_BYTES = 1_000_000
EXAMPLE = "OpenVLA: {scores: {libero_spatial: 84.7}, episodes: 500}"
KEYS = ("scores", "episodes", "tasks", "latex", "metric", "protocol", "flags")
OVERALL = "overall"
OVERALL_WORDS = (OVERALL, "mean", "average", "avg", "avg.", "total")
NO_FIGURE = ("", "-", "–", "—", "n/a")
FIGURE = re.compile(r"([-+]?(?=\.?\d)\d*(?:\.(\d*))?)\s*(%?)\s*(?:(?:±|\+/?-)\s*(\d*\.?\d+)\s*%?)?")


class Cited(NamedTuple):
    value: float  # As the paper prints it, which for a rate is in percent.
    decimals: int
    spread: str = ""  # What the paper puts after ±.
    says_percent: bool = False
    episodes: int | None = None
    worth: float | None = (
        None  # The episodes of one group that would be as precise. A mean of unequal groups has fewer.
    )

    def text(self, decimals: int | None = None) -> str:
        """It never gets more digits than the paper gave."""
        shown = self.decimals if decimals is None else min(self.decimals, decimals)
        return f"{self.value:.{shown}f}" + (f" ± {self.spread}" if self.spread else "")


@dataclass(frozen=True)
class Published:
    """One row of the file."""

    name: str
    scores: dict[str, Cited]  # By group or other column. The paper's own average is under `OVERALL`.
    episodes: int | dict[str, int] | None = None  # Behind each group's score.
    tasks: dict[str, Cited] = field(default_factory=dict)
    latex: str = ""
    metric: str = ""
    protocol: str = ""
    flags: Flags = field(default_factory=dict)

    def figures(self, columns: Sequence[Column], tasks: Iterable[Task], metric: Metric) -> dict[str, Cited]:
        """By column, where the row has a figure of just that column's tasks."""
        self._require_units(metric)
        by_name = {task.name: task for task in tasks}
        found = {}
        for column in columns:
            if column.by == "task":
                figure = self.of_task(by_name[column.parts[0]])
            elif column.by is None or len(column.parts) > 1:
                parts = column.parts if column.by else [other.parts[0] for other in columns[:-1]]
                figure = self._mean(column, parts, column is columns[-1])
            else:
                figure = self._score(column.parts[0])
                if column is columns[-1] and list(self.scores) == [OVERALL]:
                    figure = self._score(OVERALL)
            if figure:
                found[column.name] = figure
        return found

    def of_task(self, task: Task) -> Cited | None:
        names = (task.name, f"{task.group} {task.id}", task.name.removeprefix(f"{task.group}/"), task.text)
        spellings = {_key(lead + name) for name in names for lead in ("", task.group)}
        return next((figure for name, figure in self.tasks.items() if _key(name) in spellings), None)

    def unused(self, columns: Sequence[Column]) -> list[str]:
        """The names under `scores` that are no column."""
        known = {OVERALL, *(_key(name) for column in columns for name in (column.name, *column.parts))}
        return [name for name in self.scores if _key(name) not in known]

    def _score(self, name: str) -> Cited | None:
        figure = next((figure for own, figure in self.scores.items() if _key(own) == _key(name)), None)
        return figure and figure._replace(episodes=self._episodes(name), worth=self._episodes(name))

    def _episodes(self, name: str) -> int | None:
        return self.episodes.get(_key(name)) if isinstance(self.episodes, dict) else self.episodes

    def _mean(self, column: Column, parts: Sequence[str], is_last: bool) -> Cited | None:
        """The paper's average counts only if it is over the same groups. Otherwise that of its groups' scores does."""
        groups = {_key(name) for name in self.scores} - {OVERALL}
        if _key(column.name) in groups:  # One of the benchmark's own means.
            name: str | None = column.name
        else:
            is_same = not groups or groups == set(map(_key, parts)) or column.name not in (MEAN, TOTAL)
            name = OVERALL if is_last and is_same else None
        own = [figure for part in parts if (figure := self._score(part))]
        figure = self._score(name) if name else None
        if not figure and column.by and len(own) == len(parts):
            figure = Cited(fmean(one.value for one in own), max(1, *(one.decimals for one in own)))
        sizes = [size for part in parts if (size := self._episodes(part))]
        if not figure or len(sizes) < len(parts):
            return figure
        worth = len(sizes) ** 2 / sum(1 / size for size in sizes) if column.by else sum(sizes)
        return figure._replace(episodes=sum(sizes), worth=worth)

    def is_of(self, metric: Metric, headline: Metric) -> bool:
        return plain(self.metric or headline.name) in (plain(metric.name), plain(STORED_AS.get(metric.name, "-")))

    def _require_units(self, metric: Metric) -> None:
        low, high = (metric.scale * end for end in metric.bounds)
        for figures in (self.scores, self.tasks):
            for name, figure in figures.items():
                if not low <= figure.value <= high or (figure.says_percent and not metric.in_percent):
                    limits = f", from {low:g} to {high:g}" if math.isfinite(high - low) else ""
                    raise QuickrollError(
                        f"{self.name} has {figure.text()}{'%' if figure.says_percent else ''} for {name}, which is no "
                        f"{metric.name}{limits}. Correct it, or name the row's `metric`."
                    )
            top = max(figures.values(), default=None)
            if metric.in_percent and top and 0 < top.value <= 1 and not any(o.says_percent for o in figures.values()):
                raise QuickrollError(
                    f"{self.name} has {top.text()}, which may be a fraction or a percentage. "
                    f"Write {100 * top.value:g}% or {top.text()}%, and likewise its other figures."
                )


def bare_figure(text: str) -> Published | None:
    """From `76.5%`, or `76.5%/500` with its number of episodes in all."""
    score, slash, episodes = text.strip().partition("/")
    if not FIGURE.fullmatch(score) or (slash and not episodes.isdecimal()) or not (slash or "%" in score):
        return None
    row = Published("the published figure", {OVERALL: _cited(score, OVERALL)})
    return replace(row, episodes={OVERALL: int(episodes)}) if slash and int(episodes) else row


def read_published(file: Path) -> list[Published]:
    try:
        content = notation.read_yaml(read_at_most(file, MAX_BYTES))
        if not isinstance(content, dict) or not content:
            raise ValueError(f"it must be YAML that gives each row's name and its scores, as in {EXAMPLE}")
        return [_row(str(name).strip(), saved) for name, saved in content.items()]
    except (ValueError, QuickrollError) as error:
        raise QuickrollError(f"Cannot read the published figures in {file}: {str(error).removesuffix('.')}.") from None


def _row(name: str, saved: Any) -> Published:
    given = _mapping(saved, name, lambda key: key.lower())
    if wrong := next((key for key in given if key not in KEYS), None):
        raise unknown(f"key of {name}:", wrong, KEYS, f"A row has {listed(KEYS)}, as in {EXAMPLE}.")
    scores = given.get("scores")
    scores = _figures(scores if isinstance(scores, dict) else {OVERALL: scores}, name)
    if not scores:
        raise ValueError(f"{name} has no scores. Give them as in {EXAMPLE}")
    episodes = given.get("episodes")
    if isinstance(episodes, dict):
        episodes = {own: _count(size, name) for own, size in _mapping(episodes, name, _key).items()}
    elif episodes is not None:
        episodes = {OVERALL: _count(episodes, name)} if list(scores) == [OVERALL] else _count(episodes, name)
    tasks: dict[str, Any] = {}
    for task, own in _mapping(given.get("tasks") or {}, f"'tasks' of {name}").items():
        inner = dict(enumerate(own)) if isinstance(own, list) else own  # A group's tasks, by id or by name.
        tasks |= {f"{task} {key}": value for key, value in inner.items()} if isinstance(inner, dict) else {task: own}
    flags = flatten(_mapping(given.get("flags") or {}, f"'flags' of {name}", lambda key: key.removeprefix("--")))
    latex, metric, protocol = (str(given.get(key) or "").strip() for key in ("latex", "metric", "protocol"))
    flags = {flag_name(flag): value for flag, value in flags.items()}
    return Published(name, scores, episodes, _figures(tasks, name), checked_latex(latex, name), metric, protocol, flags)


def _mapping(saved: Any, what: str, spelt: Any = str) -> dict[str, Any]:
    if not isinstance(saved, Mapping):
        raise ValueError(f"{what} must be a mapping. A row is written as in {EXAMPLE}")
    return notation.without_repeats((spelt(str(key).strip()), value) for key, value in saved.items())


def _figures(saved: Mapping[Any, Any], row: str) -> dict[str, Cited]:
    named = _mapping(saved, row, lambda name: OVERALL if _key(name) == OVERALL else name)
    _mapping(saved, row, _key)
    if cut := next((name for name, value in named.items() if value is None and re.search(r"(^| )\d+%?$", name)), None):
        raise ValueError(f"{row} has a stray '{cut}'. Write a decimal point, and no comma, inside a number")
    given = {name: str(value).strip() for name, value in named.items() if value is not None}
    return {name: _cited(text, f"{name} of {row}") for name, text in given.items() if text.lower() not in NO_FIGURE}


def _cited(text: str, what: str) -> Cited:
    if not (found := FIGURE.fullmatch(text.replace("−", "-"))):
        raise ValueError(f"{what} is '{text[:40]}'. Write a number with a decimal point, as in 84.7 or 84.7 ± 0.9")
    return Cited(float(found[1]), len(found[2] or ""), found[4] or "", bool(found[3]))


def _count(saved: Any, row: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", str(saved).strip()):
        raise ValueError(f"'episodes' of {row} has '{str(saved)[:40]}'. Write a whole number, as in 1500")
    return int(saved)


def _key(name: str) -> str:
    return OVERALL if plain(name) in OVERALL_WORDS else plain(name).replace("/", "")
