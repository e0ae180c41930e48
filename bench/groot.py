"""LIBERO behind GR00T's server, 8 actions a call: the whole process of quickroll, and that of GR00T's own loop."""

import argparse
import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.process import measure
from bench.standins import ROOT
from quickroll.benchmarks.libero.benchmark import Libero

TARGET = 5
SUITE, TASK_ID, FIRST_SEED = "libero_10", 2, 1000  # The task of GR00T's README.
LOOP = [sys.executable, "-m", "bench.groot_loop"]


def environment(clone: Path) -> dict[str, str]:
    paths = [str(ROOT), str(clone.resolve()), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths), "MUJOCO_GL": os.environ.get("MUJOCO_GL", "egl")}


def libero_config(folder: Path) -> dict[str, str]:
    """LIBERO's own config may name the files of another install."""
    package = Path(importlib.util.find_spec("libero").submodule_search_locations[0], "libero")
    folders = {"bddl_files": package / "bddl_files", "init_states": package / "init_files"}
    (folder / "config.yaml").write_text(json.dumps(folders, default=str))
    return {"LIBERO_CONFIG_PATH": str(folder)}


@contextlib.contextmanager
def serving(clone: Path, rows: Path) -> Iterator[str]:
    """Gives the address of GR00T's server, which adds the hash of each row that it gets to a file."""
    command = [*LOOP, f"--serve={rows}"]
    with subprocess.Popen(command, env=os.environ | environment(clone), stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (address := next((line for line in server.stdout if line.startswith("tcp://")), "")):
                sys.exit(f"GR00T's server did not start from {clone}.")
            yield address.strip()
        finally:
            server.kill()


def their_command(address: str, episodes: int, steps: int, n_envs: int) -> list[str]:
    (task,) = Libero(task=SUITE, task_ids=[TASK_ID]).tasks()
    seeds = list(range(FIRST_SEED, FIRST_SEED + episodes))
    name = task.name.partition("/")[2]
    return [
        *LOOP,
        "--play",
        json.dumps({"address": address, "task": name, "seeds": seeds, "steps": steps, "n_envs": n_envs}),
    ]


def our_command(address: str, episodes: int, steps: int, folder: Path) -> list[str]:
    command = [sys.executable, "-m", "quickroll", "eval", "--policy.type=remote", "--policy.protocol=groot"]
    command += [f"--policy.url={address}", "--env.type=libero", f"--env.task={SUITE}", f"--env.task_ids={TASK_ID}"]
    command += [f"--env.episode_length={steps}", f"--eval.n_episodes={episodes}", f"--seed={FIRST_SEED}"]
    # GR00T's loop draws the installed MuJoCo's colours.
    return [*command, "--env.texture_colors=installed", "--eval.video=none", f"--output_dir={folder}"]


def taken(rows: Path) -> list[str]:
    hashes = sorted(rows.read_text().split())
    rows.write_text("")
    return hashes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.groot", description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of NVIDIA/Isaac-GR00T, N1.7 or later")
    parser.add_argument("--episodes", type=int, default=2 * (os.cpu_count() or 1), help="a multiple of --n-envs")
    parser.add_argument("--steps", type=int, default=720)
    parser.add_argument("--n-envs", type=int, default=os.cpu_count(), help="for GR00T's loop")
    parser.add_argument("--logs", type=Path, default=Path("outputs/bench/groot"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, serving(options.clone, rows := Path(name, "rows")) as address:
        size, variables = (address, options.episodes, options.steps), environment(options.clone)
        ours = measure(our_command(*size, Path(name, "run")), options.logs / "quickroll.log", **variables)
        our_rows = taken(rows)
        variables |= libero_config(Path(name))
        theirs = measure(their_command(*size, options.n_envs), options.logs / "groot.log", **variables)
        if our_rows != taken(rows):
            sys.exit("The server got other observations from quickroll than from GR00T's loop.")
    print(f"{options.episodes} episodes of {options.steps} steps; all {len(our_rows)} observations are equal in both")
    for label, cost in (("quickroll", ours), ("GR00T's loop", theirs)):
        print(f"  {label:14} {cost.seconds:7.1f} s {cost.gigabytes:5.1f} GB")
    print(f"  speed-up       {theirs.seconds / ours.seconds:7.1f}× (target {TARGET}×)")


if __name__ == "__main__":
    main()
