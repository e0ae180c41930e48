"""Environments from packages that know nothing of quickroll, a cheap policy, and the loop that their users write.

It runs in any Python from 3.8 on: `python bench/gyms.py ENTRY EPISODES STEPS ACTIONS_A_CALL [reuse]`.
"""

import gc
import json
import random
import sys
import zlib

import numpy as np


def hopper(size=256):
    import gymnasium

    env = gymnasium.make("Hopper-v5", render_mode="rgb_array", width=size, height=size, terminate_when_unhealthy=False)
    return gymnasium.wrappers.AddRenderObservation(env, render_only=False)


def fetch(size=256):
    import gymnasium
    import gymnasium_robotics  # noqa: F401

    env = gymnasium.make("FetchPush-v4", render_mode="rgb_array", width=size, height=size, reward_type="dense")
    return gymnasium.wrappers.AddRenderObservation(env, render_only=False)


def panda(size=256):
    import gymnasium
    import panda_gym  # noqa: F401

    class WithFrame(gymnasium.ObservationWrapper):
        def observation(self, observation):
            return {**observation, "pixels": np.array(self.env.render(), np.uint8)}

    return WithFrame(gymnasium.make("PandaPushDense-v3", render_width=size, render_height=size))


def lift(size=256, collects=False):
    """With `collects` the garbage collector runs before each step, as it may at any time."""
    import robosuite
    from robosuite.wrappers import GymWrapper

    class Wrapper(GymWrapper):
        def step(self, action):
            if collects:
                gc.collect()
            return super().step(action)

    sizes = {"camera_heights": size, "camera_widths": size}
    env = robosuite.make("Lift", robots="Panda", camera_names="agentview", reward_shaping=True, **sizes)
    return Wrapper(env, flatten_obs=False)


def kuka():
    from pybullet_envs.bullet.kukaCamGymEnv import KukaCamGymEnv

    class InRgb(KukaCamGymEnv):
        def getExtendedObservation(self):
            self._observation = np.array(super().getExtendedObservation(), np.uint8)[..., :3]
            return self._observation

    return InRgb()


def frames_in(observation):
    if hasattr(observation, "values"):
        return [frame for part in observation.values() for frame in frames_in(part)]
    return [observation] if getattr(observation, "dtype", None) == np.uint8 and observation.ndim == 3 else []


class Hasher:
    """Its actions depend on every bit of every frame, so equal actions show equal frames."""

    def __init__(self, size: int, chunk: int):
        self.shape = chunk, size

    def __call__(self, observation):
        frames = frames_in(observation)
        assert frames, "The policy got no frame."
        seed = sum(zlib.crc32(np.ascontiguousarray(frame).data) for frame in frames)
        return np.random.default_rng(seed).uniform(-1, 1, self.shape).astype(np.float32)


def plain_episode(env, seed, steps, chunk):
    """It returns each action's first number, and the rewards."""
    random.seed(seed)
    np.random.seed(seed)
    if type(env).__mro__[-3].__module__.startswith(("gym.", "pybullet")):
        env.seed(seed)
        observation = env.reset()
    else:
        observation = env.reset(seed=seed)[0]
    policy, queue, actions, rewards, ends = Hasher(env.action_space.shape[0], chunk), [], [], [], ()
    while len(actions) < steps and not any(ends):
        queue = queue or list(policy(observation))
        actions.append(float(queue[0][0]))
        observation, reward, *ends, _ = env.step(queue.pop(0))
        rewards.append(float(reward))
    return actions, rewards


def main(entry, episodes, steps, chunk, reuse=""):
    env, played = None, []
    if entry == "lift":
        gc.disable()  # A collection within an episode turns robosuite 1.5's frames into noise.
    for seed in range(1000, 1000 + int(episodes)):
        if env is None or not reuse:
            if env is not None:
                env.close()
                del env
                gc.collect()
            random.seed(seed)
            np.random.seed(seed)
            env = globals()[entry]()
            for layer in (env, getattr(env, "env", None), getattr(getattr(env, "env", None), "env", None)):
                if type(layer).__name__ == "TimeLimit":
                    layer._max_episode_steps = int(steps)
        played.append(plain_episode(env, seed, int(steps), int(chunk)))
    print(f"\nEPISODES {json.dumps(played)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
