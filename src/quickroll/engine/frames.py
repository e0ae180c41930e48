"""Shared memory through which a worker hands its observations over."""

import mmap
import os
import sys
import tempfile
from collections.abc import Sequence

import numpy as np

from quickroll.interfaces.records import Observation

type Layout = tuple[int, list[list[tuple[str, str, tuple[int, ...], int]]]]  # Size; key, dtype, shape, offset.

ALIGNMENT = 64


def new_memory() -> int:
    """A file with no name: it leaves nothing behind after a kill, and the size of /dev/shm does not limit it."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.memfd_create("quickroll-frames")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Frames:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory: mmap.mmap | bytes = b""

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def write(self, observations: Sequence[Observation]) -> Layout:
        size = ALIGNMENT
        entries = []
        for observation in observations:
            places = []
            for key, array in observation.items():
                places.append((key, array.dtype.str, array.shape, size))
                size += -(-array.nbytes // ALIGNMENT) * ALIGNMENT
            entries.append(places)
        if size > len(self._memory):
            os.ftruncate(self.descriptor, size)
        for views, observation in zip(self.read((size, entries)), observations, strict=True):
            for key, view in views.items():
                view[...] = observation[key]
        return size, entries

    def read(self, layout: Layout) -> list[Observation]:
        """Views, which hold until the worker gets its actions."""
        size, entries = layout
        if size > len(self._memory):
            self._memory = mmap.mmap(self.descriptor, size)
        return [
            {key: np.ndarray(shape, dtype, self._memory, offset) for key, dtype, shape, offset in places}
            for places in entries
        ]
