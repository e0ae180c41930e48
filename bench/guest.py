"""What a policy's call costs in another Python: python -m bench.guest [PYTHON ...].

The policy reads two 360×360 frames and does no other work. It is called in this process and in a guest by turns,
so that a change in the machine's load reaches both. The command fails if a guest's median call takes 3 ms longer.
On a busy machine, go by the CPU time, which counts both processes.
"""

import contextlib
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from bench.standins import ROOT, Toy
from quickroll.engine.scene import Scene
from quickroll.interfaces.records import Job
from quickroll.interfaces.runner import LoadContext, PolicyRunner
from quickroll.policies.python.entry import EntrySource
from quickroll.policies.synthetic import SyntheticEpisode

CALLS, TARGET_MS = 1000, 3
USUAL_PYTHONS = [str(ROOT / ".guests" / name) for name in ("py38", "py310")]  # `scripts/setup guests` makes them.


def guests_cpu() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def milliseconds(python: str) -> tuple[np.ndarray, float]:
    """How long each pair of calls takes, here and in the guest, and how much more CPU time the guest's takes."""
    toy = Toy("a", cameras=2, size=360, axes=7)
    sample = Scene(toy).sample(Job(toy.tasks()[0], 0, 0))
    context = LoadContext(toy, lambda: sample, 1, lambda notice: None, batch_size=1)
    entry = {"entry": f"{Path(__file__).with_name('guest_policy.py')}:act"}
    episode, rows = SyntheticEpisode(sample, 0), []

    def call(policy: PolicyRunner, step: int, memory: dict) -> tuple[np.ndarray, np.ndarray]:
        turn, start = episode.turn(policy, step, memory), (time.perf_counter(), time.thread_time())
        (chunk,) = policy.answers([turn])
        return np.subtract((time.perf_counter(), time.thread_time()), start), chunk

    with (
        contextlib.closing(EntrySource(entry, {}).load(context)) as here,
        contextlib.closing(EntrySource(entry | {"python": python}, {}).load(context)) as there,
    ):
        memory_here, memory_there, before = {}, {}, guests_cpu()
        for step in range(CALLS):
            (inside, expected), (outside, chunk) = call(here, step, memory_here), call(there, step, memory_there)
            assert expected.shape == (10, 7)
            np.testing.assert_array_equal(chunk, expected)
            rows.append((inside, outside))
        in_the_guest = 1000 * (guests_cpu() - before) / CALLS
    wall, cpu = 1000 * np.moveaxis(rows, -1, 0)
    return wall, in_the_guest + np.mean(cpu[:, 1] - cpu[:, 0])


def main() -> None:
    extras = []
    for python in sys.argv[1:] or USUAL_PYTHONS:
        timed, cpu = milliseconds(python)
        (here, there), slow = np.median(timed, axis=0), np.percentile(timed[:, 1], 95)
        extras.append(there - here)
        print(
            f"{python}: a call takes {there:.2f} ms ({slow:.2f} at the 95th percentile), and {here:.2f} ms in this "
            f"process. That is {extras[-1]:.2f} ms more (target: at most {TARGET_MS}), and {cpu:.2f} ms more CPU time."
        )
    sys.exit("A guest's call is too slow." if max(extras) > TARGET_MS else 0)


if __name__ == "__main__":
    main()
