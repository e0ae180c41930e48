"""What a policy's call costs in another Python: python -m bench.guest [PYTHON ...].

The policy reads two 360×360 frames and does no other work. It is called in this process and in a guest by turns,
so that a change in the machine's load reaches both. The command fails if a guest's median call takes 3 ms longer.
"""

import contextlib
import sys
import time
from pathlib import Path

import numpy as np

from bench.standins import ROOT, Toy
from quickroll.core.policy import LoadContext, Policy
from quickroll.core.records import Job
from quickroll.engine.scene import Scene
from quickroll.policies.entry import EntrySource
from quickroll.policies.made_up import MadeUpEpisode

CALLS, WARM_UP, TARGET_MS = 2000, 50, 3
USUAL_PYTHONS = [str(ROOT / ".guests" / name) for name in ("py38", "py310")]  # `scripts/setup guests` makes them.


def milliseconds(python: str) -> np.ndarray:
    """A row for each pair of calls: the one in this process, and the one in the guest."""
    toy = Toy("a", cameras=2, size=360, axes=7)
    sample = Scene(toy).sample(Job(toy.tasks()[0], 0, 0))
    context = LoadContext(toy, lambda: sample, 1, 1, 1, lambda notice: None)
    entry = {"entry": f"{Path(__file__).with_name('guest_policy.py')}:act"}
    episode, rows = MadeUpEpisode(sample, 0), []

    def call(policy: Policy, step: int, memory: dict) -> tuple[float, np.ndarray]:
        turn, start = episode.turn(policy, step, memory), time.perf_counter()
        (chunk,) = policy.answers([turn])
        return 1000 * (time.perf_counter() - start), chunk

    with (
        contextlib.closing(EntrySource(entry, {}).load(context)) as here,
        contextlib.closing(EntrySource(entry | {"python": python}, {}).load(context)) as there,
    ):
        memory_here, memory_there = {}, {}
        for step in range(WARM_UP + CALLS):
            (inside, expected), (outside, chunk) = call(here, step, memory_here), call(there, step, memory_there)
            assert expected.shape == (10, 7)
            np.testing.assert_array_equal(chunk, expected)
            rows.append((inside, outside))
    return np.array(rows[WARM_UP:])


def main() -> None:
    extras = []
    for python in sys.argv[1:] or USUAL_PYTHONS:
        timed = milliseconds(python)
        (here, there), slow = np.median(timed, axis=0), np.percentile(timed[:, 1], 95)
        extras.append(there - here)
        print(
            f"{python}: a call takes {there:.2f} ms ({slow:.2f} at the 95th percentile), and {here:.2f} ms in this "
            f"process. That is {extras[-1]:.2f} ms more (target: at most {TARGET_MS})."
        )
    sys.exit("A guest's call is too slow." if max(extras) > TARGET_MS else 0)


if __name__ == "__main__":
    main()
