"""Which steps of an episode go into its video."""

from collections.abc import Mapping

from quickroll.core.records import Array, Job
from quickroll.core.simulation import Simulator
from quickroll.core.timing import timed
from quickroll.results.video import VideoEncoder

BLIND_FRAMES_PER_SECOND = 4


def steps_a_frame(simulator_fps: float, video_fps: float) -> int:
    return max(1, round(simulator_fps / video_fps))


class VideoRecorder:
    def __init__(self, simulator: Simulator, job: Job, policy_sees: bool, seconds: dict[str, float]) -> None:
        self._simulator = simulator
        self._seconds = seconds
        self._size = job.video_size
        self._encoder = None if job.video == "none" else VideoEncoder(simulator.fps, job.video_size)
        self._camera: str | None = None  # The video stays with the first camera that the policy reads.
        self._only_what_is_seen = job.video == "seen" and policy_sees
        blind = job.video == "seen" and not policy_sees
        self._every = steps_a_frame(
            simulator.fps, min(job.video_fps, BLIND_FRAMES_PER_SECOND) if blind else job.video_fps
        )
        self._next = 0

    def offer(self, step: int, seen: Mapping[str, Array]) -> None:
        self._camera = self._camera or next(iter(seen), None)
        if step >= self._next and (seen or not self._only_what_is_seen):
            self._next = step + self._every
            # Among sketches, a frame with its shadows would flicker.
            self._shoot(step, seen if self._only_what_is_seen or not self._simulator._sketches else {})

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
            picture = self._simulator.picture(seen) if seen else self._simulator._sketch(self._camera, self._size)
            if picture is not None:
                self._encoder.add(picture, step)
