"""Encoding an episode's video as its frames come."""

import io
from fractions import Fraction
from typing import Any

import numpy as np

from quickroll.core.observations import fitted
from quickroll.core.records import Array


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
            height, width = (
                max(2, size - size % 2) for size in fitted(picture.shape, self._longest_side)
            )  # For H.264.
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
