"""The first frames of a LIBERO task under whichever MuJoCo imports: python -m tests.support.first_frames FLAGS OUT.npz

FLAGS is a JSON list of `--env.*` flags. The unmodified package draws LIBERO itself, and quickroll its variants.
"""

import contextlib
import json
import sys

import mujoco
import numpy as np

from quickroll.benchmarks.libero import files
from quickroll.benchmarks.registry import open_benchmark
from tests.support import authors_loop

SIZE = 64
BRIEF = {"protocol": "openvla", "num_steps_wait": 1, "observation_height": SIZE, "observation_width": SIZE}


def quickrolls(flags):
    benchmark = open_benchmark(flags | BRIEF)
    with contextlib.closing(benchmark.simulator(benchmark.tasks()[0])) as simulator:
        simulator.reset(0, 0)
        return np.array([simulator.render(camera) for camera in simulator.cameras], int)


def liberos(flags):
    from quickroll.benchmarks.libero import packages  # noqa: F401

    name = open_benchmark(flags).tasks()[0].name
    init_states = files.start_states(files.start_states_file(name))[:1]
    ((moment,),) = authors_loop.episodes(files.problem_file(name), init_states, 0, [], SIZE, settling=1)
    return np.array([moment["pixels/image"], moment["pixels/image2"]], int)


if __name__ == "__main__":
    frames = [(liberos if flags["type"] == "libero" else quickrolls)(flags) for flags in json.loads(sys.argv[1])]
    np.savez(sys.argv[2], frames=frames, version=mujoco.mj_versionString())
