"""Writing a run's episodes as LeRobot data sets, by playing their stored actions with every frame rendered."""

import contextlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from quickroll.core.errors import QuickrollError
from quickroll.core.notices import Notice
from quickroll.core.policy import Policy, Turn
from quickroll.core.progress import Progress
from quickroll.core.records import Array, Job, Needs, Observation, Outcome, Task
from quickroll.core.renderer import NO_RENDERER
from quickroll.core.wording import count
from quickroll.engine.base import Engine
from quickroll.engine.schedule import Schedule
from quickroll.machine.rendering import choose_renderer
from quickroll.run.meter import make_engine
from quickroll.run.plan import Plan
from quickroll.store.folder import StoredRun
from quickroll.store.videos import task_folder
from quickroll.tools.replay import mismatch
from quickroll.views.summary import Summary, TaskResult

INDICES_FILE = "quickroll_episodes.json"


class Spooler(Policy):
    """Gives the stored actions one at a time, and puts each observation on disk."""

    path = "from stored actions"

    def __init__(self, run: StoredRun, cameras: tuple[str, ...], folder: Path) -> None:
        super().__init__()
        self.needs = Needs(cameras=cameras)
        self._run, self._folder = run, folder

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        (turn,) = turns
        if not turn.memory:
            ((actions, _),) = self._run.arrays([turn.job.key])
            turn.memory["steps"] = enumerate(actions)
        step, action = next(turn.memory["steps"])
        np.savez(self._folder / f"{turn.job.index}-{step}.npz", allow_pickle=False, **turn.observations[0])
        return [action[None]]

    def observations(self, outcome: Outcome) -> Iterator[Observation]:
        for step in range(len(outcome.actions)):
            path = self._folder / f"{outcome.job.index}-{step}.npz"
            with np.load(path) as arrays:
                yield dict(arrays)
            path.unlink()


def record(plan: Plan, summary: Summary, progress: Progress) -> None:
    from quickroll.policies.lerobot.dataset import push_dataset

    options, root = plan.settings.eval, plan.folder / "recordings"
    results = [result for result in summary.tasks if result.indices]
    stale = [result for result in results if _recorded(root / task_folder(result.task)) != result.indices]
    for folder in (root / task_folder(result.task) for result in stale):
        if folder.exists() and _recorded(folder) is None:
            raise QuickrollError(f"{folder} was not written by quickroll, which leaves it as it is. Move it away.")
    if stale:
        renderer = (
            choose_renderer(options.render_device, plan.renderer.name) if plan.benchmark.uses_opengl else NO_RENDERER
        )
        with make_engine(plan.benchmark, renderer, options, max(len(result.indices) for result in stale)) as engine:
            engine.warm_up([plan.job(stale[0].task, stale[0].indices[0])])
            for result in stale:
                progress.notice(
                    Notice(f"Recording {count(len(result.indices), 'episode')} to {root / task_folder(result.task)}")
                )
                _record_task(plan, summary.run, result, engine, root / task_folder(result.task), progress)
    if options.recording_repo_id:
        for name in (task_folder(result.task) for result in results):
            push_dataset(root / name, f"{options.recording_repo_id}_{name}", options.recording_private)


def _recorded(folder: Path) -> object:
    with contextlib.suppress(OSError, ValueError):
        return json.loads((folder / INDICES_FILE).read_bytes())
    return None


def _record_task(
    plan: Plan, run: StoredRun, result: TaskResult, engine: Engine, folder: Path, progress: Progress
) -> None:
    """Built aside and then moved, since a data set that is cut short cannot be opened."""
    from quickroll.policies.lerobot.dataset import DatasetWriter

    def make_job(task: Task, index: int) -> Job:
        return Job(task, index, run.finished[task.name, index].seed)

    progress.update(0, len(result.indices))
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=partial) as spool:
        spooler = Spooler(run, tuple(engine.sample().cameras), Path(spool))
        with contextlib.closing(DatasetWriter(partial / "dataset", plan.benchmark, engine.sample())) as writer:
            for indices in itertools.batched(result.indices, engine.size):
                outcomes: list[Outcome] = []
                engine.run(spooler, Schedule({result.task: indices}, make_job, outcomes.append))
                for outcome in sorted(outcomes, key=lambda outcome: outcome.job.index):
                    if problem := mismatch(run, outcome):
                        raise QuickrollError(
                            f"The scores are stored, but episode {outcome.job.index} of {result.task.name} cannot be "
                            f"recorded: played again, {problem}. Recording needs episodes that repeat."
                        )
                    writer.add(outcome, spooler.observations(outcome))
                    progress.update(result.indices.index(outcome.job.index) + 1, len(result.indices))
    (partial / "dataset" / INDICES_FILE).write_text(json.dumps(result.indices))
    if folder.exists():
        folder.rename(partial / "old")
    (partial / "dataset").rename(folder)
    shutil.rmtree(partial)
