"""The episodes that a command asks for, and how they are dealt to shards."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from quickroll.core.records import Key, Task

type Shard = tuple[int, int]  # Which, and of how many.


@dataclass(frozen=True)
class Request:
    job_name: str
    command: str
    env_flags: dict[str, Any]
    tasks: list[Task]
    n_episodes: int
    versions: dict[str, str]

    def dealt(self, shard: Shard | None = None) -> Iterator[tuple[Task, range]]:
        """Each task with its indices. A task that is listed in two groups has the same ones in both."""
        shard_id, num_shards = shard or (0, 1)
        positions: dict[str, int] = {}
        for position, task in enumerate(self.tasks):
            first = (shard_id - positions.setdefault(task.name, position)) % num_shards
            yield task, range(first, self.n_episodes, num_shards)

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
