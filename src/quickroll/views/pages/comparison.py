"""Two runs on one page, side by side on the episodes that flipped."""

import itertools
from typing import NamedTuple

from quickroll.core.experiment import list_differences
from quickroll.core.records import PROGRESS, Key, Task
from quickroll.store.database import Score
from quickroll.views.compare.comparison import Comparison, index_shift
from quickroll.views.compare.entrants import Entrant
from quickroll.views.compare.verdicts import other_measures, table_of, verdict
from quickroll.views.failures import milestones
from quickroll.views.pages.rendering import Videos, best_video, render
from quickroll.views.reproduction import replay_command, task_flag
from quickroll.views.summary import Summary

MOST_FLIPS = 100


class Side(NamedTuple):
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
    sides: tuple[Side | None, Side | None]  # None for a bare eval_info.json.


def flips(comparison: Comparison) -> list[Flip]:
    """Both directions in turn, and each task's first before any task's second."""
    first, second, overall = comparison.first, comparison.second, comparison.overall
    tasks = [entrant.summary.run.all_tasks() if entrant.summary else {} for entrant in (first, second)]

    def side(entrant: Entrant, known: dict[str, Task], name: str, index: int) -> Side | None:
        if not entrant.summary:
            return None
        score, folder = entrant.summary.run.finished[name, index], entrant.summary.run.folder
        return Side(entrant.summary, known[name], index, score, best_video(known[name], index, score, folder))

    ranked = [
        (rank, place, winner, key)
        for winner, keys in (("A", overall.lost), ("B", overall.gained))
        for place, (_, own) in enumerate(itertools.groupby(keys, lambda key: key[0]))
        for rank, key in enumerate(own)
    ]
    shift = index_shift(first, second)
    return [
        Flip((name, index), winner, (side(first, tasks[0], name, index), side(second, tasks[1], name, index - shift)))
        for _, _, winner, (name, index) in sorted(ranked)[:MOST_FLIPS]
    ]


def comparison_page(comparison: Comparison) -> str:
    return render(
        "comparison.html",
        comparison=comparison,
        verdict=verdict(comparison),
        table=table_of(comparison),
        notes=list(filter(None, [other_measures(comparison), *comparison.notes])),
        changes=list_differences(comparison.settings or {}, ("in A", "in B")),
        flips=flips(comparison),
        videos=Videos(embedded=True),
        milestones=milestones,
        progress=PROGRESS,
    )
