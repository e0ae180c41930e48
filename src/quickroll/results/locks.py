"""One writer for each store. The kernel holds the lock, so it goes when its process does."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from quickroll.core.errors import QuickrollError
from quickroll.core.files import cannot_write
from quickroll.results.store import Store

PATIENCE_SECONDS = 1  # `is_live` holds the lock for an instant.


@contextlib.contextmanager
def claim(path: Path) -> Iterator[Store]:
    lock = FileLock(path.with_suffix(".lock"), timeout=PATIENCE_SECONDS)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise QuickrollError(
            f"This run is already running: another process is writing {path}. "
            f"Follow it with `quickroll status {path.parent}`, or stop it first."
        ) from None
    except OSError as error:
        raise cannot_write(path, error.strerror) from None
    try:
        with Store.for_writing(path) as store:
            yield store
    finally:
        lock.release()


def is_live(path: Path) -> bool:
    if not path.with_suffix(".lock").exists():
        return False
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            return False
    except OSError as error:  # Anything but a time-out means a folder that we may only read.
        return isinstance(error, Timeout)
