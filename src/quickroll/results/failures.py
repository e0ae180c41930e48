"""How far a task's failures got, in words."""

from quickroll.core.records import PROGRESS
from quickroll.results.summary import Summary, TaskResult, mean_measures

PHRASES = {"near": "came near the object", "grasped": "grasped the object", "placed": "reached the goal"}
MOST_CLAUSES = 3


def milestones(measures: dict[str, float]) -> dict[str, bool]:
    """The measures that are truth values, under words that follow "never"."""
    return {PHRASES.get(name, name): value for name, value in measures.items() if isinstance(value, bool)}


def how_far(result: TaskResult) -> str:
    failures = [measures for score in result.tally.scores if not score.success and (measures := score.measures)]
    reached = list(map(milestones, failures))
    misses = {name: sum(one.get(name) is False for one in reached) for name in (reached[0] if reached else ())}
    clauses = [f"{missed} of {len(failures)} never {name}" for name, missed in misses.items() if missed]
    if clauses:
        return "; ".join(clauses[:MOST_CLAUSES])
    if (progress := mean_measures(failures).get(PROGRESS)) is None:
        return ""
    return f"{len(failures)} got {progress:.0%} of the way" + " on average" * (len(failures) > 1)


def worst_first(summary: Summary) -> list[TaskResult]:
    def rank(result: TaskResult) -> tuple[float, float]:
        tally = result.tally
        return -1 if tally.percent is None else tally.percent, tally.progress or 0

    return sorted(summary.distinct, key=rank)
