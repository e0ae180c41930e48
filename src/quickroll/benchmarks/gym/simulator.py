"""A Gymnasium environment as a simulator, in the worker or in another Python."""

from collections.abc import Mapping

from quickroll.benchmarks.held import Held, HeldSimulator
from quickroll.benchmarks.seeding import seed_caveats
from quickroll.core.records import FRAMES, REUSE, SHORTCUTS, Array, Observation, Shortcuts, Step
from quickroll.core.shortcuts import Abridging
from quickroll.core.simulation import SIMULATOR_LOG
from quickroll.core.traits import Raw

UNEXPECTED_SUCCESS = (
    "the environment reports success, which it did not in a short trial, so this run is scored by its return. "
    "Run the same command with --env.headline=success for the success rate."
)


class GymSimulator(HeldSimulator, Abridging, Raw):
    offered = SHORTCUTS

    def __init__(self, held: Held, ignores_success: bool, has_instruction: bool) -> None:
        super().__init__(held)
        self._ignores_success, self._has_instruction = ignores_success, has_instruction
        self._told: object = None

    def _tell(self) -> None:
        if self._told != (now := (self.frames, REUSE in self.allowed)):
            self._held.call("expect", frames=now[0], reuses=now[1])
            self._told = now

    def reset(self, index: int, seed: int) -> None:
        self._tell()
        super().reset(index, seed)

    def step(self, action: Array) -> Step:
        self._tell()
        step = super().step(action)
        if self._ignores_success and self._latest["success"] is not None:
            self._ignores_success = False
            SIMULATOR_LOG.warning(UNEXPECTED_SUCCESS)
        return step

    def raw_observation(self) -> Observation:
        return dict(self._held.call("raw_observation"))

    def taken(self) -> Shortcuts:
        return frozenset([FRAMES] * self._latest["has_skipped"] + [REUSE] * self._latest["is_used"])

    def prompt(self) -> str | None:
        return None if self._has_instruction else super().prompt()

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        frame: Array | None = self._held.call("picture", camera=next(iter(seen or self.cameras), None))
        return frame

    def caveats(self, seed: int) -> list[str]:
        return seed_caveats(self, seed)
