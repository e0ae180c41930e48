"""Matching the episodes of two sides by their starts."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import count
from quickroll.interfaces.records import Key
from quickroll.reports.compare.sides import Side, SideEpisode
from quickroll.results.metrics import Metric


class Match(NamedTuple):
    """One start, with each side's episodes from it."""

    task: str
    start: int
    sides: tuple[list[SideEpisode], list[SideEpisode]]
    means: tuple[float, float]  # NaN for a side that has finished none.

    @property
    def key(self) -> Key:
        """It is listed under the first side's index."""
        return self.task, self.sides[0][0].episode


def shared_metric(first: Side, second: Side) -> Metric:
    metrics = [side.metric for side in sorted((first, second), key=lambda one: not one.runs) if side.metric]
    if len({metric.name for metric in metrics}) > 1:
        raise QuickrollError(
            f"{first.label} and {second.label} are scored by different metrics: "
            f"{metrics[0].name} and {metrics[1].name}."
        )
    return metrics[0] if metrics else Metric()


def matches(first: Side, second: Side, metric: Metric) -> tuple[list[Match], list[str]]:
    """The starts that both asked for, and what to know about the pairing."""
    one, other = by_start(first, second), by_start(second, first)
    shared = sorted(one.keys() & other.keys())
    apart = first.seeds and second.seeds and first.seeds != second.seeds
    seeds = "heir seeds are " + " and ".join(", ".join(map(str, side.seeds)) for side in (first, second))
    if not shared:
        same_tasks = {task for task, _ in one} & {task for task, _ in other}
        cause = f": t{seeds}. Evaluate both with the same --seed" if apart and same_tasks else ""
        raise QuickrollError(
            f"{first.label} and {second.label} have no episodes in common"
            f"{cause or '. Evaluate both with the same --env.task'}."
        )
    for side, own in ((first, one), (second, other)):
        repeats = {played.repeat for start in shared for played in own[start]}
        if side.across_policies and repeats != {played.repeat for played in side.episodes}:
            raise QuickrollError(
                f"Some policies of {side.label} share no episode with the other side. T{seeds}. "
                "Evaluate both sides with the same seeds."
            )
    notes = []
    if apart and (first.init_states or second.init_states):
        notes.append(f"T{seeds}, which leaves the init states the same. Episodes are paired by those.")
    elif apart:
        notes.append(
            f"T{seeds}. Episode i uses seed + i, so they share {count(len(shared), 'episode')}, which are paired by "
            "seed and listed under A's indices. For other episodes, choose seeds further apart than --eval.n_episodes."
        )
    for name, own in (("A", one), ("B", other)):
        if alone := sum(len(own[start]) for start in own.keys() - shared):
            notes.append(f"Left out: {count(alone, 'episode')} that only {name} asked for.")
    if any(len(own[start]) > 1 for own in (one, other) for start in shared):
        notes.append("Episodes with the same start are averaged, and count as one pair.")
    sides = {start: (one[start], other[start]) for start in shared}
    return [
        Match(*start, both, (_mean(both[0], metric), _mean(both[1], metric))) for start, both in sides.items()
    ], notes


def by_start(side: Side, rival: Side) -> dict[tuple[str, int], list[SideEpisode]]:
    """A file that holds no seed is taken to have its rival's."""
    assumed = (rival.seeds or [0])[0]
    init_states = {rival.task_names.get(task, task): number for task, number in side.init_states.items()}
    init_states |= {side.task_names.get(task, task): number for task, number in rival.init_states.items()}
    starts: dict[tuple[str, int], list[SideEpisode]] = {}
    for one in side.episodes:
        task, seed = rival.task_names.get(one.task, one.task), assumed if one.seed is None else one.seed
        start = one.episode % init_states[task] if task in init_states else seed + one.episode
        starts.setdefault((task, start), []).append(one)
    return starts


def _mean(episodes: Iterable[SideEpisode], metric: Metric) -> float:
    values = [value for one in episodes if (value := metric.of(one.score)) == value]
    return statistics.fmean(values) if values else float("nan")
