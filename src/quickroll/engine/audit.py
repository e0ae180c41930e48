"""Checking that the shortcuts on someone else's environment leave its episodes as they are.

An episode's actions are played again under other conditions: on a new environment if it had a used one and the other
way round, with blank pictures where it had stale ones, and with some of those really drawn. Whatever depends on a
skipped frame or on an earlier episode then comes out differently.
"""

import random
import zlib
from collections.abc import Collection

import numpy as np

from quickroll.core.observations import with_prompt
from quickroll.core.records import FRAMES, REUSE, Needs, Observation, Outcome, Shortcuts
from quickroll.core.scoring import SUCCESS_ONCE
from quickroll.core.shortcuts import Abridging, Frames
from quickroll.engine.episode import Heartbeat
from quickroll.engine.measures import Measures

FIRST_GAP, LONGEST_GAP = 3, 20  # A worker's episodes between two checks, besides the first of each kind on each task.
FEWEST_STEPS = 20  # Of the short check of a task's first episode.
RANDOM_DRAWS = 4


def digest(observation: Observation) -> dict[str, int]:
    return {key: zlib.crc32(np.ascontiguousarray(array).data) for key, array in observation.items()}


class Auditor:
    """Decides which of a worker's episodes are checked."""

    def __init__(self) -> None:
        self._checked: set[tuple[str, str]] = set()  # A task, and a kind of episode.
        self._played: set[str] = set()
        self._unchecked, self._gap = 0, FIRST_GAP

    def refuted(self, outcome: Outcome, audit: "Audit") -> Shortcuts:
        """Check the episode if it is due, and return the shortcuts that change it."""
        # The start-up's resets make an environment a used one too, but they leave fewer traces than an episode does.
        task = outcome.job.task.name
        follows_an_episode = REUSE in outcome.shortcuts and task in self._played
        self._played.add(task)
        if not outcome.shortcuts or outcome.job.actions is not None:
            return frozenset()
        if audit.has_read_a_stand_in:
            return outcome.shortcuts & {FRAMES}
        kinds = {"used" if follows_an_episode else "new", *["success"] * outcome.success}
        fresh = {kind for kind in kinds if (task, kind) not in self._checked}
        self._unchecked += 1
        is_due = self._unchecked >= self._gap
        if not fresh and not is_due:
            return frozenset()
        is_short = fresh == {"new"} and not is_due
        self._gap = min(2 * self._gap, LONGEST_GAP) if is_due else self._gap
        self._unchecked *= is_short
        self._checked |= {(task, kind) for kind in fresh}
        if found := audit.refuted(outcome, is_short):
            self._checked.clear()
        return found


class Audit:
    """The check of one episode."""

    def __init__(self, simulator: Abridging, needs: Needs, heartbeat: Heartbeat) -> None:
        self.simulator, self.needs, self.heartbeat = simulator, needs, heartbeat
        self.sights: dict[int, dict[str, int]] = {}  # A digest of what the policy read after each number of steps.
        self.has_read_a_stand_in = False  # A new prompt makes the policy look at a step that nobody expected.

    def witness(self, steps: int, observation: Observation) -> None:
        self.sights[steps] = digest(observation)
        self.has_read_a_stand_in |= bool(steps and self.needs.cameras and self.simulator.frames != "drawn")

    def refuted(self, outcome: Outcome, is_short: bool) -> Shortcuts:
        self.outcome = outcome
        allowed, taken, read, end = self.simulator.allowed, outcome.shortcuts, list(self.sights), len(outcome.actions)
        end = min(end, max([FEWEST_STEPS, *read[:2]])) if is_short else end
        read = [step for step in read if step <= end]
        chance = random.Random(self.outcome.job.seed)
        drawn = {
            0,
            end - 1,
            end,
            *read[-1:],
            *chance.choices(range(end), k=RANDOM_DRAWS),
            *chance.sample(read, bool(read)),
        }
        other = allowed - (taken & {REUSE})
        try:
            if self._agrees(other, "blank", drawn, end):
                return frozenset()
            if REUSE not in allowed or self._agrees(other, "stale", read if self.needs.cameras else (), end):
                return taken & {FRAMES}
            # An episode on a new environment stays valid, so its frames still have to be checked.
            if REUSE in taken or FRAMES not in taken or self._agrees(allowed - {REUSE}, "blank", drawn, end):
                return frozenset({REUSE})
            return frozenset({REUSE, FRAMES})
        finally:
            self.simulator.allow(allowed)

    def _agrees(self, allowed: Shortcuts, stand_in: Frames, drawn: Collection[int], end: int) -> bool:
        try:
            return self._plays_alike(allowed, stand_in, drawn, end)
        except Exception:  # A blank picture may be more than the environment can take.
            return False

    def _plays_alike(self, allowed: Shortcuts, stand_in: Frames, drawn: Collection[int], end: int) -> bool:
        simulator, first, job = self.simulator, self.outcome, self.outcome.job
        simulator.allow(allowed)
        simulator.expect(stand_in)
        simulator.reset(job.index, job.seed)
        measures, successes, is_whole = Measures(), [], end == len(first.actions)
        for taken in range(end + 1):
            if (
                taken in self.sights
                and (taken in drawn or not self.needs.cameras)
                and self._sight() != self.sights[taken]
            ):
                return False
            if taken == end:
                break
            simulator.expect("drawn" if taken + 1 in drawn else stand_in)
            step = simulator.step(first.actions[taken].copy())
            measures.note(taken + 1, simulator.measures())
            successes.append(step.success)
            self.heartbeat(len(first.actions))
            is_last = taken + 1 == len(first.actions)
            ends_alike = step.done == is_last or taken + 1 == job.task.max_steps
            if not ends_alike or not np.array_equal(step.reward, first.rewards[taken], equal_nan=True):
                return False
        kept = measures.kept | ({SUCCESS_ONCE: any(successes)} if job.success_at_end else {})
        success = successes[-1] if job.success_at_end else any(successes)
        return not is_whole or (bool(success), repr(kept)) == (first.success, repr(first.measures))

    def _sight(self) -> dict[str, int]:
        seen = {camera: self.simulator.render(camera) for camera in self.needs.cameras} | self.simulator.state()
        prompt = self.simulator.prompt()
        return digest(seen if prompt is None else with_prompt(seen, prompt))
