"""How far a LIBERO episode has come: which of its goal's predicates hold, and which of their objects are grasped."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from quickroll.benchmarks.libero.contacts import ContactCheck
from quickroll.core.records import PROGRESS

VERBS = {"open": "opened", "close": "closed", "turnon": "turned on", "turnoff": "turned off"}


class _Pad(NamedTuple):
    contact_geoms: tuple[str, ...]


class Goal:
    """It overhears LIBERO's own check of success, and so evaluates no predicate a second time."""

    def __init__(self, env: Any) -> None:
        predicates = list(dict.fromkeys(map(tuple, env.parsed_problem["goal_state"])))
        words = _words([name for _, *names in predicates for name in names])
        self._holds = dict.fromkeys(predicates, False)
        self._phrases = {one: _phrase(one[0], [words[name] for name in one[1:]]) for one in predicates}
        self._grasps = {  # Of the object that a predicate wants somewhere.
            one: (f"grasped {words[one[1]]}", env.objects_dict[one[1]])
            for one in predicates
            if one[2:] and one[1] in env.objects_dict
        }
        geoms = env.robots[0].gripper.important_geoms
        self._pads = [_Pad(tuple(geoms[f"{side}_finger"])) for side in ("left", "right")]
        self._touch = ContactCheck(env.sim.model._model, env.sim.data._data)
        evaluate = env._eval_predicate

        def overheard(predicate: Sequence[str]) -> bool:
            holds = self._holds[tuple(predicate)] = bool(evaluate(predicate))
            return holds

        env._eval_predicate = overheard

    def measures(self) -> dict[str, float]:
        reached: dict[str, float] = {}
        for predicate, holds in self._holds.items():
            if predicate in self._grasps:
                phrase, thing = self._grasps[predicate]
                reached[phrase] = all(self._touch(pad, thing) for pad in self._pads)
            reached[self._phrases[predicate]] = holds
        return reached | {PROGRESS: sum(self._holds.values()) / len(self._holds)}


def _words(names: list[str]) -> dict[str, str]:
    """Without their numbers, unless those tell two apart."""
    stems = {name: re.sub(r"_\d+", "", name) for name in names}
    shared = [stem for stem in stems.values() if list(stems.values()).count(stem) > 1]
    return {name: f"the {name if stem in shared else stem}".replace("_", " ") for name, stem in stems.items()}


def _phrase(verb: str, things: list[str]) -> str:
    """One that follows "never"."""
    return f"had {things[0]} {verb} {things[1]}" if things[1:] else f"{VERBS.get(verb, verb)} {things[0]}"
