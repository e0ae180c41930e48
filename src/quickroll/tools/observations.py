"""The observations of stored episodes, which are had by playing their actions again with every frame rendered."""

import contextlib
import itertools
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.notices import Progress, warning
from quickroll.interfaces.records import Array, EnvSpec, Job, Key, Needs, Observation, Outcome
from quickroll.interfaces.runner import ActionRequest, PolicyRunner
from quickroll.interfaces.simulation import Benchmark
from quickroll.interfaces.spaces import unpack_observation
from quickroll.policies.plain_data import gives_raw_libero, lerobot_name, named
from quickroll.policies.scripted import GivenSource, ScriptedSource
from quickroll.results.store.folder import StoredRun
from quickroll.run.plan import RunSpec
from quickroll.run.session import Session
from quickroll.tools.replay import mismatch, stored_job


class ObservationRecorder(PolicyRunner):
    """Gives the stored actions one at a time, and puts each observation on disk, since episodes run side by side."""

    path = "from stored actions"

    def __init__(self, run: StoredRun, needs: Needs, folder: Path) -> None:
        super().__init__()
        self.needs = needs
        self._run, self._folder = run, folder
        self._files: dict[Key, Path] = {}
        self._numbers = itertools.count()

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        (turn,) = turns
        if not turn.memory:
            ((actions, _),) = self._run.arrays([turn.job.key])
            # A replay that goes on for longer is played to its end, and then fails the comparison.
            turn.memory["actions"] = itertools.chain(actions, itertools.repeat(actions[-1]))
            self._files[turn.job.key] = self._folder / str(next(self._numbers))
        with self._files[turn.job.key].open("ab") as file:
            for array in (np.array(list(turn.observations[0]), str), *turn.observations[0].values()):
                np.save(file, array, allow_pickle=False)
        return [next(turn.memory["actions"])[None]]

    def restart(self, memory: dict[str, Any]) -> None:
        """A new prompt does not send the actions back to their start."""

    def observations(self, outcome: Outcome) -> Iterator[Observation]:
        path = self._files.pop(outcome.job.key)
        with path.open("rb") as file:
            for _ in outcome.actions:
                yield {key: np.load(file) for key in np.load(file).tolist()}
        path.unlink()


class Replayer:
    """Plays `jobs` again with the simulators of `work`, whose policy it leaves aside."""

    def __init__(self, session: Session, work: RunSpec, run: StoredRun, jobs: Sequence[Job]) -> None:
        self._session, self._run, self._jobs = session, run, jobs
        self._work = work._replace(source=ScriptedSource("random"), episodes=len(jobs))
        self.sample: EnvSpec = session.local.sample(self._work, jobs[0])

    def play(self, needs: Needs, scratch: Path | None = None) -> Generator[tuple[Outcome, Iterator[Observation]]]:
        """Yield each episode in order, with the observation before each action. Raises if a replay differs."""
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            recorder = ObservationRecorder(self._run, needs, Path(folder))
            work = self._work._replace(source=GivenSource(recorder))
            with self._session.local.loaded(work, lambda size: self._jobs[:size]) as running:
                for batch in itertools.batched(self._jobs, running.engine.size):
                    for outcome in running.play(batch):
                        if problem := mismatch(self._run, outcome):
                            raise QuickrollError(
                                f"Episode {outcome.job.index} of {outcome.job.task.name} goes otherwise when it is "
                                f"played again: {problem}. Its score is stored, but its observations can be had only "
                                "from the same simulator, and only if its seed and its actions fix the episode."
                            )
                        yield outcome, recorder.observations(outcome)


@contextlib.contextmanager
def _replayer(run: StoredRun, benchmark: Benchmark, job: Job, progress: Progress) -> Iterator[Replayer]:
    with Session(progress) as session:
        then = run.experiment["simulator"].get("renderer")
        renderer = session.local.renderer(benchmark, "auto", then)
        if then and renderer.name != then:
            text = f"the run was rendered with {then} and this replay with {renderer.name}, so pixels may differ."
            progress.notice(warning(text, "repeatability"))
        yield Replayer(session, RunSpec(benchmark, renderer, ScriptedSource("random"), [job.task], 1), run, [job])


def _only_episode(replayer: Replayer, needs: Needs) -> list[Observation]:
    return [observation for _, observations in replayer.play(needs) for observation in observations]


def observations_of(
    run: StoredRun, benchmark: Benchmark, key: Key, cameras: Sequence[str] | None, progress: Progress
) -> list[dict[str, Any]]:
    """Return them as a Python policy gets them."""
    job = stored_job(run, run.all_tasks()[key[0]], key[1])
    rename_map = run.experiment["policy"].get("rename_map") or {}
    with _replayer(run, benchmark, job, progress) as replayer:
        sample = replayer.sample
        keys = {lerobot_name(one, rename_map): one for one in sample.cameras | sample.sensors}
        for name in (name for name in cameras or () if name not in keys):
            raise unknown("camera", name, keys, f"This task has: {', '.join(keys) or 'none'}.")
        needs = Needs(cameras=tuple(sample.cameras if cameras is None else (keys[name] for name in cameras)))
        is_raw_libero = gives_raw_libero(benchmark, sample)
        return [named(one, job.task.text, is_raw_libero, rename_map) for one in _only_episode(replayer, needs)]


def raw_observations_of(run: StoredRun, benchmark: Benchmark, key: Key, progress: Progress) -> list[Any]:
    """Return them in the environment's own form."""
    with _replayer(run, benchmark, stored_job(run, run.all_tasks()[key[0]], key[1]), progress) as replayer:
        if replayer.sample.raw is None:
            raise QuickrollError("This benchmark gives its observations only under LeRobot's names. Drop raw=True.")
        return list(map(unpack_observation, _only_episode(replayer, Needs(raw=True))))


def frames_of(run: StoredRun, benchmark: Benchmark, key: Key, progress: Progress) -> Array:
    ((actions, _),) = run.arrays([key])
    job = replace(stored_job(run, run.all_tasks()[key[0]], key[1]), actions=actions)  # So that it is built to draw.
    with _replayer(run, benchmark, job, progress) as replayer:
        steps = _only_episode(replayer, Needs(picture=True))
    if not all("pixels" in step for step in steps):
        raise QuickrollError(f"{job.task.name} has no camera and draws no picture. Use observations() for its states.")
    return np.stack([step["pixels"] for step in steps])
