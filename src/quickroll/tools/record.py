"""Writing a run's episodes as LeRobot data sets, by playing their stored actions with every frame rendered."""

import contextlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, count
from quickroll.interfaces.records import Array, Needs, Observation, Outcome
from quickroll.interfaces.runner import ActionRequest, PolicyRunner
from quickroll.policies.scripted import GivenSource, ScriptedSource
from quickroll.results.store.folder import StoredRun
from quickroll.results.store.outputs import RECORDING_FILE, task_folder
from quickroll.results.summary import Summary
from quickroll.results.tally import TaskResult
from quickroll.run.plan import Plan
from quickroll.run.session import Session
from quickroll.tools.replay import mismatch, stored_job


class ObservationRecorder(PolicyRunner):
    """Gives the stored actions one at a time, and puts each observation on disk."""

    path = "from stored actions"

    def __init__(self, run: StoredRun, cameras: tuple[str, ...], folder: Path) -> None:
        super().__init__()
        self.needs = Needs(cameras=cameras)
        self._run, self._folder = run, folder

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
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


def record(session: Session, plan: Plan, summary: Summary) -> None:
    from quickroll.policies.lerobot.dataset import push_dataset

    options, root = plan.settings.eval, plan.folder / "recordings"
    results = [result for result in summary.tasks if result.scores]
    stale = [result for result in results if _recorded(root / task_folder(result.task)) != list(result.scores)]
    for folder in (root / task_folder(result.task) for result in stale):
        if folder.exists() and _recorded(folder) is None:
            raise QuickrollError(f"{folder} was not written by quickroll, which leaves it as it is. Move it away.")
    for result in stale:
        folder = root / task_folder(result.task)
        session.progress.notice(Notice(f"Recording {count(len(result.scores), 'episode')} to {folder}"))
        _record_task(session, plan, summary.run, result, folder)
    if options.recording_repo_id:
        for name in (task_folder(result.task) for result in results):
            push_dataset(root / name, f"{options.recording_repo_id}_{name}", options.recording_private)


def _recorded(folder: Path) -> object:
    with contextlib.suppress(OSError, ValueError):
        return json.loads((folder / RECORDING_FILE).read_bytes())
    return None


def _record_task(session: Session, plan: Plan, run: StoredRun, result: TaskResult, folder: Path) -> None:
    """The data set is built aside and then moved, since one that is cut short cannot be opened."""
    from quickroll.policies.lerobot.dataset import DatasetWriter

    jobs = [stored_job(run, result.task, index) for index in result.scores]
    renderer = session.local.renderer(plan.benchmark, plan.settings.eval.render_device, plan.renderer.name)
    work = plan.work(len(jobs))._replace(renderer=renderer, source=ScriptedSource("random"))
    sample = session.local.sample(work, jobs[0])
    session.progress.update(0, len(jobs))
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    with contextlib.ExitStack() as opened:
        recorder = ObservationRecorder(
            run, tuple(sample.cameras), Path(opened.enter_context(tempfile.TemporaryDirectory(dir=partial)))
        )
        writer = opened.enter_context(contextlib.closing(DatasetWriter(partial / "dataset", plan.benchmark, sample)))
        running = opened.enter_context(
            session.local.loaded(work._replace(source=GivenSource(recorder)), lambda _: jobs)
        )
        batches = itertools.batched(jobs, running.engine.size)
        for done, outcome in enumerate((outcome for batch in batches for outcome in running.play(batch)), 1):
            if problem := mismatch(run, outcome):
                raise QuickrollError(
                    f"The scores are stored, but episode {outcome.job.index} of {result.task.name} cannot be "
                    f"recorded: played again, {problem}. Recording needs episodes that repeat."
                )
            writer.add(outcome, recorder.observations(outcome))
            session.progress.update(done, len(jobs))
    (partial / "dataset" / RECORDING_FILE).write_text(json.dumps(list(result.scores)))
    if folder.exists():
        folder.rename(partial / "old")
    (partial / "dataset").rename(folder)
    shutil.rmtree(partial)
