"""Compares a known environment, with its shortcuts, with its package's own loop on a new one that draws every step.

It also runs in a guest, so it is valid Python 3.8.
"""

import gc
import random

import numpy as np

from quickroll.benchmarks.gym.portable.player import Player
from quickroll.core.spaces import leaves, random_action

STEPS, CHUNK, SEED = 7, 3, 1001


def flat(observation):
    return [np.array(leaf).tobytes() for _, leaf in leaves(observation)]


def gymnasium_loop(make, actions, renders):
    env = make()
    observation, reward, played = env.reset(seed=SEED)[0], 0, []
    for action in [*actions, None]:
        played.append(
            (flat(observation), float(reward), np.array(env.render(), np.uint8).tobytes() if renders else b"")
        )
        if action is not None:
            observation, reward, *_ = env.step(action)
    env.close()
    return played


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
                seen[step] = flat(player._observation), float(moment["reward"]), frame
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
    try:
        played = own_loop(make, actions, renders)
    finally:
        gc.enable()
        gc.collect()
    return sorted(taken), [step for step in seen if seen[step] != played[step]]
