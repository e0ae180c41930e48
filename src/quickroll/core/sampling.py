"""The order in which some of a run's episodes stand for all."""

import random
from collections.abc import Iterable

from quickroll.core.records import Task, Variant

LARGEST_BLOCK = 50  # Episodes.


class Order:
    """All episodes of a run in an order of which any beginning is a stratified sample.

    Every task's first episode comes before any task's second, and the seed shuffles the tasks. Every task is as likely
    as any other to come early, so the plain mean of a beginning estimates the whole run's. The order is cut into
    blocks, and estimates and stop rules only look at whole blocks.
    """

    def __init__(self, tasks: Iterable[Task], seed: int) -> None:
        distinct = {task.name: task for task in reversed(list(tasks))}
        self.tasks = _spread([distinct[name] for name in sorted(distinct)], random.Random(seed))
        self._places = {task.name: place for place, task in enumerate(self.tasks)}
        self.blocks_an_index = -(-len(self.tasks) // LARGEST_BLOCK)

    def counts(self, tasks: Iterable[Task], size: int) -> list[int]:
        """How many episodes each of these tasks has among the first `size`."""
        each, rest = divmod(size, len(self.tasks))
        return [each + (self._places[task.name] < rest) for task in tasks]

    def block(self, task: str, index: int) -> int:
        return index * self.blocks_an_index + self._places[task] * self.blocks_an_index // len(self.tasks)

    def size(self, blocks: int) -> int:
        """The number of episodes in this many blocks."""
        return -(-blocks * len(self.tasks) // self.blocks_an_index)

    def fresh_blocks(self, n_episodes: int) -> int:
        """The number of blocks before any task repeats an init state."""
        return self.blocks_an_index * min(min(n_episodes, task.init_states or n_episodes) for task in self.tasks)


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
