"""Writing a run's episodes as data sets to train on: LeRobot's, or plain arrays."""

import contextlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from quickroll.bridge.versions import has_datasets
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, count, warning
from quickroll.interfaces.records import EnvSpec, Job, Needs, Observation, Outcome
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.plain_data import gives_raw_libero, named
from quickroll.process.files import cannot_write
from quickroll.results.store.folder import StoredRun
from quickroll.results.store.outputs import RECORDING_FILE, task_folder
from quickroll.results.summary import Summary
from quickroll.run.plan import Plan
from quickroll.run.session import Session
from quickroll.settings.options import EvalSettings
from quickroll.tools.observations import Replayer
from quickroll.tools.replay import stored_job


class ArrayWriter:
    """Writes an `.npz` file for each episode, with the observations under the names that a Python policy gets."""

    def __init__(self, root: Path, benchmark: Benchmark, sample: EnvSpec) -> None:
        self._root, self._is_raw_libero = root, gives_raw_libero(benchmark, sample)
        root.mkdir()

    def add(self, outcome: Outcome, observations: Iterable[Observation]) -> None:
        job = outcome.job
        steps = [named(observation, job.task.text, self._is_raw_libero, {}) for observation in observations]
        done = np.arange(len(steps)) == len(steps) - 1
        arrays = {name: np.array([step[name] for step in steps]) for name in steps[0]}
        arrays |= {"action": outcome.actions, "next.reward": outcome.rewards}
        arrays |= {"next.success": done & outcome.success, "next.done": done}
        path = self._root / f"{task_folder(job.task)}_episode_{job.index}.npz"
        np.savez_compressed(path, allow_pickle=False, **arrays)

    def close(self) -> None:
        pass


def record(session: Session, plan: Plan, summary: Summary) -> None:
    options, root = plan.settings.eval, plan.folder / "recordings"
    as_arrays = options.recording_format == "arrays" or not has_datasets()
    chosen = _data_sets(summary, options, as_arrays)
    if empty := [name for name, jobs in chosen.items() if not jobs]:
        kind = "finished episodes" if options.recording_keep == "all" else options.recording_keep
        where = "the run has" if len(empty) == len(chosen) else f"{len(empty)} of the {len(chosen)} tasks had"
        session.progress.notice(warning(f"{where} no {kind} to record.", "advice"))
    data_sets = {root / name: jobs for name, jobs in chosen.items() if jobs}
    stale = {folder: jobs for folder, jobs in data_sets.items() if _recorded(folder) != _listing(jobs)}
    for folder in stale:
        if folder.exists() and _recorded(folder) is None:
            raise QuickrollError(f"{folder} was not written by quickroll, which leaves it as it is. Move it away.")
    for folder, jobs in stale.items():
        session.progress.notice(Notice(f"Recording {count(len(jobs), 'episode')} to {folder}"))
        try:
            _write(session, plan, summary.run, jobs, folder, as_arrays)
        except OSError as error:
            raise cannot_write(folder, error.strerror) from None
    if options.recording_repo_id:
        from quickroll.policies.lerobot.dataset import push_dataset

        for folder in data_sets:
            suffix = f"_{folder.name}" if options.recording_per_task else ""
            push_dataset(folder, options.recording_repo_id + suffix, options.recording_private)


def _data_sets(summary: Summary, options: EvalSettings, as_arrays: bool) -> dict[str, list[Job]]:
    """Return each one's episodes, by its folder's name. Each choice has its own, so that none replaces another."""
    keep = options.recording_keep
    if keep != "all" and not summary.has_success:
        raise QuickrollError(
            f"The scores are stored, but this run is scored by its {summary.headline.name} and reports no success, so "
            f"it has no {keep} to record. Drop --eval.recording_keep."
        )
    suffix = ("" if keep == "all" else f"_{keep}") + ("_arrays" if as_arrays else "")
    data_sets: dict[str, list[Job]] = {}
    for result in summary.tasks if options.recording_per_task else summary.distinct:
        jobs = data_sets.setdefault((task_folder(result.task) if options.recording_per_task else "all") + suffix, [])
        for index, score in result.scores.items():
            if keep == "all" or score.success == (keep == "successes"):
                jobs.append(stored_job(summary.run, result.task, index))
    return data_sets


def _listing(jobs: list[Job]) -> list[dict[str, object]]:
    return [{"task_name": job.task.name, "index": job.index, "seed": job.seed} for job in jobs]


def _recorded(folder: Path) -> object:
    with contextlib.suppress(OSError, ValueError):
        return json.loads((folder / RECORDING_FILE).read_bytes())
    return None


def _write(session: Session, plan: Plan, run: StoredRun, jobs: list[Job], folder: Path, as_arrays: bool) -> None:
    """The data set is built aside and then moved, since one that is cut short cannot be opened."""
    if not as_arrays:
        from quickroll.policies.lerobot.dataset import DatasetWriter

    renderer = session.local.renderer(plan.benchmark, plan.settings.eval.render_device, plan.renderer.name)
    replayer = Replayer(session, plan.work()._replace(renderer=renderer), run, jobs)
    session.progress.update(0, len(jobs))
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        writer = (ArrayWriter if as_arrays else DatasetWriter)(partial / "dataset", plan.benchmark, replayer.sample)
        with contextlib.closing(writer), contextlib.closing(replayer.play(Needs(every_camera=True), partial)) as played:
            for done, (outcome, observations) in enumerate(played, 1):
                writer.add(outcome, observations)
                session.progress.update(done, len(jobs))
        (partial / "dataset" / RECORDING_FILE).write_text(json.dumps(_listing(jobs)))
        if folder.exists():
            folder.rename(partial / "old")
        (partial / "dataset").rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
