"""Shared memory through which a worker hands its observations over."""

import mmap
import os
import sys
import tempfile
from collections.abc import Hashable, Sequence

import numpy as np

from quickroll.interfaces.records import Array, Observation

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
        self._end = ALIGNMENT
        self._regions: dict[Hashable, range] = {}  # The bytes that each episode writes to.
        self._free: list[range] = []

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def write(self, observations: Sequence[Observation], episode: Hashable = None) -> Layout:
        """They replace the same episode's earlier ones."""
        place = self._region(episode, sum(_aligned(array) for one in observations for array in one.values())).start
        entries = []
        for observation in observations:
            places = []
            for key, array in observation.items():
                places.append((key, array.dtype.str, array.shape, place))
                place += _aligned(array)
            entries.append(places)
        if self._end > len(self._memory):
            os.ftruncate(self.descriptor, self._end)
        for views, observation in zip(self.read((self._end, entries)), observations, strict=True):
            for key, view in views.items():
                view[...] = observation[key]
        return self._end, entries

    def _region(self, episode: Hashable, size: int) -> range:
        self.release(episode)
        if fitting := [region for region in self._free if len(region) >= size]:
            self._free.remove(region := fitting[-1])
        else:  # With room to spare, so that observations which keep growing leave few regions behind.
            region = range(self._end, self._end + 2 * size)
            self._end = region.stop
        self._regions[episode] = region
        return region

    def release(self, episode: Hashable) -> None:
        if episode in self._regions:
            self._free.append(self._regions.pop(episode))

    def read(self, layout: Layout) -> list[Observation]:
        """Views, which hold until the worker gets its actions."""
        size, entries = layout
        if size > len(self._memory):
            self._memory = mmap.mmap(self.descriptor, size)
        return [
            {key: np.ndarray(shape, dtype, self._memory, offset) for key, dtype, shape, offset in places}
            for places in entries
        ]


def _aligned(array: Array) -> int:
    return -(-array.nbytes // ALIGNMENT) * ALIGNMENT
