"""Proving the fast path on this machine: a small policy on a real simulator, against the plain loop."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from quickroll.bridge.imports import import_lerobot
from quickroll.interfaces.notices import Notice, Progress
from quickroll.interfaces.records import Array, EnvSpec, Job, Renderer
from quickroll.interfaces.runner import ModelOptions, PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.scripted import ScriptedSource
from quickroll.run.plan import RunSpec
from quickroll.run.session import Session
from quickroll.settings.options import EvalSettings

if TYPE_CHECKING:
    from quickroll.policies.lerobot.in_memory import InMemorySource

CHUNK = 5
EPISODES = 2
STEPS_ON_A_GPU, STEPS_ON_A_CPU = 40 * CHUNK, 2 * CHUNK
CHUNKS_COMPARED = 2  # Later ones let the simulator amplify rounding.


@dataclass(frozen=True)
class TrialResult:
    path: str
    device: str
    steps_a_second: float
    actions: list[Array]
    batch_size: int = 1
    replicas: int = 1
    notices: Sequence[str] = ()


class TrialRun:
    """A few short episodes, each on a worker of its own, which any policy can run."""

    def __init__(self, session: Session, benchmark: Benchmark, renderer: Renderer, episodes: int = EPISODES) -> None:
        task = replace(benchmark.catalog()[0], max_steps=STEPS_ON_A_GPU if renderer.on_gpu else STEPS_ON_A_CPU)
        self._local, self._jobs = session.local, [Job(task, index, index) for index in range(episodes)]
        options = EvalSettings(workers=episodes, replicas=1)
        self._work = RunSpec(benchmark, renderer, ScriptedSource("random"), [task], episodes, options)

    @cached_property
    def _sample(self) -> EnvSpec:
        return self._local.sample(self._work, self._jobs[0])

    def sources(self, family: str) -> tuple["InMemorySource", "InMemorySource"]:
        """A small untrained policy twice: one takes the fast path, and the other the plain one."""
        sample = self._sample
        import_lerobot(only_family="act")
        from quickroll.policies.lerobot.untrained import fast_and_plain

        return fast_and_plain(family, self._work.benchmark, sample, CHUNK)

    def run(self, source: PolicySource, batch_size: int = 0, replicas: int = 1) -> TrialResult:
        options, model = replace(self._work.options, replicas=replicas), ModelOptions(batch_size=batch_size)
        work = self._work._replace(source=source, options=options, model=model)
        jobs, notices = self._jobs, list[Notice]()
        with self._local.loaded(work, lambda _: jobs, notices.append) as running:
            running.play([replace(job, task=replace(job.task, max_steps=1)) for job in jobs])  # Sets the renderers up.
            start, policy = time.perf_counter(), running.replicas[0]
            actions = [outcome.actions for outcome in running.play(jobs)]
            rate = sum(map(len, actions)) / (time.perf_counter() - start)
            told = list(map(str, notices))
            return TrialResult(
                policy.path, policy.device, rate, actions, policy.batch_size, len(running.replicas), told
            )


def run_both_ways(benchmark: Benchmark, renderer: Renderer) -> tuple[TrialResult, TrialResult]:
    """The results of the fast path and of the plain one."""
    with Session(Progress()) as session:
        trial = TrialRun(session, benchmark, renderer)
        fast, plain = trial.sources("act")
        return trial.run(fast), trial.run(plain)


def disagreement(fast: TrialResult, plain: TrialResult) -> str | None:
    """At batch size 1 on a CPU they are equal. Elsewhere an episode must be much nearer to its twin than to others."""
    if "in chunks" not in fast.path:
        return f"it ran {fast.path}"
    ours, theirs = (
        np.array([actions[: CHUNKS_COMPARED * CHUNK] for actions in result.actions]) for result in (fast, plain)
    )
    gap = np.abs(ours - theirs).mean()
    allowed = (
        0 if (fast.device, fast.batch_size) == ("cpu", 1) else np.abs(ours - np.roll(theirs, 1, axis=0)).mean() / 2
    )
    return f"its actions differ from the plain loop's by {gap:.1e}" if not gap <= allowed else None
