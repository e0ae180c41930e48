"""Which steps of an episode go into its video."""

from collections.abc import Mapping

from quickroll.core.records import Array
from quickroll.core.settings import VideoMode
from quickroll.core.simulation import Simulator
from quickroll.core.timing import timed
from quickroll.results.video import VideoEncoder

BLIND_FRAMES_PER_SECOND = 4


class Film:
    def __init__(self, simulator: Simulator, mode: VideoMode, policy_sees: bool, seconds: dict[str, float]) -> None:
        self._simulator = simulator
        self._seconds = seconds
        self._encoder = None if mode == "none" else VideoEncoder(simulator.fps)
        self._camera: str | None = None  # The video stays with the first camera that the policy reads.
        self._every: int | None = None  # None keeps the frames that the policy reads.
        if mode == "full":
            self._every = 1
        elif not policy_sees:
            self._every = max(1, round(simulator.fps / BLIND_FRAMES_PER_SECOND))

    def offer(self, step: int, seen: Mapping[str, Array]) -> None:
        self._camera = self._camera or next(iter(seen), None)
        if step % self._every == 0 if self._every else seen:
            self._shoot(step, seen)

    def finish(self, step: int) -> bytes | None:
        if self._encoder is None:
            return None
        self._shoot(step, {})
        with timed(self._seconds, "video"):
            return self._encoder.finish()

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()

    def _shoot(self, step: int, seen: Mapping[str, Array]) -> None:
        if self._encoder is None:
            return
        with timed(self._seconds, "video"):
            if self._camera and not seen:
                seen = {self._camera: self._simulator.render(self._camera)}
            picture = self._simulator.picture(seen)
            if picture is not None:
                self._encoder.add(picture, step)
