"""Telling the C library's allocator when to keep freed memory and when to give it back. Only glibc listens."""

import contextlib
import ctypes
import gc
import mmap
import platform
from collections.abc import Iterator

from quickroll.interfaces.records import Array

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_ON_HEAP = 32 * 2**20  # The most that glibc allows.
KEPT_FREE = 512 * 2**20

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Or else each forward pass gets its large tensors from the kernel again, a page fault for every 4 kB."""
    if _glibc:
        _glibc.mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP)
        _glibc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE)


def give_back_freed_memory() -> None:
    """Or else the heap keeps its high-water mark."""
    gc.collect()
    if _glibc:
        _glibc.malloc_trim(0)


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """For importing and compiling, which make many objects and little garbage. Looking for it takes up to a quarter."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def discard(array: Array) -> range:
    """Give back the pages inside a contiguous array that cannot be freed. Returns the bytes that went."""
    start = -(-array.ctypes.data // mmap.PAGESIZE) * mmap.PAGESIZE
    length = (array.ctypes.data + array.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if not _glibc or length <= 0 or _glibc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED):
        return range(0)
    return range(start - array.ctypes.data, start - array.ctypes.data + length)


def zero(memory: Array) -> None:
    """Clear an array of bytes on the heap. Pages that are given back come back as zeros, once they are used."""
    gone = discard(memory)
    memory[: gone.start] = memory[gone.stop :] = 0
