"""What differs between runs besides the policy and the seed, since that may explain a difference in score."""

from collections import ChainMap
from collections.abc import Iterable, Sequence

from quickroll.core.experiment import DETAILS, Differences, differences
from quickroll.results.store.folder import task_differences, task_terms
from quickroll.results.summary import Summary

MOST_NAMED = 8


def run_differences(first: Sequence[Summary], second: Sequence[Summary]) -> Differences:
    """Compare each run with those of the other side that share a task with it. A side may have a run for each suite."""
    sides = [
        [(run, ChainMap(run.run.finished_terms(), task_terms(run.request.tasks))) for run in own]
        for own in (first, second)
    ]
    found: Differences = {}
    for one, mine in sides[0]:
        for other, theirs in sides[1]:
            if not mine.keys().isdisjoint(theirs):
                found = differences(one.run.experiment, other.run.experiment) | task_differences(mine, theirs) | found
    return found


def conditions_among(names: Iterable[str]) -> str:
    """List the differences that are not the policy's or the seed's, as a phrase. It is empty if there are none."""
    shown = list(filter(None, dict.fromkeys(map(_condition, names))))
    *most, last = shown[:MOST_NAMED] + ["more"] * (len(shown) > MOST_NAMED) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def _condition(name: str) -> str:
    if name.startswith("task "):
        return "their step limits" if name.endswith(".max_steps") else "their prompts"
    return "" if name == "seed" or name.startswith(("policy.", "versions.", DETAILS)) else name
