"""LIBERO-plus's flags and tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.definitions import Definition
from quickroll.benchmarks.libero.perturbed import SUITES, PerturbedLibero
from quickroll.benchmarks.libero.published import PublishedFiles
from quickroll.benchmarks.libero.publishers import DataSet, Repository, ZippedAssets
from quickroll.benchmarks.libero_plus.changes import Changes
from quickroll.benchmarks.libero_plus.scenery import Scenery
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Task, Variant
from quickroll.interfaces.simulation import Simulator
from quickroll.process.files import read_at_most
from quickroll.settings import notation

COMMIT = "4976dc30028e805ff8094b55501d532c48fec182"
ASSETS_REVISION = "dd2bd61b7d9a6fef1abc52d606e983b41886a149"
CLASSIFICATION = "benchmark/task_classification.json"
MAX_BYTES = 50_000_000
CATEGORIES = {  # In the order of the paper's table.
    "Camera Viewpoints": "camera",
    "Robot Initial States": "robot",
    "Language Instructions": "language",
    "Light Conditions": "light",
    "Background Textures": "background",
    "Sensor Noise": "noise",
    "Objects Layout": "layout",
}


@dataclass(frozen=True)
class LiberoPlus(PerturbedLibero):
    """LIBERO-plus: 10,030 variants of LIBERO's tasks, under seven perturbations.

    Attributes:
        task: A comma list of the suites libero_spatial, libero_object, libero_goal and libero_10.
        perturbation: A comma list of camera, robot, language, light, background, noise and layout. By default all
            of them run.
        is_libero_plus: It is taken as LeRobot takes it, and has no effect.
    """

    task: str = "libero_spatial"
    is_libero_plus: bool = True

    lerobot_type = "libero_plus"
    shares_a_process = True
    usual_episodes = 1
    perturbation_order = tuple(CATEGORIES.values())
    catalog_summary = "libero_spatial (2402), libero_object (2518), libero_goal (2591), libero_10 (2519)"
    _suites = SUITES
    _kinds = {name: kind for category, kind in CATEGORIES.items() for name in (kind, category)}  # noqa: RUF012

    def published(self) -> PublishedFiles:
        assets = ZippedAssets(DataSet("Sylvest/LIBERO-plus", ASSETS_REVISION), "assets.zip")
        return PublishedFiles("LIBERO-plus", self.files, Repository("sylvestf/LIBERO-plus", COMMIT), assets)

    def experiment(self) -> dict[str, Any]:
        return super().experiment() | {"revision": COMMIT[:7]}

    def _chosen(self) -> list[Task]:
        kinds = self.kinds()
        chosen = [task for task in super()._chosen() if isinstance(task, Variant) and task.perturbation in kinds]
        if not chosen:
            raise QuickrollError(
                f"None of these tasks is of --env.perturbation={self.perturbation}. "
                "`quickroll list libero_plus` shows the ids of each kind."
            )
        return self._worded(chosen)

    def catalog(self) -> list[Task]:
        return self._worded(super().catalog())

    def _suite(self, suite: str) -> list[Task]:
        steps, tasks = self._step_limit(suite), list[Task]()
        for task_id, (name, kind, difficulty) in enumerate(
            _classification(self.published().path(CLASSIFICATION))[suite]
        ):
            changes = Changes.of(name)
            text, scene = files.task_text(changes.base.partition("/")[2]), "" if changes.problem_file else changes.base
            starts = self._count(1 if changes.start_states_file else files.INIT_STATES)
            tasks.append(
                Variant(name, suite, task_id, text, steps, changes.base, kind, difficulty, scene, init_states=starts)
            )
        return tasks

    def _worded(self, tasks: Sequence[Task]) -> list[Task]:
        published = self.published()
        wordings = [Changes.of(task.name).wording_file for task in tasks]
        published.fetch(filter(None, wordings))
        return [
            replace(task, text=Definition(published.root / wording).prompt) if wording else task
            for task, wording in zip(tasks, wordings, strict=True)
        ]

    def prepare_tasks(self, tasks: Sequence[Task]) -> None:
        published, changes = self.published(), [Changes.of(task.name) for task in tasks]
        problems = [one.problem_file for one in changes if one.problem_file]
        published.fetch([*problems, *(one.start_states_file for one in changes if one.start_states_file)])
        scenery = Scenery(published)
        published.fetch_models(
            model for name in problems for model in scenery.models(Definition(published.root / name))
        )

    def simulator(self, task: Task) -> Simulator:
        from quickroll.benchmarks.libero_plus.simulator import PlusSimulator

        self.prepare_tasks([task])
        return PlusSimulator(self, self.published(), task)


@lru_cache(maxsize=2)
def _classification(path: Path) -> dict[str, list[tuple[str, str, int | None]]]:
    """Each suite's tasks, in the order of their ids: name, kind and difficulty."""
    try:
        rows = notation.read_json(read_at_most(path, MAX_BYTES))
        return {
            suite: [
                (
                    f"{suite}/{row['name']}",
                    CATEGORIES[row["category"]],
                    (level := row["difficulty_level"]) and int(level),
                )
                for row in rows[suite]
            ]
            for suite in SUITES
        }
    except (ValueError, KeyError, TypeError) as error:
        raise QuickrollError(f"Cannot read {path} ({error!r}). Get it again, as it is at commit {COMMIT}.") from None
