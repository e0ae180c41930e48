"""Proving the fast path on this machine: a small policy on a real simulator, against the plain loop."""

import contextlib
import time
from dataclasses import dataclass, replace

import numpy as np

from quickroll.bridge.imports import import_lerobot
from quickroll.core.errors import QuickrollError
from quickroll.core.policy import ModelOptions, Policy, PolicySource
from quickroll.core.records import Array, Job, Outcome
from quickroll.core.renderer import Renderer
from quickroll.core.simulation import Benchmark
from quickroll.engine.schedule import Schedule
from quickroll.run.meter import load_policy, make_engine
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
    with make_engine(benchmark, renderer, EvalSettings(workers=EPISODES), EPISODES) as engine:

        def play(policy: Policy, steps: int) -> list[Array]:
            outcomes: list[Outcome] = []
            shortened = {replace(task, max_steps=steps): range(EPISODES)}
            engine.run(policy, Schedule(shortened, lambda task, index: Job(task, index, index), outcomes.append))
            if error := next((outcome.error for outcome in outcomes if outcome.error), None):
                raise QuickrollError(error)
            return [outcome.actions for outcome in sorted(outcomes, key=lambda outcome: outcome.job.index)]

        def lap(source: PolicySource) -> Lap:
            options = ModelOptions(batch_size=0, threads=1, tf32=True)
            with contextlib.closing(load_policy(engine, jobs, source, benchmark, options, lambda _: None)) as policy:
                play(policy, 1)  # It sets the renderers up.
                start = time.perf_counter()
                actions = play(policy, task.max_steps)
                return Lap(policy.path, policy.device, sum(map(len, actions)) / (time.perf_counter() - start), actions)

        engine.warm_up(jobs)
        import_lerobot(only_family="act")
        from quickroll.policies.lerobot.trial import fast_and_plain

        fast, plain = fast_and_plain(benchmark, engine.sample(), CHUNK)
        return lap(fast), lap(plain)


def disagreement(fast: Lap, plain: Lap) -> str | None:
    """On a CPU they are equal. Elsewhere each episode must be much nearer to its twin than to the other."""
    if "in chunks" not in fast.path:
        return f"it ran {fast.path}"
    ours, theirs = (np.array([actions[: CHUNKS_COMPARED * CHUNK] for actions in lap.actions]) for lap in (fast, plain))
    gap = np.abs(ours - theirs).mean()
    allowed = 0 if fast.device == "cpu" else np.abs(ours - theirs[::-1]).mean() / 2
    return f"its actions differ from the plain loop's by {gap:.1e}" if gap > allowed else None
