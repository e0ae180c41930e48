"""Which steps of an episode go into its video."""

from collections.abc import Mapping

from quickroll.core.records import Array, Job
from quickroll.core.shortcuts import Abridging
from quickroll.core.simulation import Simulator
from quickroll.core.timing import timed
from quickroll.engine.video_encoder import VideoEncoder

BLIND_FRAMES_PER_SECOND = 4
MOST_HELD_BYTES = 40_000_000


def steps_a_frame(simulator_fps: float, video_fps: float) -> int:
    return max(1, round(simulator_fps / video_fps))


class VideoRecorder:
    def __init__(self, simulator: Simulator, job: Job, policy_sees: bool, seconds: dict[str, float]) -> None:
        self._simulator = simulator
        self._seconds = seconds
        self._size = job.video_size
        self._camera: str | None = None  # The video stays with the first camera that the policy reads.
        self._only_what_is_seen = job.video == "seen" and policy_sees
        # Such a video is made afterwards, from the episode's actions: most of a failure's would be thrown away, and
        # drawing may disturb someone else's environment.
        is_delicate = isinstance(simulator, Abridging) and job.actions is None
        self.put_off = (job.film_only_failure or is_delicate) and job.video != "none" and not self._only_what_is_seen
        self._encoder = None if job.video == "none" or self.put_off else VideoEncoder(simulator.fps, job.video_size)
        self._held: list[tuple[Array, int]] = []  # Not encoded until it is known that they are wanted.
        self._room = MOST_HELD_BYTES if job.film_only_failure else 0
        blind = job.video == "seen" and not policy_sees
        self._every = steps_a_frame(
            simulator.fps, min(job.video_fps, BLIND_FRAMES_PER_SECOND) if blind else job.video_fps
        )
        self._next = 0

    def wants(self, step: int, is_last: bool) -> bool:
        """Whether it will take a frame of its own after this many steps."""
        return self._encoder is not None and (is_last or (step >= self._next and not self._only_what_is_seen))

    def offer(self, step: int, seen: Mapping[str, Array]) -> None:
        self._camera = self._camera or next(iter(seen), None)
        if step >= self._next and (seen or not self._only_what_is_seen):
            self._next = step + self._every
            # Among sketches, a frame with its shadows would flicker.
            self._shoot(step, seen if self._only_what_is_seen or not self._simulator.has_sketches else {})

    def finish(self, step: int) -> bytes | None:
        if self._encoder is None:
            return None
        self._shoot(step, {})
        with timed(self._seconds, "video"):
            self._encode_held(self._encoder)
            return self._encoder.finish()

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()

    def _shoot(self, step: int, seen: Mapping[str, Array]) -> None:
        if self._encoder is None:
            return
        with timed(self._seconds, "video"):
            picture = self._simulator.picture(seen) if seen else self._simulator.sketch(self._camera, self._size)
            if picture is not None:
                self._held.append((picture.copy() if self._room > 0 else picture, step))
                self._room -= picture.nbytes
            if self._room <= 0:
                self._encode_held(self._encoder)

    def _encode_held(self, encoder: VideoEncoder) -> None:
        for picture, step in self._held:
            encoder.add(picture, step)
        self._held.clear()
