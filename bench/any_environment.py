"""quickroll against the plain loop on Gymnasium environments, and the cost of a step in another Python."""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np

import quickroll
from bench import gyms
from bench.process import measure
from bench.workloads import FOLDER
from quickroll.benchmarks.gym.benchmark import Gym

ACTIONS_A_CALL = 50
TARGET = 8
ROWS = {  # The size of an action, the guest, and the episodes and their steps.
    "hopper": (3, None, 10, 200),
    "panda": (3, ".guests/py311/bin/python", 20, 50),
}


def printed_episodes(log: Path) -> object:
    return json.loads(log.read_text().partition("EPISODES ")[2].splitlines()[0])


def against_the_plain_loop(name: str) -> bool:
    """The timed loop keeps its environment, as its users do. The episodes must equal those on new environments."""
    size, guest, episodes, steps = ROWS[name]
    folder = FOLDER / f"gym-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    policy = [f"--policy.entry={gyms.__file__}:Hasher", f"--policy.size={size}", f"--policy.chunk={ACTIONS_A_CALL}"]
    policy.append("--policy.stateless=true")
    env = [
        f"--env.entry={gyms.__file__}:{name}",
        f"--env.episode_length={steps}",
        *[f"--env.python={guest}"] * bool(guest),
    ]
    rest = [f"--eval.n_episodes={episodes}", f"--output_dir={folder / 'run'}"]
    if name == "panda":  # Its wrapper is the user's own.
        rest.append("--eval.env_shortcuts=true")
    ours = measure([sys.executable, "-m", "quickroll", "eval", *policy, *env, *rest], folder / "log")
    loop = [guest or sys.executable, gyms.__file__, name, *map(str, (episodes, steps, ACTIONS_A_CALL))]
    plain = measure([*loop, "reuse"], folder / "plain", MUJOCO_GL="egl")
    played = [[one.actions[:, 0].tolist(), one.rewards.tolist()] for one in quickroll.load(folder / "run").episodes]
    if played != (theirs := printed_episodes(folder / "plain")):  # A used environment can differ from a new one.
        measure(loop, folder / "plain", MUJOCO_GL="egl")
        theirs = printed_episodes(folder / "plain")
    print(
        f"{name}: {episodes} episodes of {steps} steps. quickroll {ours.seconds:.1f} s, the plain loop "
        f"{plain.seconds:.1f} s: {plain.seconds / ours.seconds:.1f}× (target: {TARGET}×). "
        f"The episodes {'are equal' if played == theirs else 'DIFFER'}.",
        flush=True,
    )
    return bool(played == theirs)


def step_milliseconds(python: str | None, steps: int = 5000) -> float:
    benchmark = Gym(task="Pendulum-v1", python=python, episode_length=steps)
    simulator = benchmark.simulator(benchmark.tasks()[0])
    simulator.reset(0, 0)
    start = time.perf_counter()
    for _ in range(steps):
        simulator.step(np.zeros(1, np.float32))
    return 1000 * (time.perf_counter() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.any_environment", description=__doc__)
    parser.add_argument("rows", nargs="*", choices=[*ROWS, "guest"])
    rows = parser.parse_args().rows or [*ROWS, "guest"]
    if "guest" in rows:
        here, there = step_milliseconds(None), step_milliseconds(sys.executable)
        print(f"A step takes {here:.3f} ms in the worker and {there:.3f} ms in a guest (target: at most 0.5 ms more).")
    agreed = [against_the_plain_loop(name) for name in rows if name in ROWS]
    sys.exit(0 if all(agreed) else "The episodes differ from the plain loop's.")


main()
