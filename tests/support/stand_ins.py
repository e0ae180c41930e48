"""Stand-ins for the simulators of CALVIN and SimplerEnv, which no registry has."""

import json
import random
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np

from quickroll.interfaces.records import NO_RENDERER


class StandInWorld:
    """A subtask is solved once the first values of its actions add up to 1."""

    def __init__(self, use_egl):
        self.shapes = {"static": (20, 20), "gripper": (8, 8)}
        self.actions, self.looks = [], 0

    def start(self, robot, scene):
        self._state = robot, scene

    def begin_subtask(self):
        self._effort = 0

    def step(self, action):
        self.actions.append(action)
        self._effort += np.hstack(action)[0]

    def has_solved(self, subtask):
        return self._effort >= 1

    def state(self):
        return self._state

    def look(self, camera):
        self.looks += 1
        return np.zeros((*self.shapes[camera], 3), np.uint8), np.ones(self.shapes[camera], np.float32)

    def close(self):
        pass


def stand_in_for_calvin(patch, package="quickroll.benchmarks"):
    """Returns the list of the worlds that are made."""
    made, installed = [], import_module(f"{package}.calvin.installed")

    def world(use_egl):
        made.append(StandInWorld(use_egl))
        return made[-1]

    patch.setattr(f"{package}.calvin.portable.player.World", world)
    patch.setattr(installed, "versions", lambda python: {"calvin_env": installed.FIXED, "pybullet": "3"})
    return made


def wins(env, stage, arguments):
    """Whether the stand-in gives a variant its success for free."""
    return random.Random(json.dumps([env, stage, arguments], sort_keys=True)).random() < 0.5


class StandInScene:
    """A step succeeds if its action's first value is positive, or is zero in a variant that `wins`."""

    def __init__(self, start):
        self._wins = wins(start["env"], start["stage"], start["arguments"])
        self._texts = start["text"].split(", then ")

    def step(self, action):
        success = action[0] > 0 or (action[0] == 0 and self._wins)
        return {}, float(success), success, False, {"episode_stats": {}}

    def is_final_subtask(self):
        return len(self._texts) == 1

    def advance_to_next_subtask(self):
        del self._texts[0]

    def get_language_instruction(self):
        return self._texts[0]


def stand_in_for_simpler(patch, package="quickroll.benchmarks", cameras=()):
    class StandInPlayer(import_module(f"{package}.simpler.portable.player").Player):
        """Its `choose` and `step` are the real ones."""

        def __init__(self, may_terminate, device):
            self._may_terminate = may_terminate
            self._progress = SimpleNamespace(measures=lambda info: {"grasped": False})

        def reset(self, index, seed):
            self._env, high = StandInScene(self._start), np.ones(7 + self._may_terminate)
            shapes, prompt = dict.fromkeys(cameras, (4, 6, 3)), self._env.get_language_instruction()
            return {"cameras": shapes, "low": -high, "high": high, "fps": 3, "prompt": prompt}

        def state(self):
            start = random.Random(json.dumps(self._start, sort_keys=True)).random()
            return {"agent_pos": np.full(8, start, np.float32)}

        def render(self, camera):
            return np.zeros((4, 6, 3), np.uint8)

        def close(self):
            pass

    kind = import_module(f"{package}.simpler.benchmark").Simpler
    patch.setattr(f"{package}.simpler.simulator.Player", StandInPlayer)
    patch.setattr(kind, "versions", lambda self: dict.fromkeys(self.packages, "0"))
    patch.setattr(kind, "choose_renderer", lambda *_: NO_RENDERER)
    patch.setattr(kind, "prepare_tasks", lambda *_: None)


STAND_INS = {"calvin": stand_in_for_calvin, "simpler": partial(stand_in_for_simpler, cameras=["pixels/image"])}
