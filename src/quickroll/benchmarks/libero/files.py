"""LIBERO's task lists, start states and assets, reached without PyTorch."""

import pickle
import re
import runpy
import warnings
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.benchmarks.libero.publishers import DataSet
from quickroll.bridge.imports import package_folder
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.records import Array
from quickroll.process.files import kernel_lock

ASSETS = DataSet("lerobot/libero-assets", "main")
INIT_STATES = 50  # Of each task.
ASSET_FOLDERS = ("articulated_objects", "stable_scanned_objects", "turbosquid_objects", "stable_hope_objects", "scenes")
ARRAY_PARTS = {("numpy", "_reconstruct"), ("numpy", "ndarray"), ("numpy", "dtype"), ("_codecs", "encode")}


def _package() -> Path:
    return package_folder("libero") / "libero"


@cache
def task_names() -> dict[str, list[str]]:
    return dict(runpy.run_path(str(_package() / "benchmark/libero_suite_task_map.py"))["libero_task_map"])


def task_text(name: str) -> str:
    return re.sub(r"^[A-Z_]+SCENE\d+_", "", name).replace("_", " ")


def _folder(setting: str, packaged: str) -> Path:
    """The folder that LIBERO's config names, unless that points into an install that is gone."""
    from libero.libero import get_libero_path

    configured = Path(get_libero_path(setting))
    return configured if configured.is_dir() else _package() / packaged


def problem_file(task: str) -> Path:
    return _folder("bddl_files", "bddl_files") / f"{task}.bddl"


def start_states_file(task: str) -> Path:
    return _folder("init_states", "init_files") / f"{task}.pruned_init"


class _OnlyArrays(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module.partition(".")[0], name) not in ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        with warnings.catch_warnings(action="ignore"):  # NumPy has renamed its modules since.
            return super().find_class(module, name)


def start_states(path: Path) -> Array:
    """These files are PyTorch archives around a plain NumPy array."""
    try:
        with zipfile.ZipFile(path) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("data.pkl"))
            return np.array(_OnlyArrays(archive.open(name)).load(), ndmin=2)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise QuickrollError(f"Cannot read the start states in {path}: {error}. Get that file again.") from None


def assets_folder() -> Path:
    return _package() / "assets" if (_package() / "assets").exists() else Path.home() / ".cache/libero/assets"


def has_assets() -> bool:
    return all((assets_folder() / name).is_dir() for name in ASSET_FOLDERS) and not _download_marker().exists()


def _download_marker() -> Path:
    """LIBERO takes a download for complete as soon as its folders exist."""
    return assets_folder().with_suffix(".downloading")


def fetch_assets() -> None:
    if has_assets():
        return
    folder = assets_folder()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with kernel_lock(folder.with_suffix(".lock")):
        if has_assets():
            return
        _download_marker().touch()
        try:
            ASSETS.download(ASSETS.names(), folder)
        except Exception as error:
            if not any((folder / name).exists() for name in ASSET_FOLDERS):
                _download_marker().unlink()  # Nothing is half there, so a copy made by hand will count.
            raise QuickrollError(
                f"Cannot download LIBERO's assets from {ASSETS.address} "
                f"({describe(error).splitlines()[0]}). Try again when online, or copy that data set to {folder}."
            ) from None
        _download_marker().unlink()
