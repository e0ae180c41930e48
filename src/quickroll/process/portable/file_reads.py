"""Notes the files that the user's code reads as it loads. Python does not see those that a compiled library opens."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

LIBRARIES = tuple(
    folder + os.sep for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)
NOT_THE_USERS = (*LIBRARIES, "/proc/", "/sys/", "/dev/", "/etc/", os.path.expanduser("~/."))  # noqa: PTH111

_noting = threading.local()


@contextlib.contextmanager
def noting_reads(stamps: dict[str, str]) -> Iterator[None]:
    """Put in each file's stamp as it was when it was opened. A file that the code also writes is its own scratch."""
    _listen()
    _noting.stamps, _noting.written = stamps, set()
    try:
        yield
    finally:
        _noting.stamps = None
        for path in _noting.written:
            stamps.pop(path, None)


def stamp(path: str) -> str:
    with contextlib.suppress(OSError):
        status = Path(path).stat()
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    return ""


@lru_cache(maxsize=None)
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or getattr(_noting, "stamps", None) is None:
        return
    with contextlib.suppress(TypeError, ValueError, OSError):  # It is a descriptor, or no path at all.
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _noting.written.add(path)
        elif not (path.startswith(NOT_THE_USERS) or Path(path).name.startswith(".")):
            path = importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
            _noting.stamps.update({path: stamp(path)} if Path(path).is_file() else {})
