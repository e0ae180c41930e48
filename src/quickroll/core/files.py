"""Reading no more than a limit, and writing so that a reader never finds half a file."""

import os
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.wording import encodable

PARTIAL = ".partial"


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
