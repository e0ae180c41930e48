"""LIBERO's simulator alone, against robosuite and against bare MuJoCo: python -m bench.simulator [SUITE:ID ...].

Times are this thread's CPU time. A scene's first frames get the whole process's, since a software renderer has threads.
"""

import copy
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

os.environ.setdefault("MUJOCO_GL", "egl")

import mujoco
import numpy as np

from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.process.heap import give_back_freed_memory

TASKS = ("libero_spatial:0", "libero_object:0", "libero_goal:1", "libero_10:3")
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (20, 7)).astype(np.float32).repeat(10, axis=0)
NO_MOTION = [0, 0, 0, 0, 0, 0, -1]
REPEATS = 3
BARE, STOCK, OURS = "Step: 25 bare mj_step calls", "Step: robosuite, no cameras", "Step: quickroll"

type Samples = dict[str, list[float]]


@contextmanager
def timed(samples: list[float], clock: Callable[[], float] = time.thread_time) -> Iterator[None]:
    start = clock()
    yield
    samples.append(clock() - start)


def change_scene(benchmark: Libero, samples: Samples, cache: str) -> None:
    """All that a worker does for a new task: build, reset, draw each camera, and in the end close."""
    parts: list[float] = []
    with timed(parts):
        simulator = benchmark.simulator(benchmark.tasks()[0])
        simulator.reset(0, 1000)
    with timed(samples[f"Scene, {cache}: first frames, with the uploads"], time.process_time):
        for camera in simulator.cameras:
            simulator.render(camera)
    with timed(samples["Scene: later frames"], time.process_time):
        for camera in simulator.cameras:
            simulator.render(camera)
    with timed(parts):
        simulator.close()
        del simulator
        give_back_freed_memory()
    samples[f"Scene, {cache}: build, reset and close"].append(sum(parts))


def reset_and_step(benchmark: Libero, samples: Samples) -> None:
    """The three take turns on the same episode, so that a busy machine slows them alike."""
    task = benchmark.tasks()[0]
    ours = benchmark.simulator(task)
    from libero.libero.envs.env_wrapper import ControlEnv

    stock = ControlEnv(str(files.problem_file(task.name)), use_camera_obs=False, has_offscreen_renderer=False)
    stock.reset()
    for index in range(REPEATS):
        stock.env.object_property_initializers[:] = ours._placement._initializers * 2  # As in LeRobot.
        with timed(samples["Reset: robosuite, no cameras"]):
            stock.seed(1000 + index)
            stock.reset()
            stock.set_init_state(files.start_states(files.start_states_file(task.name))[index])
            for _ in range(10):
                stock.step(NO_MOTION)
        with timed(samples["Reset: quickroll"]):
            ours.reset(index, 1000 + index)

    model, data = stock.sim.model._model, stock.sim.data._data
    bare, controls = copy.copy(data), []

    def step_noting_controls() -> None:
        controls.append(data.ctrl.copy())
        mujoco.mj_step(model, data)

    stock.sim.step = step_noting_controls
    for action in ACTIONS:
        controls.clear()
        with timed(samples[STOCK]):
            stock.step(action)
        with timed(samples[BARE]):
            replay(model, bare, controls)
        with timed(samples[OURS]):
            ours.step(action)
    if not (np.array_equal(ours._env.sim.data.qpos, data.qpos) and np.allclose(bare.qpos, data.qpos)):
        raise SystemExit(f"The three did not play the same episode of {task.name}.")
    ours.close()
    stock.close()


def replay(model: Any, data: Any, controls: list[Any]) -> None:
    target = data.ctrl
    for control in controls:
        target[:] = control
        mujoco.mj_step(model, data)


def measure(name: str) -> dict[str, float]:
    suite, number = name.split(":")
    benchmark = Libero(task=suite, task_ids=[int(number)])
    samples: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, QUICKROLL_CACHE_DIR=cache):
        change_scene(benchmark, samples, "cold")
        for _ in range(REPEATS):
            change_scene(benchmark, samples, "cached")
        reset_and_step(benchmark, samples)
    return {row: statistics.fmean(seconds) for row, seconds in sorted(samples.items())}


def main(names: list[str]) -> None:
    warm_up = Libero(task="libero_goal", task_ids=[0])  # Imports and compiled code are paid for once a process.
    warm_up.prepare()
    change_scene(warm_up, defaultdict(list), "cold")
    columns = [measure(name) for name in names]
    rows = {f"{row}, ms": [f"{1000 * column[row]:,.1f}" for column in columns] for row in columns[0]}
    rows["quickroll's step over the bare calls"] = [f"{column[OURS] / column[BARE]:.2f}×" for column in columns]
    rows["robosuite's step over quickroll's"] = [f"{column[STOCK] / column[OURS]:.2f}×" for column in columns]
    for label, cells in {"CPU time": names, "---": ["---"] * len(names), **rows}.items():
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1:] or list(TASKS))
