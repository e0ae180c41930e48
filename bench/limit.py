"""The least time that a finished run could have taken here: python -m bench.limit FLAGS --output_dir=RUN.

It prints the CPU seconds of the work that cannot be skipped, by kind. Each is timed alone and on one thread, so
nothing is spent on waiting or on keeping threads in step.
"""

import contextlib
import json
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from statistics import mean, median
from typing import Any

import quickroll
from quickroll.engine.scene import Scene
from quickroll.interfaces.records import Needs, Task
from quickroll.interfaces.runner import LoadContext, PolicyRunner
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.run.local import LocalBackend
from quickroll.run.plan import Plan
from quickroll.run.planning import make_plan
from quickroll.settings.flags import parse_arguments
from quickroll.settings.options import Settings

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "LP_NUM_THREADS": "0"}
MOMENTS_DRAWN = 20  # In each task's first episode, evenly spread.
SECONDS_OF_CALLS = 6


def cpu_seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def call_seconds(policy: PolicyRunner, synthetic: SyntheticEpisode) -> float:
    """The start-up check has warmed it up."""
    seconds: list[float] = []
    while sum(seconds) < SECONDS_OF_CALLS:
        seconds.append(cpu_seconds(policy.act, first_turns(policy, [synthetic])))
    return median(seconds)


def task_seconds(plan: Plan, task: Task, episodes: list[Any], needs: Needs, actions_per_call: int) -> Counter[str]:
    """Replays the first episode, and scales its costs to all. Building the scene counts as start-up."""
    seconds = defaultdict(list)
    first = episodes[0]
    with contextlib.closing(plan.benchmark.simulator(task)) as simulator:

        def draw() -> None:
            for camera in needs.cameras:
                simulator.render(camera)

        for _ in range(2):
            reset = cpu_seconds(simulator.reset, first.index, first.seed)
        first_frame = cpu_seconds(draw)  # It uploads the scene and compiles the shaders.
        for step, action in enumerate(first.actions):
            seconds["step"].append(cpu_seconds(simulator.step, action.copy()))
            if step % max(1, len(first.actions) // MOMENTS_DRAWN) == 0:
                seconds["frame"].append(cpu_seconds(draw))

    def frames_read(steps: int) -> int:
        return len({max(0, call - age) for call in range(0, steps, actions_per_call) for age in range(needs.history)})

    lengths = [len(episode.actions) for episode in episodes]
    return Counter(
        resets=reset * len(episodes),
        physics=mean(seconds["step"]) * sum(lengths),
        frames=mean(seconds["frame"]) * (sum(map(frames_read, lengths)) - 1) + first_frame,
    )


def main() -> None:
    plan = make_plan(Settings.from_flags(parse_arguments(sys.argv[1:])[0]), LocalBackend())
    os.environ.update(plan.renderer.environment)
    episodes = quickroll.load(plan.folder).episodes
    with contextlib.closing(Scene(plan.benchmark)) as scene:
        sample = scene.sample(plan.job(plan.request.tasks[0], 0))
    synthetic = SyntheticEpisode(sample, seed=0)
    context = LoadContext(plan.benchmark, lambda: sample, 1, print, batch_size=1)
    with contextlib.closing(plan.source.load(context)) as policy:
        actions_per_call = int(plan.settings.policy["n_action_steps"])
        calls = sum(-(-len(episode.actions) // actions_per_call) for episode in episodes)
        work = Counter(model=calls * call_seconds(policy, synthetic))
    for task in plan.request.tasks:
        own = [episode for episode in episodes if episode.task_name == task.name]
        work.update(task_seconds(plan, task, own, policy.needs, actions_per_call))
    print(json.dumps(work))


if __name__ == "__main__":
    main()
