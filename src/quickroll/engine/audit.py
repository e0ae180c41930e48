"""Checking a sample of the episodes on which the user has declared shortcuts. A check can only stop the run.

An episode's actions are played again under other conditions: on a new environment if it had a used one, with blank
pictures where it had stale ones, and with some of those really drawn. Whatever depends on a skipped frame or on an
earlier episode then comes out differently.
"""

import random
import zlib
from collections.abc import Collection

import numpy as np

from quickroll.engine.episode import Heartbeat, observe
from quickroll.engine.measures import Measures
from quickroll.interfaces.errors import LostError, QuickrollError
from quickroll.interfaces.records import Needs, Observation, Outcome, Shortcuts
from quickroll.interfaces.simulation import Frames, ShortcutSimulator
from quickroll.interfaces.spaces import FRAMES, REUSE

FIRST_GAP, LONGEST_GAP = 3, 20  # A worker's episodes between two checks, besides the first of each kind on each task.
FEWEST_STEPS = 20  # Of the short check of a task's first episode.
RANDOM_DRAWS = 4
READS_FRAMES = "depends on frames that the policy does not read"
REMEMBERS = "depends on an earlier episode, or on more than its seed"


def digest(observation: Observation) -> dict[str, int]:
    return {key: zlib.crc32(np.ascontiguousarray(array).data) for key, array in observation.items()}


class Auditor:
    """Decides which of a worker's episodes are checked."""

    def __init__(self) -> None:
        self._checked: set[tuple[str, str]] = set()  # A task, and a kind of episode.
        self._latest: dict[str, bool] = {}  # Whether each task's latest episode succeeded.
        self._unchecked, self._gap = 0, FIRST_GAP

    def check(self, outcome: Outcome, audit: "Audit") -> None:
        task = outcome.job.task.name
        cause = READS_FRAMES if audit.has_read_a_stand_in and FRAMES in outcome.shortcuts else ""
        if not cause and (steps := self._steps_to_check(outcome, audit)):
            cause = audit.fault(outcome, steps)
        self._latest[task] = outcome.success
        if cause:
            raise QuickrollError(
                f"--eval.env_shortcuts=true changes the episodes of {task}: episode {outcome.job.index} {cause}. "
                "Drop the flag, so that every frame is drawn and each episode gets a new environment."
            )

    def _steps_to_check(self, outcome: Outcome, audit: "Audit") -> int:
        if not outcome.shortcuts:
            return 0
        task = outcome.job.task.name
        # The start-up's resets make an environment a used one too, but they leave fewer traces than an episode does.
        kinds = {"used" if REUSE in outcome.shortcuts and task in self._latest else "new"}
        if "used" in kinds and self._latest[task]:
            kinds.add("after a success")
        if outcome.success:
            kinds.add("success")
        fresh = {kind for kind in kinds if (task, kind) not in self._checked}
        self._checked |= {(task, kind) for kind in fresh}
        self._unchecked += 1
        if self._unchecked >= self._gap:
            self._gap = min(2 * self._gap, LONGEST_GAP)
        elif not fresh:
            return 0
        elif fresh == {"new"}:
            return min(len(outcome.actions), max([FEWEST_STEPS, *list(audit.hashes)[:2]]))
        self._unchecked = 0
        return len(outcome.actions)


class Audit:
    """The check of one episode."""

    def __init__(self, simulator: ShortcutSimulator, needs: Needs, heartbeat: Heartbeat) -> None:
        self.simulator, self.needs, self.heartbeat = simulator, needs, heartbeat
        self.hashes: dict[int, dict[str, int]] = {}  # Of what the policy read after each number of steps.
        self.has_read_a_stand_in = False  # A new prompt makes the policy look at a step that nobody expected.

    def record(self, steps: int, observation: Observation) -> None:
        self.hashes[steps] = digest(observation)
        self.has_read_a_stand_in |= steps > 0 and self.simulator.frames != "drawn"

    def fault(self, outcome: Outcome, end: int) -> str:
        """Play the episode's first `end` steps again, and say why they differ, if they do."""
        declared, read = self.simulator.declared, [step for step in self.hashes if step <= end]
        chance = random.Random(outcome.job.seed)
        drawn = {0, end - 1, end, read[-1] if read else 0, chance.choice(read or [0])}
        drawn.update(chance.choices(range(end), k=RANDOM_DRAWS))
        try:
            if self._agrees(outcome, frozenset({FRAMES}), "blank", drawn, end):
                return ""
            return READS_FRAMES if self._agrees(outcome, frozenset({FRAMES}), "stale", read, end) else REMEMBERS
        finally:
            self.simulator.declared = declared

    def _agrees(self, first: Outcome, shortcuts: Shortcuts, stand_in: Frames, drawn: Collection[int], end: int) -> bool:
        self.simulator.declared, self.simulator.frames = shortcuts, stand_in
        try:
            return self._plays_alike(first, stand_in, drawn, end)
        except LostError:
            raise
        except Exception:  # A blank picture may be more than the environment can take.
            return False

    def _plays_alike(self, first: Outcome, stand_in: Frames, drawn: Collection[int], end: int) -> bool:
        simulator, job = self.simulator, first.job
        simulator.reset(job.index, job.seed)
        measures, successes = Measures(), []
        for taken in range(end + 1):
            is_compared = taken in self.hashes and taken in drawn
            if is_compared and digest(observe(simulator, self.needs)[1]) != self.hashes[taken]:
                return False
            if taken == end:
                break
            simulator.frames = "drawn" if taken + 1 in drawn else stand_in
            step = simulator.step(first.actions[taken].copy())
            measures.note(taken + 1, simulator.measures())
            successes.append(step.success)
            self.heartbeat(len(first.actions))
            is_last = taken + 1 == len(first.actions)
            ends_alike = step.done == is_last or taken + 1 == job.task.max_steps
            if not ends_alike or step.reward != first.rewards[taken]:
                return False
        success = successes[-1] if job.success_at_end else any(successes)
        same_measures = all(repr(value) == repr(first.measures.get(name)) for name, value in measures.kept.items())
        return end < len(first.actions) or (success == first.success and same_measures)
