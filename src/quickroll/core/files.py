"""Writing files so that a reader never finds half of one."""

import os
from pathlib import Path

from quickroll.core.errors import QuickrollError


def write_whole(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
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
