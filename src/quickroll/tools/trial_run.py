"""Proving the fast path on this machine: a small policy on a real simulator, against the plain loop."""

import time
from dataclasses import dataclass, replace

import numpy as np

from quickroll.bridge.imports import import_lerobot
from quickroll.core.policy import PolicySource
from quickroll.core.progress import Progress
from quickroll.core.records import Array, Job
from quickroll.core.renderer import Renderer
from quickroll.core.simulation import Benchmark
from quickroll.policies.scripted import ScriptedSource
from quickroll.run.session import Session
from quickroll.run.work import Work
from quickroll.settings.options import EvalSettings

CHUNK = 5
EPISODES = 2
STEPS_ON_A_GPU, STEPS_ON_A_CPU = 40 * CHUNK, 2 * CHUNK
CHUNKS_COMPARED = 2  # Later ones let the simulator amplify rounding.


@dataclass(frozen=True)
class Lap:
    path: str
    device: str
    steps_a_second: float
    actions: list[Array]


def run_both_ways(benchmark: Benchmark, renderer: Renderer) -> tuple[Lap, Lap]:
    """The fast lap and the plain one."""
    task = replace(benchmark.catalog()[0], max_steps=STEPS_ON_A_GPU if renderer.on_gpu else STEPS_ON_A_CPU)
    jobs = [Job(task, index, index) for index in range(EPISODES)]
    work = Work(benchmark, renderer, ScriptedSource("random"), [task], EPISODES, EvalSettings(workers=EPISODES))
    with Session(Progress()) as session:

        def lap(source: PolicySource) -> Lap:
            with session.host.loaded(work._replace(source=source), lambda _: jobs) as running:
                running.play([replace(job, task=replace(task, max_steps=1)) for job in jobs])  # Sets the renderers up.
                start, policy = time.perf_counter(), running.replicas[0]
                actions = [outcome.actions for outcome in running.play(jobs)]
                rate = sum(map(len, actions)) / (time.perf_counter() - start)
                return Lap(policy.path, policy.device, rate, actions)

        sample = session.host.sample(work, jobs[0])
        import_lerobot(only_family="act")
        from quickroll.policies.lerobot.trial import fast_and_plain

        fast, plain = fast_and_plain(benchmark, sample, CHUNK)
        return lap(fast), lap(plain)


def disagreement(fast: Lap, plain: Lap) -> str | None:
    """On a CPU they are equal. Elsewhere each episode must be much nearer to its twin than to the other."""
    if "in chunks" not in fast.path:
        return f"it ran {fast.path}"
    ours, theirs = (np.array([actions[: CHUNKS_COMPARED * CHUNK] for actions in lap.actions]) for lap in (fast, plain))
    gap = np.abs(ours - theirs).mean()
    allowed = 0 if fast.device == "cpu" else np.abs(ours - theirs[::-1]).mean() / 2
    return f"its actions differ from the plain loop's by {gap:.1e}" if gap > allowed else None
