"""quickroll against robomimic's loop on MimicGen and its authors' on RoboCasa, as whole processes."""

import argparse
import json
import shutil
import sys

import numpy as np

import quickroll
from bench.calvin import cpu_seconds
from bench.process import measure
from bench.standins import ROOT
from bench.workloads import FOLDER
from quickroll.process.guest import guest_command

CHUNK, SEED = 8, 1000
ROWS = {  # The task, its step limit, its action's size, the other loop and the target.
    "mimicgen": ("Square_D0", 400, 7, "mimicgen_loop", 4),
    "robocasa_v02": ("PnPCounterToCab", 500, 12, "robosuite_loop", 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.robosuite_speed", description=__doc__)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("python", help="the Python that has it; for MimicGen, with robomimic")
    parser.add_argument("--episodes", type=int, default=2)
    parser.add_argument("--steps", type=int, help="in place of the task's limit")
    options = parser.parse_args()
    task, limit, size, loop, target = ROWS[options.row]
    steps, seeds = options.steps or limit, [SEED + index for index in range(options.episodes)]
    folder = FOLDER / options.row
    shutil.rmtree(folder, ignore_errors=True)
    ours = [sys.executable, "-m", "quickroll", "eval", f"--env.type={options.row}", f"--env.task={task}"]
    ours += [f"--env.python={options.python}", f"--env.episode_length={steps}", f"--eval.n_episodes={len(seeds)}"]
    ours += ["--policy.entry=bench.robosuite_loops:Watchful", f"--policy.chunk={CHUNK}", f"--policy.size={size}"]
    ours += ["--policy.stateless=true", f"--seed={SEED}", f"--output_dir={folder / 'quickroll'}"]
    theirs = [*guest_command(options.python, "the Python"), "-m", "bench.robosuite_loops", loop]
    theirs += [json.dumps([task, seeds, steps, CHUNK]), str(folder / "theirs.npz")]
    print(f"{task}: {len(seeds)} episodes of {steps} steps, {CHUNK} actions a call")
    times = []
    for name, command in (("quickroll", ours), ("their loop", theirs)):
        with cpu_seconds() as used:
            cost = measure(command, folder / f"{name}.log", PYTHONPATH=str(ROOT))
        times.append((cost.seconds, used()))
        print(f"  {name:10} {cost.seconds:7.1f} s, {used():7.1f} CPU s, {cost.gigabytes:.2f} GB", flush=True)
    pairs = zip(quickroll.load(folder / "quickroll").episodes, np.load(folder / "theirs.npz").values(), strict=True)
    if not all(np.array_equal(episode.actions, actions) for episode, actions in pairs):
        sys.exit("The episodes differ.")
    wall, cpu = np.divide(times[1], times[0])
    print(f"  speed-up   {wall:7.1f}×, and {cpu:.1f}× in CPU time (target {target}×). The episodes are equal.")


if __name__ == "__main__":
    main()
