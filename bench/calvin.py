"""The CPU time of quickroll and of the CALVIN authors' loop, with the same cheap policy on the same chains."""

import argparse
import contextlib
import ctypes
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import quickroll
from bench.calvin_loop import Watchful
from bench.standins import ROOT
from quickroll.benchmarks.calvin.chains import SENTENCES, chains
from quickroll.interfaces.records import Array
from quickroll.process.guest import Guest, guest_command

TARGETS = {10: 7, 1: 1.1}  # By actions a call.
SUBTASKS = {sentence: name for name, sentence in SENTENCES.items()}
PR_SET_CHILD_SUBREAPER = 36


class Entry(Watchful):
    def __init__(self, chunk: int) -> None:
        super().__init__(SUBTASKS, chunk)


def ask_authors(python: str, function: str, /, **arguments: Any) -> Any:
    """Call a function of `calvin_loop` in a new process of CALVIN's Python."""
    guest = Guest(["env", f"PYTHONPATH={ROOT}", *guest_command(python, "CALVIN's Python")])
    with contextlib.closing(guest):
        return guest.request("run", f"bench.calvin_loop:{function}", named=arguments)


def as_theirs(number: int) -> list[Any]:
    start, subtasks = chains()[number]
    return [start._asdict(), list(subtasks)]


@contextlib.contextmanager
def cpu_seconds() -> Iterator[Callable[[], float]]:
    """Of every process that starts and ends inside, however deep, since the orphans become this one's children."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    before = used()
    yield lambda: spent
    with contextlib.suppress(ChildProcessError):
        while os.wait():
            pass
    spent = used() - before


def run_ours(python: str, numbers: list[int], chunk: int, *flags: str) -> tuple[float, list[Array]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "quickroll", "eval", "--env.type=calvin", f"--env.python={python}", *flags]
        command += [f"--env.task={','.join(map(str, numbers))}", "--eval.workers=1", f"--output_dir={folder}"]
        command += ["--policy.entry=bench.calvin:Entry", f"--policy.chunk={chunk}", "--policy.stateless=true"]
        with cpu_seconds() as seconds:
            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
        return seconds(), [episode.actions for episode in quickroll.load(folder).episodes]


def run_theirs(python: str, numbers: list[int], chunk: int) -> tuple[float, list[Array]]:
    policy = {"subtasks": SUBTASKS, "chunk": chunk}
    with cpu_seconds() as seconds:
        results = ask_authors(python, "play", chains=list(map(as_theirs, numbers)), policy=policy)
    return seconds(), [result["actions"] for result in results]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calvin", description=__doc__)
    parser.add_argument("python", help="the Python that has calvin_env and calvin_agent")
    parser.add_argument("--chains", type=int, default=10, help="how many, from the first")
    parser.add_argument("--actions-a-call", type=int, nargs="+", default=list(TARGETS), choices=TARGETS)
    options = parser.parse_args()
    python, numbers = options.python, list(range(options.chains))
    os.environ["LP_NUM_THREADS"] = "1"  # For both, since more threads of the software renderer cost more CPU time.
    starts = run_ours(python, [0], 1, "--eval.max_episode_steps=1")[0], run_theirs(python, [], 1)[0]
    print(f"Start-up in CPU seconds: quickroll {starts[0]:.1f}, the authors' loop {starts[1]:.1f}", flush=True)
    for chunk in options.actions_a_call:
        ours, theirs = run_ours(python, numbers, chunk), run_theirs(python, numbers, chunk)
        if not np.array_equal(ours[1][0], theirs[1][0]):
            sys.exit("The first chain differs from the authors' loop.")
        runs = [(seconds, sum(map(len, actions))) for seconds, actions in (ours, theirs)]
        print(f"\n{len(numbers)} chains, {chunk} a call; the first chain is equal in both")
        for name, (seconds, steps) in zip(("quickroll", "the authors' loop"), runs, strict=True):
            print(f"  {name:18} {seconds:7.1f} CPU s for {steps} steps")
        # The authors' reset keeps traces of the chain before, so their later chains take other numbers of steps.
        whole = [seconds / steps for seconds, steps in runs]
        started = [(seconds - start) / steps for (seconds, steps), start in zip(runs, starts, strict=True)]
        print(
            f"  speed-up of a step {whole[1] / whole[0]:7.1f}×, and {started[1] / started[0]:.1f}× once started "
            f"(target {TARGETS[chunk]}×)",
            flush=True,
        )


if __name__ == "__main__":
    main()
