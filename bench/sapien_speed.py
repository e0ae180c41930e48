"""The CPU time of quickroll and of the plain loop on SimplerEnv or ManiSkill, with the same cheap policy."""

import argparse
import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import quickroll
from bench.calvin import cpu_seconds
from bench.sapien_loops import glance, small_moves
from bench.standins import ROOT
from quickroll.benchmarks.simpler.grids import cells
from quickroll.process.guest import Guest, guest_command
from quickroll.process.vulkan import choose_vulkan

TARGETS = {"simpler": {4: 2.5, 1: 1.1}, "maniskill": {50: 4}}  # By actions a call.
SEED = 1000


class OnSimpler:
    def __init__(self, chunk: int, terminates: bool = False) -> None:
        self._chunk, self._bounds = chunk, small_moves(terminates)

    def __call__(self, observation: dict[str, Any]) -> Any:
        return glance([observation["observation.images.image"]], [], observation["task"], self._chunk, *self._bounds)


class OnManiSkill:
    def __init__(self, chunk: int, size: int = 8) -> None:
        self._chunk, self._high = chunk, np.ones(size, np.float32)

    def __call__(self, observation: dict[str, Any]) -> Any:
        frames = [observation[name] for name in sorted(observation) if name.startswith("observation.images.")]
        state, text = observation["observation.state"], observation["task"]
        return glance(frames, state, text, self._chunk, -self._high, self._high)


def ask_plain(python: str, function: str, /, **arguments: Any) -> Any:
    """Call a function of `sapien_loops` in a new process of that Python, with quickroll's choice of driver."""
    variables = [f"{name}={value}" for name, value in choose_vulkan().environment.items()]
    variables.append("MUJOCO_GL=disable")  # ManiSkill imports MuJoCo, whose Mesa would keep lavapipe from loading.
    guest = Guest(["env", f"PYTHONPATH={ROOT}", *variables, *guest_command(python, "The simulator's Python")])
    with contextlib.closing(guest):
        return guest.request("run", f"bench.sapien_loops:{function}", named=arguments)


def as_theirs(name: str) -> dict[str, Any]:
    start = json.loads(json.dumps(asdict(cells()[name].start)))
    return {key: value for key, value in start.items() if key != "text"}


def run_ours(*flags: str) -> tuple[float, list[Any]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "quickroll", "eval", "--eval.workers=1", "--eval.video=none", *flags]
        with cpu_seconds() as seconds:
            done = subprocess.run([*command, f"--output_dir={folder}"], cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
        return seconds(), [episode.actions for episode in quickroll.load(Path(folder)).episodes]


def both(benchmark: str, python: str | None, episodes: int, chunk: int) -> tuple[float, float, bool]:
    """The CPU seconds of quickroll and of the plain loop, and whether every action was the same."""
    flags = [f"--env.type={benchmark}", f"--policy.chunk={chunk}", *[f"--env.python={python}"] * bool(python)]
    if benchmark == "simpler":
        names = [name for name, cell in cells().items() if cell.suite == "bridge"]
        names = [names[place * len(names) // episodes] for place in range(episodes)]
        flags += [
            "--policy.entry=bench.sapien_speed:OnSimpler",
            "--policy.stateless=true",
            f"--env.task={','.join(names)}",
        ]
        arguments: dict[str, Any] = {"starts": list(map(as_theirs, names))}
    else:
        flags += [
            "--policy.entry=bench.sapien_speed:OnManiSkill",
            "--policy.stateless=true",
            f"--eval.n_episodes={episodes}",
            f"--seed={SEED}",
        ]
        arguments = {"task": "PickCube-v1", "seeds": list(range(SEED, SEED + episodes)), "text": "pick cube"}
    ours, actions = run_ours(*flags)
    with cpu_seconds() as seconds:
        results = ask_plain(python or sys.executable, benchmark, chunk=chunk, **arguments)
    return ours, seconds(), all(np.array_equal(a, b["actions"]) for a, b in zip(actions, results, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sapien_speed", description=__doc__)
    parser.add_argument("benchmark", choices=TARGETS)
    parser.add_argument("python", nargs="?", help="the Python that has the simulator, if it is not this one")
    parser.add_argument("--episodes", type=int, help="by default Bridge's 96, or 200 of PickCube")
    parser.add_argument("--actions-a-call", type=int, nargs="+")
    options = parser.parse_args()
    targets, episodes = TARGETS[options.benchmark], options.episodes or (96 if options.benchmark == "simpler" else 200)
    os.environ |= {"LP_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # For both, since more threads cost more CPU time.
    for chunk in options.actions_a_call or targets:
        first = both(options.benchmark, options.python, 1, chunk)
        ours, theirs, are_equal = both(options.benchmark, options.python, episodes, chunk)
        later = (theirs - first[1]) / (ours - first[0])
        print(
            f"{episodes} episodes, {chunk} a call (target {targets.get(chunk, '-')}×)\n"
            f"  quickroll      {ours:7.1f} CPU s, and {first[0]:.1f} for one episode\n"
            f"  the plain loop {theirs:7.1f} CPU s, and {first[1]:.1f} for one episode\n"
            f"  speed-up       {theirs / ours:7.2f}×, and {later:.2f}× after the first\n"
            f"  the episodes {'are equal' if are_equal else 'DIFFER'}",
            flush=True,
        )
        if not are_equal:
            sys.exit(1)


if __name__ == "__main__":
    main()
