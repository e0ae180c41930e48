"""One writer for each store. The kernel holds the lock, so it goes when its process does."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from filelock import Timeout

from quickroll.core.errors import QuickrollError
from quickroll.core.files import cannot_write, kernel_lock

PATIENCE_SECONDS = 1  # `is_live` holds the lock for an instant.


@contextlib.contextmanager
def holding(path: Path, patience: float = PATIENCE_SECONDS) -> Iterator[None]:
    lock = kernel_lock(path.with_suffix(".lock"), patience)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise QuickrollError(
            f"This run is already running: another process is writing {path}. "
            f"Follow it with `quickroll status {path.parent}`, or stop it first."
        ) from None
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise QuickrollError(
                f"The file system of {path.parent} has no working locks, which keep two runs out of one store. "
                "Choose an --output_dir on another, or have it mounted with the 'flock' option."
            ) from None
        raise cannot_write(path, error.strerror) from None
    try:
        yield
    finally:
        lock.release()


def is_live(path: Path) -> bool:
    """Whether a writer holds the lock. Looking takes a shared lock, so one reader never passes for a writer."""
    import fcntl  # Here, so that `quickroll.load` can be imported on Windows.

    try:
        with path.with_suffix(".lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)  # A child that was forked meanwhile would keep it.
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
