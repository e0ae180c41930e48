"""The first code that a guest runs. It makes the modules that were sent with it importable, and then serves calls.

It cannot import any of them at its top.
"""

from __future__ import annotations

import array
import faulthandler
import importlib
import importlib.util
import os
import socket
import sys
from typing import Any


class _SentModules:
    """They are found before any quickroll that is installed there."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.util.spec_from_loader(name, self, is_package=True) if name in self._sources else None  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(compile(self._sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def make_importable(sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, _SentModules(sources))


def main(door: socket.socket, sources: dict[str, str]) -> None:
    descriptors = array.array("i")
    descriptors.frombytes(door.recvmsg(1, socket.CMSG_LEN(3 * descriptors.itemsize))[1][0][2])
    door.close()
    lifeline, log, connection = descriptors
    os.set_inheritable(connection, False)
    for source, target in ((lifeline, 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    faulthandler.enable()
    make_importable(sources)
    importlib.import_module("quickroll.process.lifeline").die_with_parent()
    importlib.import_module("quickroll.process.portable.serving").serve(socket.socket(fileno=connection))
