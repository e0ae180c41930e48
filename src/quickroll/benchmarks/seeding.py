"""Finding out whether the seed fixes the episodes of someone else's environment."""

import numpy as np

from quickroll.core.records import Observation
from quickroll.core.shortcuts import Abridging

NOT_FIXED = (
    "this benchmark's seed does not fix its episodes. "
    "The score is a fair sample, but another run, a resume or a replay gets other episodes."
)
START_ALIKE = "episodes with different seeds start alike here, so the score says little of other starts."


def seed_caveats(simulator: Abridging, seed: int) -> list[str]:
    """New environments are built only if a used one gives cause, since a build can take many seconds."""
    allowed = simulator.allowed
    found = _compare_starts(simulator, seed)
    if found and allowed:
        simulator.allow(frozenset())
        found = _compare_starts(simulator, seed)
        simulator.allow(allowed)
    return found


def _compare_starts(simulator: Abridging, seed: int) -> list[str]:
    starts = []
    for index in (0, 1, 0):
        simulator.reset(index, seed + index)
        starts.append(simulator.state() | {camera: simulator.render(camera) for camera in simulator.cameras})
    first, second, first_again = starts
    return [NOT_FIXED] if not _same(first, first_again) else [START_ALIKE] * _same(first, second)


def _same(first: Observation, second: Observation) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[key], second[key]) for key in first)
