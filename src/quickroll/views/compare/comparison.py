"""Comparing runs on the episodes that both asked for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import Differences, differences
from quickroll.core.records import Key
from quickroll.core.wording import count
from quickroll.stats.fixed import ALPHA, episodes_to_detect, holm, mcnemar, paired_interval
from quickroll.store.folder import task_differences
from quickroll.views.compare.entrants import Entrant
from quickroll.views.summary import in_order, mean_measures

SMALLEST_DIFFERENCE_OF_INTEREST = 0.05

type Outcomes = dict[Key, bool | None]  # None for an episode that is missing.
type Measures = Sequence[Mapping[Key, Mapping[str, float]]]  # Of the first run and the second.
type Verdict = Literal["first", "second", "tied", "open"]  # Which is better. Missing episodes can leave it open.


@dataclass(frozen=True)
class Paired:
    n: int
    first: int  # Successes.
    gained: list[Key]  # Failed in the first run and succeeded in the second.
    lost: list[Key]
    missing: int = 0  # Pairs that are left out, since one run or both lack the episode.
    measures: dict[str, tuple[float, float]] = field(default_factory=dict)  # Each run's mean over these pairs.

    @property
    def second(self) -> int:
        return self.first + len(self.gained) - len(self.lost)

    @property
    def difference(self) -> float:
        return (self.second - self.first) / self.n if self.n else 0

    @property
    def interval(self) -> tuple[float, float]:
        return paired_interval(len(self.gained), len(self.lost), self.n)

    @property
    def p_value(self) -> float:
        return mcnemar(len(self.gained), len(self.lost))

    def episodes_needed(self) -> tuple[float, int]:
        """A difference, and how many pairs would show it: the one seen, or 5 points if none was."""
        difference = abs(self.difference) or SMALLEST_DIFFERENCE_OF_INTEREST
        return difference, episodes_to_detect(difference, (len(self.gained) + len(self.lost)) / self.n)


@dataclass(frozen=True)
class Comparison:
    first: Entrant
    second: Entrant
    overall: Paired
    p_value: float  # Corrected for the number of runs compared with the first.
    verdict: Verdict
    extremes: tuple[Paired, Paired]  # Were every missing episode to go against the second run, or for it.
    tasks: dict[str, tuple[Paired, float]]  # With p-values corrected for the number of tasks.
    parts: dict[str, tuple[Paired, float]]  # Likewise, by group, kind of change and difficulty.
    settings: Differences | None
    notes: list[str]

    @property
    def complete(self) -> bool:
        return not (self.first.missing or self.second.missing)


def compare(first: Entrant, others: Sequence[Entrant]) -> list[Comparison]:
    aligned = [_aligned(first, other) for other in others]
    measures = [
        (_renamed(first.measures, other, 0), _renamed(other.measures, first, index_shift(first, other)))
        for other in others
    ]
    overall = [_paired(one, other, both) for (one, other, _), both in zip(aligned, measures, strict=True)]
    extremes = [
        (_paired(_filled(one, True), _filled(other, False)), _paired(_filled(one, False), _filled(other, True)))
        for one, other, _ in aligned
    ]
    # A correction grows with each p-value, so the two ends bound every way in which the runs could be finished.
    largest = holm([_largest_p(*ends) for ends in extremes])
    smallest = holm([min(end.p_value for end in ends) for ends in extremes])
    corrected = holm([paired.p_value for paired in overall])
    comparisons = []
    for place, (second, (one, other, notes)) in enumerate(zip(others, aligned, strict=True)):
        verdict: Verdict = "tied" if smallest[place] >= ALPHA else "open"
        if largest[place] < ALPHA:
            verdict = "second" if extremes[place][0].difference > 0 else "first"
        known = second.parts | first.parts
        tasks = _split(one, other, measures[place], lambda task: [task])
        parts = _split(one, other, measures[place], known.get)
        groups = list(dict.fromkeys(known[task][0] for task in tasks if task in known))
        parts = {part: parts[part] for part in (*groups, *in_order(parts.keys() - groups))}
        figures = overall[place], corrected[place], verdict, extremes[place], tasks, parts
        comparisons.append(Comparison(first, second, *figures, _settings(first, second), notes))
    return comparisons


def _largest_p(worst: Paired, best: Paired) -> float:
    return max(worst.p_value, best.p_value) if worst.difference * best.difference > 0 else 1


def _settings(first: Entrant, second: Entrant) -> Differences | None:
    if not (first.settings and second.settings):
        return None
    return differences(first.settings, second.settings) | task_differences(first.terms, second.terms)


def index_shift(first: Entrant, second: Entrant) -> int:
    """What turns the index of an episode of the second into that of its pair."""
    if first.seed is None or second.seed is None or first.index_picks_start or second.index_picks_start:
        return 0
    return second.seed - first.seed


def _aligned(first: Entrant, second: Entrant) -> tuple[Outcomes, Outcomes, list[str]]:
    """Both runs' outcomes of the same episodes, under the first's indices, and what to know about the pairing."""
    apart = 0 if first.seed is None or second.seed is None else second.seed - first.seed
    by_index = first.index_picks_start or second.index_picks_start
    one, other = _outcomes(first, second, 0), _outcomes(second, first, index_shift(first, second))
    shared = sorted(one.keys() & other.keys())
    seeds = f"heir seeds are {first.seed} and {second.seed}"
    if not shared:
        same_tasks = {task for task, _ in one} & {task for task, _ in other}
        cause = f": t{seeds}. Evaluate both with the same --seed" if apart and same_tasks else ""
        raise QuickrollError(
            f"{first.label} and {second.label} have no episodes in common"
            f"{cause or '. Evaluate both with the same --env.task'}."
        )
    notes = []
    if apart and by_index:
        notes.append(f"T{seeds}, which leaves the start states the same. Episodes are paired by those.")
    elif apart:
        notes.append(
            f"T{seeds}. Episode i uses seed + i, so they share {count(len(shared), 'episode')}, which are paired by "
            "seed and listed under A's indices. For other episodes, choose seeds further apart than --eval.n_episodes."
        )
    for name, own in (("A", one), ("B", other)):
        if len(own) > len(shared):
            notes.append(f"Left out: {count(len(own) - len(shared), 'episode')} that only {name} asked for.")
    notes += dict.fromkeys(first.caveats + second.caveats)
    return {key: one[key] for key in shared}, {key: other[key] for key in shared}, notes


def _outcomes(entrant: Entrant, rival: Entrant, shift: int) -> Outcomes:
    outcomes: Outcomes = {**dict.fromkeys(entrant.missing), **entrant.successes}
    return _renamed(outcomes, rival, shift)


def _renamed[T](episodes: Mapping[Key, T], rival: Entrant, shift: int) -> dict[Key, T]:
    return {(rival.task_names.get(task, task), index + shift): value for (task, index), value in episodes.items()}


def _filled(outcomes: Outcomes, missing: bool) -> Outcomes:
    return {key: missing if flag is None else flag for key, flag in outcomes.items()}


def _paired(one: Outcomes, other: Outcomes, measures: Measures = ({}, {})) -> Paired:
    keys = [key for key in one if one[key] is not None and other[key] is not None]
    gained, lost = ([key for key in keys if (one[key], other[key]) == flip] for flip in ((False, True), (True, False)))
    first, second = (mean_measures(own.get(key, {}) for key in keys) for own in measures)
    means = {name: (first[name], second[name]) for name in first if name in second}
    return Paired(len(keys), sum(bool(one[key]) for key in keys), gained, lost, len(one) - len(keys), means)


def _split(
    one: Outcomes, other: Outcomes, measures: Measures, parts_of: Callable[[str], Iterable[str] | None]
) -> dict[str, tuple[Paired, float]]:
    split: dict[str, Outcomes] = {}
    for key, flag in one.items():
        for part in parts_of(key[0]) or ():
            split.setdefault(part, {})[key] = flag
    pairs = [_paired(own, other, measures) for own in split.values()]
    return dict(zip(split, zip(pairs, holm([paired.p_value for paired in pairs]), strict=True), strict=True))
