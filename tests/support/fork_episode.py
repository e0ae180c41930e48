"""Stock LeRobot's environment around the fork that imports as `libero`: python fork_episode.py CASES.json OUT.npz"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (4, 7)).astype(np.float32)
SIZE = 64


def play(name, is_plus, index):
    from lerobot.sim.integrations.libero import LiberoEnv

    from quickroll.interfaces.observations import flatten

    folder, _, stem = name.partition("/")
    files = {"bddl_file": f"{stem}.bddl", "init_states_file": f"{stem}.pruned_init"}
    task = SimpleNamespace(name=stem, language="", problem_folder=folder, **files)
    suite = SimpleNamespace(tasks=[task], get_task=lambda _: task)
    sizes = {"observation_height": SIZE, "observation_width": SIZE}
    env = LiberoEnv(suite, 0, folder, obs_type="pixels_agent_pos", episode_index=index, is_libero_plus=is_plus, **sizes)
    seen = [env.reset(seed=1000 + index)[0], *(env.step(action)[0] for action in ACTIONS)]
    world = np.array(env._env.sim.data.body_xpos)
    env.close()
    return {key: np.array([flatten(one)[key] for one in seen]) for key in flatten(seen[0])} | {"world": world}


def under_openvlas_protocol(name, is_plus, index):
    """The last moment of an episode, in the loop that both forks' papers evaluate with."""
    from libero.libero import get_libero_path

    from quickroll.benchmarks.libero.files import start_states
    from quickroll.benchmarks.libero_plus.changes import Changes
    from tests.support import authors_loop

    states = f"{Changes.of(name).base if is_plus else name}.pruned_init"
    init_states = start_states(Path(get_libero_path("init_states")) / states)[: index + 1]
    problem = Path(get_libero_path("bddl_files")) / f"{name}.bddl"
    return authors_loop.episodes(problem, init_states, 0, ACTIONS, SIZE)[index][-1]


def corrupt(noise, size):
    from libero.libero.envs import env_wrapper as fork
    from PIL import Image

    kind = (fork.motion_blur, fork.gaussian_blur, fork.zoom_blur, fork.fog, fork.glass_blur)[(noise - 1) // 10]
    np.random.seed(noise)
    return {"frame": kind(Image.fromarray(picture(size)), (noise - 1) % 10 + 1).astype(np.uint8)}


def picture(size):
    """With flat areas, where a result lies right on a whole number, and with detail."""
    frame = np.random.default_rng(size).integers(0, 256, (size // 8, size // 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    frame[: size // 2, : size // 2] = 200, 31, 255
    return frame


def poses():
    from libero.libero.envs import robots

    classes = (
        [getattr(robots, f"{kind}{n or ''}") for n in range(501)] for kind in ("MountedPanda", "OnTheGroundPanda")
    )
    return {"poses": np.array([[one.init_qpos.fget(None) for one in own] for own in classes])}


if __name__ == "__main__":
    import gc

    sys.path.insert(0, str(Path(__file__).parents[2]))
    results = {}
    for place, (function, *arguments) in enumerate(json.loads(Path(sys.argv[1]).read_text())):
        results |= {f"{place}:{key}": value for key, value in globals()[function](*arguments).items()}
        gc.collect()  # A renderer that is collected later would take the next one's context with it.
    np.savez(sys.argv[2], **results)
