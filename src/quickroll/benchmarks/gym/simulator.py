"""A Gymnasium environment as a simulator, in the worker or in another Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from quickroll.benchmarks.gym.portable.player import Moment, Player
from quickroll.benchmarks.gym.portable.seeding import Seeding
from quickroll.benchmarks.gym.portable.success import WAYS_OUT
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Array, Observation, Shortcuts, Step, Task
from quickroll.interfaces.scoring import SUCCESS_AT_END
from quickroll.interfaces.simulation import SIMULATOR_LOG, ShortcutSimulator
from quickroll.interfaces.spaces import FRAMES, REUSE, Space

LATE_SUCCESS = (
    "The environment reports success, which it did not in a short trial, so this run is scored by its return. "
    "For the success rate pass --env.headline=success, or --env.success_function if a failure has no flag."
)
STARTS_SOLVED = "Some episodes are solved at their start or their first step, which may owe nothing to the policy."


@dataclass(frozen=True)
class Rules:
    """How the benchmark wants a task's episodes read."""

    reports_success: bool = True
    must_report: bool = False  # It has not been seen to, so an episode without a flag cannot count as a failure.
    notes_late_success: bool = False
    has_fixed_prompt: bool = False  # The task's text holds, whatever the environment says.
    hold_action: Sequence[float] = ()


class GymSimulator(ShortcutSimulator):
    def __init__(self, player: Player, task: Task, rules: Rules) -> None:
        self._player, self._task, self._rules = player, task, rules

    def reset(self, index: int, seed: int) -> None:
        declared = None if self.declared is None else sorted(self.declared)
        start = self._player.reset(index, seed, declared, self.frames, self.is_filmed)
        self.cameras = {key: tuple(shape) for key, shape in start["cameras"].items()}
        self.action_bounds, self._space, self.fps = (start["low"], start["high"]), start["space"], start["fps"]
        self.allowed, self.is_known = frozenset(start["shortcuts"]), start["is_known"]
        self._taken = {REUSE} if start["is_used"] else set()
        self._usage = {"building": start["building_seconds"], "rendering": 0.0, "frames_drawn": 0.0}
        self._has_reported, self._at_start = False, start["moment"]["success"]
        self._note(start["moment"])

    def step(self, action: Array) -> Step:
        moment = self._player.step(action, self.frames)
        self._note(moment)
        self._usage["rendering"] += moment["drawing_seconds"]
        success = moment["success"]
        if moment["steps"] == 1 and (success if self._at_start is None else self._at_start):
            SIMULATOR_LOG.info(STARTS_SOLVED)
        if success is not None and not self._has_reported:
            self._has_reported = True
            if self._rules.notes_late_success:
                SIMULATOR_LOG.info(LATE_SUCCESS)
        is_last = moment["done"] or moment["steps"] == self._task.max_steps
        if is_last and self._rules.must_report and not self._has_reported:
            raise QuickrollError(
                f"{self._task.name} never reported 'is_success' or 'success', or the key that you named, in an "
                f"episode. Its info has the numbers: {', '.join(moment['measures']) or 'none'}. {WAYS_OUT}"
            )
        return Step(float(moment["reward"]), bool(success), bool(moment["done"]))

    def _note(self, moment: Moment) -> None:
        self._latest = moment
        self._usage["frames_drawn"] += moment["has_drawn"]
        if moment["has_skipped"]:
            self._taken.add(FRAMES)

    def taken(self) -> Shortcuts:
        return frozenset(self._taken)

    def usage(self) -> dict[str, float]:
        return dict(self._usage)

    def state(self) -> Observation:
        return self._player.state()

    def raw_observation(self) -> Observation:
        return self._player.raw_observation()

    def action_form(self) -> Space:
        return self._space

    def render(self, camera: str) -> Array:
        frame: Array = self._player.render(camera)
        return frame

    def measures(self) -> dict[str, float]:
        at_end = {SUCCESS_AT_END: float(bool(self._latest["success"]))} if self._rules.reports_success else {}
        return self._latest["measures"] | at_end

    def prompt(self) -> str | None:
        return None if self._rules.has_fixed_prompt else self._latest["prompt"]

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        frame: Array | None = self._player.picture(next(iter(seen or self.cameras), None))
        return frame

    def hold_action(self) -> Array:
        values, size = self._rules.hold_action, len(self.action_bounds[0])
        if len(values) not in (1, size):
            raise QuickrollError(
                "--eval.latency needs an action that holds the robot still until the policy's first one arrives. Give "
                f"its {size} values as --env.hold_action=[...], or --env.hold_action=0 if actions are changes."
            )
        return np.broadcast_to(np.array(values, np.float32), size).copy()

    def caveats(self, seed: int) -> list[str]:
        caveat = Seeding(*self._player.seeding()).caveat
        return [caveat] if caveat else []

    def close(self) -> None:
        self._player.close()
