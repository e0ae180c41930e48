"""Compares a known environment, with its shortcuts, with its package's own loop on a new one that draws every step.

It also runs in a guest, so it is valid Python 3.8.
"""

import gc
import importlib
import random

import numpy as np

from quickroll.benchmarks.gym.portable.player import Player
from quickroll.interfaces.spaces import leaves, random_action, unpack_observation

STEPS, CHUNK, SEED = 12, 4, 1001


def flat(observation):
    return [np.array(leaf).tobytes() for _, leaf in leaves(observation)]


def gymnasium_loop(make, actions):
    env = make()
    yield env, env.reset(seed=SEED)[0], 0
    for action in actions:
        yield (env, *env.step(action)[:2])


def robosuite_loop(make, actions):
    env = make()
    random.seed(SEED)
    np.random.seed(SEED)
    yield env, env.reset(), 0
    for action in actions:
        yield (env, *env.step(action)[:2])


def differences(make, renders=False, own_loop=gymnasium_loop):
    """Play a second episode as the worker does. Return the shortcuts that it took, and the steps that differ."""
    recipe = {"name": "", "maker": make, "arguments": {}, "folder": ".", "specs": {}}
    player, generator = Player(recipe, {"render_camera": renders, "seeding": []}), np.random.default_rng(0)
    for index in (0, 1):
        start = player.reset(index, SEED - 1 + index, None, "stale", False)
        taken, actions, seen, moment = {"reuse"} if start["is_used"] else set(), [], {}, start["moment"]
        for step in range(STEPS + 1):
            if step % CHUNK == 0:
                frame = player.render("pixels/render").tobytes() if renders else b""
                seen[step] = flat(unpack_observation(player.raw_observation())), float(moment["reward"]), frame
            if step == STEPS or moment["done"]:
                break
            action = random_action(generator, start["low"], start["high"], start["space"])
            actions.append(player.actions.shaped(action))
            moment = player.step(action, "stale" if (step + 1) % CHUNK else "drawn")
            taken.update(["frames"] if moment["has_skipped"] else [])
    assert start["is_known"]
    player.close()
    random.seed(SEED)
    np.random.seed(SEED)
    gc.disable()  # A collection within an episode turns robosuite 1.5's frames into noise.
    played = []
    try:
        for env, observation, reward in own_loop(make, actions):
            frame = np.array(env.render(), np.uint8).tobytes() if renders else b""
            played.append((flat(observation), float(reward), frame))
        env.close()
        del env
    finally:
        gc.enable()
        gc.collect()
    return sorted(taken), [step for step in seen if seen[step] != played[step]]


def of_panda(task):
    import gymnasium

    importlib.import_module("panda_gym")
    return differences(lambda: gymnasium.make(task, render_width=24, render_height=24), renders=True)


def of_robosuite(task, pixels=False, wrapped=False):
    import robosuite

    def make():
        cameras = {
            "has_offscreen_renderer": pixels,
            "use_camera_obs": pixels,
            "camera_heights": 24,
            "camera_widths": 24,
        }
        robots = ["Panda"] * (2 if task.startswith("TwoArm") else 1)
        env = robosuite.make(task, robots=robots, reward_shaping=True, **cameras)
        return importlib.import_module("robosuite.wrappers").GymWrapper(env) if wrapped else env

    return differences(make, own_loop=gymnasium_loop if wrapped else robosuite_loop)
