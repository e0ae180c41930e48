"""Choosing some of a run's episodes to stand for all."""

import random
from collections.abc import Sequence

from quickroll.core.records import Task, Variant


def sample_counts(tasks: Sequence[Task], size: int, seed: int) -> list[int]:
    """How many episodes each task gets. A larger sample holds a smaller one.

    Every task is as likely as any other, so the sample's plain mean estimates the whole run's.
    """
    distinct = {task.name: task for task in reversed(tasks)}
    order = _spread([distinct[name] for name in sorted(distinct)], random.Random(seed))
    each, rest = divmod(size, len(order))
    counts = {task.name: each + (place < rest) for place, task in enumerate(order)}
    return [counts[task.name] for task in tasks]


def _strata(task: Task) -> tuple[str, ...]:
    kinds = (task.perturbation, task.group, task.base) if isinstance(task, Variant) else (task.group,)
    return (*kinds, task.name)


def _spread(tasks: list[Task], generator: random.Random, depth: int = 0) -> list[Task]:
    """In a random order, of which any beginning has each stratum in its share."""
    if len(tasks) == 1:
        return tasks
    strata: dict[str, list[Task]] = {}
    for task in tasks:
        strata.setdefault(_strata(task)[depth], []).append(task)
    ranked = []
    for members in strata.values():
        offset = generator.random()
        order = _spread(members, generator, depth + 1)
        ranked += [((place + offset) / len(order), task) for place, task in enumerate(order)]
    return [task for _, task in sorted(ranked, key=lambda pair: pair[0])]
