"""A run as Python sees it."""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import DETAILS
from quickroll.core.records import Array, Task, Variant
from quickroll.settings.decoding import as_path
from quickroll.settings.flags import flatten
from quickroll.store.folder import open_run
from quickroll.views.compare import comparison
from quickroll.views.compare.entrants import Entrant, entrant_from, read_entrant
from quickroll.views.compare.verdicts import as_data
from quickroll.views.eval_info import eval_info
from quickroll.views.summary import BREAKDOWNS, Summary
from quickroll.views.table.finding import Entry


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
    measures: dict[str, float] = field(default_factory=dict)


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

    @property
    def settings(self) -> dict[str, Any]:
        """The experiment, under dotted names such as "policy.n_action_steps" and "seed"."""
        experiment = {name: value for name, value in self._summary.run.experiment.items() if name != DETAILS}
        simulator = {f"simulator.{name}": value for name, value in experiment.pop("simulator").items()}
        return copy.deepcopy(flatten(experiment)) | simulator

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each of `episodes`, without its arrays: `pandas.DataFrame(run.rows)`."""
        return [
            {"task_group": result.task.group, "task_id": result.task.id, "task_name": result.task.name, "index": index}
            | {name: getattr(score, name) for name in ("seed", "success", "steps", "sum_reward", "max_reward")}
            | {name: getattr(result.task, name) for name in BREAKDOWNS if isinstance(result.task, Variant)}
            | {f"measures.{name}": value for name, value in score.measures.items()}
            for result in self._summary.distinct
            for index, score in result.scores.items()
        ]

    @cached_property
    def episodes(self) -> list[Episode]:
        """The finished episodes that the latest command asked for, by task and then by index."""
        return self._read([(result.task, index) for result in self._summary.distinct for index in result.scores])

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
            episodes.append(Episode(task.group, task.id, task.name, index, *outcome, *arrays, score.measures))
        return episodes

    def __repr__(self) -> str:
        overall = self._summary.overall
        missing = f", {overall.missing} missing" if overall.missing else ""
        metric = self._summary.headline
        score = f"{overall.successes} of {overall.n} succeeded"
        score = score if metric.is_success else f"{metric.name} {metric.text(overall.value(metric))}"
        return f"<Run {str(self.output_dir)!r}: {score}{missing}>"


def load(output_dir: str | os.PathLike[str]) -> Run:
    """Open a stored run, finished or not. Imports no PyTorch."""
    return Run(Summary(open_run(as_path(os.fspath(output_dir), "output_dir"))))


type Comparable = Run | str | os.PathLike[str]


def compare(first: Comparable | Sequence[Comparable], second: Comparable | Sequence[Comparable]) -> dict[str, Any]:
    """Compare two runs on the episodes that they share, and return what `quickroll compare --json` prints.

    ```python
    result = quickroll.compare("outputs/baseline", "outputs/ours")
    print(result["better"], result["overall"]["difference"], result["verdict"])
    ```

    Each side is a `Run`, a run's folder or an `eval_info.json`. It may also be a list of runs or folders, which are
    the several seeds of one method.
    """

    def entrant(side: Comparable | Sequence[Comparable]) -> Entrant:
        if isinstance(side, str | os.PathLike):
            return read_entrant(os.fspath(side))
        runs = [one if isinstance(one, Run) else load(one) for one in ([side] if isinstance(side, Run) else side)]
        if not runs:
            raise QuickrollError("compare() got an empty list. Give at least one run for each side.")
        return entrant_from(",".join(str(run.output_dir) for run in runs), [Entry(run._summary) for run in runs])

    return as_data(comparison.compare(entrant(first), [entrant(second)])[0])
