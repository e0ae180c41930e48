"""How far a LIBERO episode has come: which of its goal's predicates hold, and which of their objects are grasped."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from quickroll.benchmarks.mujoco_grip import LEAST_GAP, Finger, Grip
from quickroll.interfaces.records import PROGRESS

PADS_MEET = 0.001  # Metres that the fingers have left to go when they are shut.
VERBS = {"open": "opened", "close": "closed", "turnon": "turned on", "turnoff": "turned off"}


class Goal:
    """It overhears LIBERO's own check of success, and so evaluates no predicate a second time."""

    def __init__(self, env: Any) -> None:
        predicates = list(dict.fromkeys(map(tuple, env.parsed_problem["goal_state"])))
        words = _words([name for _, *names in predicates for name in names])
        self._holds = dict.fromkeys(predicates, False)
        self._phrases = {one: _phrase(one[0], [words[name] for name in one[1:]]) for one in predicates}
        self._grasps = {  # Of the object that a predicate wants somewhere.
            one: (f"grasped {words[one[1]]}", list(env.objects_dict).index(one[1]))
            for one in predicates
            if one[2:] and one[1] in env.objects_dict
        }
        model, self._data = env.sim.model._model, env.sim.data._data
        self._objects = np.full(model.ngeom, -1)
        for number, thing in enumerate(env.objects_dict.values()):
            self._objects[_ids(model, thing.contact_geoms)] = number
        gripper = env.robots[0].gripper
        left, right = (_ids(model, gripper.important_geoms[f"{side}_finger"]) for side in ("left", "right"))
        fingers = [Finger(left, gripper.joints[0], -1), Finger(right, gripper.joints[1], 1)]
        self._grip = Grip(model, fingers, PADS_MEET + LEAST_GAP)
        evaluate = env._eval_predicate

        def overheard(predicate: Sequence[str]) -> bool:
            holds = self._holds[tuple(predicate)] = bool(evaluate(predicate))
            return holds

        env._eval_predicate = overheard

    def measures(self) -> dict[str, float]:
        reached: dict[str, float] = {}
        held = self._grip.held(self._data, self._objects)
        for predicate, holds in self._holds.items():
            if predicate in self._grasps:
                phrase, thing = self._grasps[predicate]
                reached[phrase] = thing in held
            reached[self._phrases[predicate]] = holds
        return reached | {PROGRESS: sum(self._holds.values()) / len(self._holds)}


def _ids(model: Any, geoms: Sequence[str]) -> list[int]:
    return [model.geom(name).id for name in geoms]


def _words(names: list[str]) -> dict[str, str]:
    """Without their numbers, unless those tell two apart."""
    stems = {name: re.sub(r"_\d+", "", name) for name in names}
    shared = [stem for stem in stems.values() if list(stems.values()).count(stem) > 1]
    return {name: f"the {name if stem in shared else stem}".replace("_", " ") for name, stem in stems.items()}


def _phrase(verb: str, things: list[str]) -> str:
    """One that follows "never"."""
    return f"had {things[0]} {verb} {things[1]}" if things[1:] else f"{VERBS.get(verb, verb)} {things[0]}"
