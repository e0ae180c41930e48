"""LIBERO-PRO's flags and tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from quickroll.benchmarks.lerobot_fields import match_name
from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.benchmark import PAPER_NAMES
from quickroll.benchmarks.libero.definitions import Definition
from quickroll.benchmarks.libero.files import start_states
from quickroll.benchmarks.libero.perturbed import SUITES, PerturbedLibero
from quickroll.benchmarks.libero.published import PublishedFiles
from quickroll.benchmarks.libero.publishers import DataSet, Repository
from quickroll.benchmarks.libero_pro.objects import added_objects
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Task, Variant
from quickroll.interfaces.simulation import Simulator

TASKS_REVISION = "c86fc3b8293185a6f373677018ff3e37f8391602"
COMMIT = "2b910b5b5f53016bef9907632f6f840f1ce2229c"
ENDINGS = {"object": "object", "position": "swap", "language": "lan", "goal": "task"}  # Of its suites' names.
GROUPS = {f"{suite}_{ending}": (suite, kind) for suite in SUITES for kind, ending in ENDINGS.items()}


@dataclass(frozen=True)
class LiberoPro(PerturbedLibero):
    """LIBERO-PRO: four of LIBERO's suites under four perturbations, in 160 tasks.

    Attributes:
        task: A comma list of plain suites, such as libero_goal, or of perturbed ones, such as libero_goal_swap.
        perturbation: A comma list of object, position, language and goal. By default all of them run.
    """

    task: str = ",".join(SUITES)

    known_as = "libero_pro"
    shares_a_process = True
    perturbation_order = tuple(ENDINGS)
    catalog_summary = f"{', '.join(SUITES)} (10 each), under {len(ENDINGS)} perturbations"
    _suites = tuple(GROUPS)
    _kinds = {name: kind for kind, ending in ENDINGS.items() for name in (kind, ending)} | {"semantic": "language"}

    def published(self) -> PublishedFiles:
        tasks, assets = DataSet("zhouxueyang/LIBERO-Pro", TASKS_REVISION), Repository("Zxy-MLlab/LIBERO-PRO", COMMIT)
        return PublishedFiles("LIBERO-PRO", self.files, tasks, assets)

    def experiment(self) -> dict[str, Any]:
        return super().experiment() | {"revision": TASKS_REVISION[:7]}

    def _groups_named(self, word: str) -> list[str]:
        """A plain suite stands for each of its changed ones."""
        name = match_name(word, [*SUITES, *PAPER_NAMES, *GROUPS], "LIBERO-PRO suite")
        meant, kinds = PAPER_NAMES.get(name, name), self.kinds()
        groups = [group for group, (suite, kind) in GROUPS.items() if meant in (group, suite) and kind in kinds]
        if not groups:
            raise QuickrollError(f"{name} is not of --env.perturbation={self.perturbation}. Drop that flag.")
        return groups

    def _chosen(self) -> list[Task]:
        return self._worded(super()._chosen())

    def catalog(self) -> list[Task]:
        return self._worded(super().catalog())

    def _suite(self, suite: str) -> list[Task]:
        plain, kind = GROUPS[suite]
        steps, starts = self._step_limit(plain), self._count(files.INIT_STATES)
        names = enumerate(files.task_names()[plain])
        return [
            Variant(f"{suite}/{name}", suite, i, "", steps, f"{plain}/{name}", kind, init_states=starts)
            for i, name in names
        ]

    def _worded(self, tasks: list[Task]) -> list[Task]:
        """A file's name is still the unchanged task's, and would undo the change."""
        return [replace(task, text=one.prompt) for task, one in zip(tasks, self._definitions(tasks), strict=True)]

    def _definitions(self, tasks: Sequence[Task]) -> list[Definition]:
        published, names = self.published(), [problem_file(task) for task in tasks]
        published.fetch(names)
        return [Definition(published.root / name) for name in names]

    def prepare_tasks(self, tasks: Sequence[Task]) -> None:
        published = self.published()
        published.fetch(map(start_states_file, tasks))
        added = added_objects([name for one in self._definitions(tasks) for name in one.object_types])
        published.fetch_models((file, {}) for _, file, _ in added.values())

    def conditions(self) -> list[str]:
        published, tasks = self.published(), self.tasks() if self.init_states else []
        published.fetch(map(start_states_file, tasks))
        return super().conditions() + [
            f"LIBERO-PRO has no start state for task {task.id} of {task.group}, so the seed places its objects."
            for task in tasks
            if not start_states(published.root / start_states_file(task)).size
        ]

    def simulator(self, task: Task) -> Simulator:
        from quickroll.benchmarks.libero_pro.simulator import pro_simulator

        self.prepare_tasks([task])
        root = self.published().root
        return pro_simulator(self, root, root / problem_file(task), root / start_states_file(task))


def problem_file(task: Task) -> str:
    return f"bddl_files/{task.name}.bddl"


def start_states_file(task: Task) -> str:
    return f"init_files/{task.name}.pruned_init"
