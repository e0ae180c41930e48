"""Compiled MuJoCo models on disk, in MuJoCo's own binary format.

An entry is named KEY-CHECKSUM.mjb and appears by a rename, so a reader needs no lock. Any fault costs a compilation.
"""

import contextlib
import copy
import hashlib
import os
import platform
import zlib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from quickroll.benchmarks.mujoco_model import compile_model, library_file
from quickroll.interfaces.errors import QuickrollError
from quickroll.process.files import PARTIAL, cache_folder, sole_maker, write_whole
from quickroll.process.heap import give_back_freed_memory

MAX_BYTES = 4 * 2**30
READ_SIZE = 2**18
ENTRY = ".mjb"

_latest: dict[str, Any] = {}


def folder() -> Path:
    return cache_folder() / "mujoco-models"


def load_model(xml: str) -> Any:
    """The model of an XML text that names its files by absolute paths, as robosuite's do."""
    try:
        key = _key(xml)
    except OSError:
        return compile_model(xml)  # MuJoCo says best which file is missing.
    return _load(key, xml)


def _load(key: str, xml: str) -> Any:
    if (model := _read(key)) is None:
        with sole_maker(f"model-{key[:2]}"):
            if not any(folder().glob(f"{key}-*{ENTRY}")):
                return _compile(key, xml)
        model = _read(key)  # Another process has compiled it meanwhile. All who waited read it at once.
    return _compile(key, xml) if model is None else model


def load_model_again(xml: str) -> Any:
    """As `load_model`. A model that is asked for twice in a row is kept, since a copy takes a sixth of the time."""
    try:
        key = _key(xml)
    except OSError:
        return compile_model(xml)
    if key not in _latest:
        _latest.clear()
        _latest[key] = None
        return _load(key, xml)
    _latest[key] = _latest[key] or _load(key, xml)
    return copy.copy(_latest[key])


def _compile(key: str, xml: str) -> Any:
    model = compile_model(xml)
    if model.nmesh:
        give_back_freed_memory()  # Parsing meshes leaves hundreds of megabytes on the heap.
    with contextlib.suppress(OSError, QuickrollError):
        _write(key, model)
    return model


def _key(xml: str) -> str:
    attributes = (pair for element in ElementTree.fromstring(xml).iter() for pair in element.items())
    paths = [library_file(), *(value for name, value in attributes if name.startswith("file"))]
    # The time of the last change moves with every write, even one that puts the time of modification back.
    stamps = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in map(os.stat, paths)]
    return hashlib.sha256(repr((xml, stamps, mujoco.mj_version(), platform.libc_ver())).encode()).hexdigest()


def _read(key: str) -> Any:
    with contextlib.suppress(OSError, ValueError):  # MuJoCo's error, if another process removes the file meanwhile.
        for entry in folder().glob(f"{key}-*{ENTRY}"):
            if entry.name == _name(key, _checksum(entry)):
                with contextlib.suppress(OSError):
                    os.utime(entry)
                return mujoco.MjModel.from_binary_path(str(entry))
            entry.unlink()
    return None


def _write(key: str, model: Any) -> None:
    content = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, content)
    folder().mkdir(parents=True, exist_ok=True)
    _shrink_to(MAX_BYTES - content.nbytes)
    write_whole(folder() / _name(key, zlib.crc32(content.data)), content.data)


def _shrink_to(size: int) -> None:
    """Those that were used longest ago go first. So does, in time, what a killed writer left."""
    found = []
    for path in folder().iterdir():
        with contextlib.suppress(FileNotFoundError):
            if path.suffix in (ENTRY, PARTIAL):
                found.append((path.stat(), path))
    for status, path in sorted(found, key=lambda pair: -pair[0].st_mtime_ns):
        size -= status.st_size
        if size < 0:
            path.unlink(missing_ok=True)


def _name(key: str, checksum: int) -> str:
    return f"{key}-{checksum:08x}{ENTRY}"


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(READ_SIZE):
            checksum = zlib.crc32(block, checksum)
    return checksum
