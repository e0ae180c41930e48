"""An episode's video: which steps go into it, and encoding them as they come."""

import io
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from quickroll.interfaces.observations import fitted
from quickroll.interfaces.records import Array, Job
from quickroll.interfaces.simulation import ShortcutSimulator, Simulator
from quickroll.process.portable.frame_guard import drawing
from quickroll.process.timing import timed

BLIND_FRAMES_PER_SECOND = 4
MOST_HELD_BYTES = 40_000_000


def steps_a_frame(simulator_fps: float, video_fps: float) -> int:
    return max(1, round(simulator_fps / video_fps))


class VideoEncoder:
    """Each frame is stamped with its step, so the video runs in real time however few frames it has."""

    def __init__(self, fps: float, longest_side: int) -> None:
        self._longest_side = longest_side
        self._tick = 1 / Fraction(fps).limit_denominator(1000)
        self._buffer = io.BytesIO()
        self._container: Any = None

    def add(self, picture: Array, step: int) -> None:
        import av

        if self._container is None:
            sizes = fitted(picture.shape, self._longest_side)
            height, width = (max(2, size - size % 2) for size in sizes)  # H.264 needs even ones.
            self._container = av.open(self._buffer, "w", format="mp4")
            options = {"preset": "superfast", "crf": "25", "threads": "1", "tune": "zerolatency"}
            self._stream = self._container.add_stream("libx264", rate=1 / self._tick, options=options)
            self._stream.width, self._stream.height, self._stream.pix_fmt = width, height, "yuv420p"
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
        frame.pts, frame.time_base = step, self._tick
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> bytes | None:
        if self._container is None:
            return None
        self._container.mux(self._stream.encode())
        self.close()
        return self._buffer.getvalue()

    def close(self) -> None:
        """PyAV crashes the process if the garbage collector finds a container that is still open."""
        if self._container is not None:
            self._container.close()
            self._container = None


class VideoRecorder:
    def __init__(self, simulator: Simulator, job: Job, policy_sees: bool, seconds: dict[str, float]) -> None:
        self._simulator = simulator
        self._seconds = seconds
        self._size = job.video_size
        self._camera: str | None = None  # The video stays with the first camera that the policy reads.
        self._only_what_is_seen = job.video == "seen" and policy_sees
        # Such a video is made afterwards, from the episode's actions: most of a failure's would be thrown away, and
        # drawing may disturb someone else's environment.
        is_delicate = isinstance(simulator, ShortcutSimulator) and job.actions is None
        is_filmed = job.video != "none" and (self._only_what_is_seen or job.video_seconds > 0)
        self.put_off = is_filmed and (job.film_only_failure or is_delicate) and not self._only_what_is_seen
        self._encoder = VideoEncoder(simulator.fps, job.video_size) if is_filmed and not self.put_off else None
        self._held: list[tuple[Array, int]] = []  # Not encoded until it is known that they are wanted.
        self._room = MOST_HELD_BYTES if job.film_only_failure else 0
        blind = job.video == "seen" and not policy_sees
        self._every = steps_a_frame(
            simulator.fps, min(job.video_fps, BLIND_FRAMES_PER_SECOND) if blind else job.video_fps
        )
        self._next = 0
        self._last_step = job.task.max_steps if job.actions is None else len(job.actions)
        self._allowed = math.inf if self._only_what_is_seen else job.video_seconds
        self._spent = 0.0

    def wants(self, step: int, is_last: bool) -> bool:
        """Whether it will take a frame of its own after this many steps."""
        return self._encoder is not None and (is_last or (step >= self._next and not self._only_what_is_seen))

    def offer(self, step: int, seen: Mapping[str, Array]) -> None:
        self._camera = self._camera or next(iter(seen), None)
        if step >= self._next and (seen or not self._only_what_is_seen):
            # Among sketches, a frame with its shadows would flicker.
            self._shoot(step, seen if self._only_what_is_seen or not self._simulator.has_sketches else {})
            self._next = step + max(self._every, self._affordable_gap(step))

    def _affordable_gap(self, step: int) -> int:
        """The steps to the next frame, if the rest are to fit into the job's time at the cost of the latest one."""
        before, self._spent = self._spent, self._seconds.get("video", 0)
        if not step:  # The first frame has set the renderer up, and so says nothing of the others.
            return 0
        cost = self._spent - before
        frames = min(self._last_step, (self._allowed - self._spent) / cost) if cost else self._last_step
        return math.ceil((self._last_step - step) / max(1, frames))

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
            with drawing():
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
