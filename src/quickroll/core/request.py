"""The episodes that a command asks for, and how they are dealt to shards."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from quickroll.core.records import Key, Task
from quickroll.core.sampling import Order
from quickroll.core.scoring import Scoring

type Shard = tuple[int, int]  # Which, and of how many.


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
