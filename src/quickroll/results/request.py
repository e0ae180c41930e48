"""The episodes that a command asks for: their order, and how they are dealt to shards."""

import base64
import json
import random
import zlib
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from quickroll.interfaces.records import Key, Staged, Task, Variant
from quickroll.interfaces.scoring import Scoring

type Shard = tuple[int, int]  # Which, and of how many.
LARGEST_BLOCK = 50  # Episodes.
MAX_TASK_BYTES = 500_000_000  # A million tasks.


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


@dataclass(frozen=True)
class Request:
    job_name: str
    command: str
    env_flags: dict[str, Any]
    tasks: list[Task]
    n_episodes: int
    versions: dict[str, str]
    sample: list[int] | None = None  # For each task, how many of its first episodes stand for all.
    scoring: Scoring = field(default_factory=Scoring)
    perturbations: list[str] = field(default_factory=list)  # In the order of the paper's columns.
    env_fields: list[str] = field(default_factory=list)  # The names of the --env.* flags that quickroll defines for it.

    @property
    def population(self) -> int:
        return len({task.name for task in self.tasks}) * self.n_episodes

    def first(self, size: int, order: Order) -> "Request":
        """The request for only the first `size` episodes of the order."""
        each, rest = divmod(size, len(order.tasks))
        return replace(self, sample=order.counts(self.tasks, size)) if rest else replace(self, n_episodes=each)

    def _placed(self) -> Iterator[tuple[Task, int, int]]:
        """Each task with its place in the deal and its episodes. One that is in two groups has one place."""
        counts = self.sample or [self.n_episodes] * len(self.tasks)
        places: dict[str, int] = {}
        for place, (task, count) in enumerate(pair for pair in zip(self.tasks, counts, strict=True) if pair[1]):
            yield task, places.setdefault(task.name, place), count

    def dealt(self, shard: Shard | None = None) -> Iterator[tuple[Task, range]]:
        """Each task that has any episode, with their indices."""
        shard_id, num_shards = shard or (0, 1)
        for task, place, count in self._placed():
            if indices := range((shard_id - place) % num_shards, count, num_shards):
                yield task, indices

    def count_by_shard(self, keys: Iterable[Key], num_shards: int) -> list[int]:
        placed = {task.name: (place, count) for task, place, count in self._placed()}
        counts = [0] * num_shards
        for name, index in keys:
            place, count = placed.get(name, (0, 0))
            counts[(place + index) % num_shards] += index < count
        return counts

    def distinct(self, shard: Shard | None = None) -> dict[Task, range]:
        by_name: dict[str, tuple[Task, range]] = {}
        for task, indices in self.dealt(shard):
            by_name.setdefault(task.name, (task, indices))
        return dict(by_name.values())

    def lacking(self, stored: Container[Key], shard: Shard | None = None) -> dict[Task, list[int]]:
        left = {
            task: [index for index in indices if (task.name, index) not in stored]
            for task, indices in self.distinct(shard).items()
        }
        return {task: indices for task, indices in left.items() if indices}


def shard_name(shard: Shard) -> str:
    return f"shard_{shard[0]}_of_{shard[1]}"


def pack_tasks(tasks: list[Task]) -> str:
    """Every shard's store holds all of a command's tasks, so they are packed, and read only once."""
    return base64.b64encode(zlib.compress(json.dumps(list(map(vars, tasks))).encode())).decode()


@lru_cache(maxsize=8)
def unpack_tasks(text: str) -> list[Task]:
    """Equal texts give the very same list, which nobody may change."""
    try:
        listed = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), MAX_TASK_BYTES))
    except zlib.error as error:
        raise ValueError(error) from None
    return [(Variant if "perturbation" in one else Staged if "scene" in one else Task)(**one) for one in listed]
