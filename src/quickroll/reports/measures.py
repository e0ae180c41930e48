"""What a run's measures say: how far its failures got, and the breakdowns of measures named `PREFIX/NAME`."""

import math
import statistics
from collections import Counter
from typing import NamedTuple

from quickroll.interfaces.records import PROGRESS
from quickroll.results.metrics import Metric, is_a_part
from quickroll.results.stats.intervals import UNBOUNDED
from quickroll.results.summary import Summary
from quickroll.results.tally import TaskResult, mean_measures

PHRASES = {"near": "came near the object", "grasped": "grasped the object", "placed": "reached the goal"}
MOST_CLAUSES = 3


def milestones(measures: dict[str, float]) -> dict[str, bool]:
    """Return the measures that are truth values, each under a phrase that can follow the word "never"."""
    return {
        PHRASES.get(name, name): value
        for name, value in measures.items()
        if isinstance(value, bool) and not is_a_part(name)
    }


def _where_it_stopped(measures: dict[str, float]) -> str:
    before = ""
    for words, held in milestones(measures).items():
        if not held:
            return f"{before}never {words}"
        before = f"{words} but "
    return ""


def describe_failures(summary: Summary, result: TaskResult) -> str:
    """Describe the task's failures. A benchmark that is scored by a number says how far they got with that number."""
    if not summary.headline.is_success:
        return ""
    failures = [measures for score in result.tally.scores if not score.success and (measures := score.measures)]
    stops = Counter(filter(None, map(_where_it_stopped, failures)))
    clauses = [f"{number} of {len(failures)} {words}" for words, number in stops.most_common(MOST_CLAUSES)]
    if clauses:
        return "; ".join(clauses)
    if (progress := mean_measures(failures).get(PROGRESS)) is None:
        return ""
    return f"{len(failures)} got {progress:.0%} of the way" + (" on average" if len(failures) > 1 else "")


def worst_first(summary: Summary) -> list[TaskResult]:
    def rank(result: TaskResult) -> tuple[float, float]:
        tally = result.tally
        value = tally.value(summary.headline)
        return -math.inf if value is None else value, tally.progress or 0

    return sorted(summary.distinct, key=rank)


class Part(NamedTuple):
    name: str
    mean: float
    n: int  # The episodes that have this measure.


class Breakdown(NamedTuple):
    metric: Metric  # It is named after the prefix, and is in percent if every value is 0 or 1.
    parts: list[Part]  # The lowest mean comes first.


def measure_breakdowns(summary: Summary) -> list[Breakdown]:
    """Return one breakdown for each prefix."""
    found: dict[str, dict[str, list[float]]] = {}
    for score in summary.overall.scores:
        for measure, value in score.measures.items():
            if is_a_part(measure) and math.isfinite(value):
                prefix, _, name = measure.partition("/")
                found.setdefault(prefix, {}).setdefault(name, []).append(value)
    return [
        Breakdown(
            Metric(prefix) if set().union(*values.values()) <= {0, 1} else Metric(prefix, UNBOUNDED, in_percent=False),
            sorted(
                (Part(name, statistics.fmean(own), len(own)) for name, own in values.items()),
                key=lambda part: (part.mean, part.name),
            ),
        )
        for prefix, values in found.items()
    ]
