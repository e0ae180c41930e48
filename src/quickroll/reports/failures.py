"""How far a task's failures got, in words."""

import math
from collections import Counter

from quickroll.core.records import PROGRESS
from quickroll.results.metrics import is_a_part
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
