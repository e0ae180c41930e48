"""A run as Python sees it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from quickroll.core.decoding import as_path
from quickroll.core.records import Array, Task
from quickroll.results.eval_info import eval_info
from quickroll.results.folder import open_run
from quickroll.results.summary import Summary


@dataclass(frozen=True, eq=False)
class Episode:
    task_group: str
    task_id: int
    task_name: str
    index: int
    seed: int
    success: bool
    sum_reward: float
    max_reward: float
    actions: Array  # (steps, action size), as sent to the simulator.
    rewards: Array  # (steps,)


class Run:
    """What `evaluate` and `load` return."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    @property
    def output_dir(self) -> Path:
        return self._summary.run.folder

    @property
    def complete(self) -> bool:
        """Whether every episode that the latest command asked for has finished."""
        return self._summary.complete

    @property
    def errors(self) -> dict[tuple[str, int], str]:
        """The message of each episode that ended in an error, by task name and index."""
        return dict(self._summary.errors)

    @cached_property
    def info(self) -> dict[str, Any]:
        """The content of `eval_info.json`."""
        return eval_info(self._summary)

    @cached_property
    def episodes(self) -> list[Episode]:
        """The finished episodes that the latest command asked for, by task and then by index."""
        return self._read([(result.task, index) for result in self._summary.distinct for index in result.indices])

    @cached_property
    def stored_episodes(self) -> list[Episode]:
        """Every finished episode in the folder, whichever command asked for it."""
        tasks = self._summary.run.all_tasks()
        return self._read([(tasks[name], index) for name, index in sorted(self._summary.run.finished)])

    def _read(self, wanted: list[tuple[Task, int]]) -> list[Episode]:
        run = self._summary.run
        episodes = []
        for (task, index), arrays in zip(wanted, run.arrays((task.name, i) for task, i in wanted), strict=True):
            score = run.finished[task.name, index]
            outcome = score.seed, score.success, score.sum_reward, score.max_reward
            episodes.append(Episode(task.group, task.id, task.name, index, *outcome, *arrays))
        return episodes

    def __repr__(self) -> str:
        overall = self._summary.overall
        missing = f", {overall.missing} missing" if overall.missing else ""
        return f"<Run {str(self.output_dir)!r}: {overall.successes} of {overall.n} succeeded{missing}>"


def load(output_dir: str | os.PathLike[str]) -> Run:
    """Open a stored run, finished or not. Imports no PyTorch."""
    return Run(Summary(open_run(as_path(os.fspath(output_dir), "output_dir"))))
