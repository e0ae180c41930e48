"""Reading no more than a limit, writing so that no reader finds half a file, and hashing the files that flags name."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import encodable

PARTIAL = ".partial"
HASH_BLOCK = 2**26  # After each, a thread waits for the interpreter, which may be busy importing.
MAKING_SECONDS = 60  # How long to wait for another process to fill a cache.
SETTLED_SECONDS = 3  # The coarsest file systems keep time in steps of two.
# A named folder may be a whole data set, so only these files directly inside it count. The last is Orbax's.
IN_A_CHECKPOINT = (
    *("*.safetensors", "*.pt", "*.pth", "*.ckpt", "*.bin", "*.npz", "*.msgpack", "*.onnx", "*.h5", "*.pkl"),
    *("config.json", "config.yaml", "*stats.json", "*statistics.json", "_CHECKPOINT_METADATA"),
)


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


@contextlib.contextmanager
def sole_maker(name: str, patience: float = MAKING_SECONDS) -> Iterator[bool]:
    """Wait until no other process makes this entry of a cache. Gives False if one still may, which only wastes work."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(kernel_lock(cache_folder() / "locks" / name, patience))
            is_alone = True
        except (OSError, NotImplementedError):
            is_alone = False
        yield is_alone


def _named_paths(value: Any) -> list[str]:
    """The files and folders that a flag's value names. `Path`'s own methods raise for a text that is no path."""
    if isinstance(value, list | tuple | dict):
        return [path for part in (value.values() if isinstance(value, dict) else value) for path in _named_paths(part)]
    text = os.path.expanduser(value) if isinstance(value, str | Path) else ""  # noqa: PTH111
    return [text] if os.path.exists(text) else []  # noqa: PTH110


def _is_readable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def path_hashes(value: Any) -> dict[str, str]:
    """Hash each file that a flag's value names. A folder may be a whole data set, so it is not read."""
    return {
        str(path): file_hash(path).hex()[:16] if _is_readable(path) else "" for path in map(Path, _named_paths(value))
    }


def flag_digests(flags: Mapping[str, Any]) -> dict[str, str]:
    """One digest for each flag that names files or a checkpoint's folder."""
    return {name: digest for name, value in flags.items() if (digest := joint_digest(value))}


def joint_digest(value: Any) -> str:
    files: list[Path] = []
    for path in (Path(text) for text in _named_paths(value) if text.strip(".")):
        files += sorted({file for one in IN_A_CHECKPOINT for file in path.glob(one)}) if path.is_dir() else [path]
    hashes = b"".join(map(file_hash, filter(_is_readable, files)))
    return hashlib.sha256(hashes).hexdigest()[:16] if hashes else ""


def file_hash(path: Path) -> bytes:
    """A study's cells share their weights, which are read once. A file that is new may change again unseen."""
    status = path.stat()
    settled = time.time() - status.st_ctime > SETTLED_SECONDS
    return (_hash_at if settled else _hash_at.__wrapped__)(path, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _hash_at(path: Path, *moment: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        block = memoryview(bytearray(min(HASH_BLOCK, max(os.fstat(file.fileno()).st_size, 2**16))))
        while size := file.readinto(block):
            digest.update(block[:size])
    return digest.digest()
