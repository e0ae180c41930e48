"""Two runs on one page, side by side on the episodes that flipped."""

import textwrap
from functools import cache
from typing import NamedTuple

from quickroll.interfaces.records import PROGRESS, Key, Task
from quickroll.reports.compare.comparison import Comparison
from quickroll.reports.compare.pairing import Match
from quickroll.reports.compare.sides import SideEpisode
from quickroll.reports.compare.verdicts import comparison_table, method, other_measures, unequal_conditions, verdict
from quickroll.reports.measures import milestones
from quickroll.reports.pages.rendering import render
from quickroll.reports.pages.videos import Videos, best_video
from quickroll.reports.reproduction import replay_command, task_flag
from quickroll.results.store.database import Score
from quickroll.results.summary import Summary
from quickroll.settings.experiment import list_differences

MOST_FLIPS = 100


class ShownEpisode(NamedTuple):
    summary: Summary
    task: Task
    index: int  # type: ignore[assignment]
    score: Score
    video: str | None

    @property
    def command(self) -> str:
        return f"{replay_command(self.summary)} {task_flag(self.task)} --index={self.index}"


class Flip(NamedTuple):
    key: Key
    winner: str
    sides: tuple[ShownEpisode | None, ShownEpisode | None]  # None for a bare eval_info.json.


def flips(comparison: Comparison) -> list[Flip]:
    """Both directions in turn, and each task's first before any task's second."""
    flipped: dict[str, dict[str, list[Match]]] = {"A": {}, "B": {}}
    for match in comparison.overall.matches:
        if match.means[0] != match.means[1]:
            flipped["AB"[match.means[1] > match.means[0]]].setdefault(match.task, []).append(match)
    ranked = [
        (turn, place, winner, match)
        for winner, by_task in flipped.items()
        for place, own in enumerate(by_task.values())
        for turn, match in enumerate(own)
    ]
    tasks = cache(lambda summary: summary.run.all_tasks())

    def side(episodes: list[SideEpisode], wins: bool) -> ShownEpisode | None:
        """Of several episodes with this start, the one that shows the difference most."""
        one = (max if wins else min)(
            (one for one in episodes if one.score), key=lambda one: comparison.metric.of(one.score)
        )
        if not (one.run and one.score):
            return None
        task = tasks(one.run)[one.task]
        return ShownEpisode(
            one.run, task, one.episode, one.score, best_video(task, one.episode, one.score, one.run.run.folder)
        )

    return [
        Flip(match.key, winner, (side(match.sides[0], winner == "A"), side(match.sides[1], winner == "B")))
        for _, _, winner, match in sorted(ranked, key=lambda one: one[:3])[:MOST_FLIPS]
    ]


def comparison_page(comparison: Comparison) -> str:
    return render(
        "comparison.html",
        for_sharing=True,
        shared_runs=comparison.runs,
        comparison=comparison,
        unequal=unequal_conditions(comparison),
        method=method(comparison),
        verdict=verdict(comparison),
        table=comparison_table(comparison),
        notes=list(filter(None, [other_measures(comparison), *comparison.notes])),
        changes=textwrap.dedent(list_differences(comparison.settings or {}, ("in A", "in B"))),
        flips=flips(comparison),
        videos=Videos(embedded=True),
        milestones=milestones,
        progress=PROGRESS,
    )
