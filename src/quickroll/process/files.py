"""Reading no more than a limit, and writing so that a reader never finds half a file."""

import hashlib
import os
import time
from functools import cache
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import encodable

PARTIAL = ".partial"
SETTLED_SECONDS = 3  # The coarsest file systems keep time in steps of two.


def cache_folder() -> Path:
    user_caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("QUICKROLL_CACHE_DIR") or user_caches / "quickroll").absolute()


def read_at_most(path: Path, limit: int) -> bytes:
    """Raises `ValueError` with the cause."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limit and len(content := file.read(limit + 1)) <= limit:
                return content
    except OSError as error:
        raise ValueError(error.strerror) from None
    raise ValueError(f"it is larger than the limit of {limit / 1e6:g} MB")


def write_whole(path: Path, content: bytes | memoryview | str) -> None:
    partial = path.parent / f".{path.name[:50]}.{os.getpid()}{PARTIAL}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(encodable(content).encode() if isinstance(content, str) else content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error.strerror) from None


def cannot_write(path: Path, reason: object) -> QuickrollError:
    return QuickrollError(
        f"Cannot write {path}: {reason}. Stored episodes are safe. "
        "Free some space or fix the path, then run the same command again."
    )


def kernel_lock(path: Path, patience: float = -1) -> Any:
    """Never the kind that is a file's mere existence, which a kill would leave behind."""
    from filelock import FileLock

    return FileLock(path, timeout=patience, fallback_to_soft=False)


def named_paths(value: Any) -> list[Path]:
    """The files and folders that a flag's value names. `Path`'s own methods raise for a text that is no path."""
    if isinstance(value, list | tuple | dict):
        return [path for part in (value.values() if isinstance(value, dict) else value) for path in named_paths(part)]
    text = os.path.expanduser(value) if isinstance(value, str | Path) else ""  # noqa: PTH111
    return [Path(text)] if text and os.path.exists(text) else []  # noqa: PTH110


def path_hashes(paths: list[Path]) -> dict[str, str]:
    """A folder may be a whole data set, so it is not read."""
    is_readable = {path: path.is_file() and os.access(path, os.R_OK) for path in paths}
    return {str(path): file_hash(path).hex()[:16] if is_readable[path] else "" for path in paths}


def file_hash(path: Path) -> bytes:
    """A study's cells share their weights, which are read once. A file that is new may change again unseen."""
    status = path.stat()
    settled = time.time() - status.st_ctime > SETTLED_SECONDS
    return (_hash_at if settled else _hash_at.__wrapped__)(path, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _hash_at(path: Path, *moment: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
