"""One writer for each store.

The kernel holds a lock, so it goes when its process does. But on many clusters a lock does not reach other nodes. So a
writer also claims its store with a file that only one process can create, and writes to another store if it cannot.
"""

import contextlib
import errno
import itertools
import json
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import Timeout

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.files import cannot_write, kernel_lock
from quickroll.results.store import migrations

PATIENCE_SECONDS = 1  # `is_live` holds the lock for an instant.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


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


@contextlib.contextmanager
def claimed(store: Path, content: dict[str, Any], is_replaced: bool = False) -> Iterator[Path]:
    """Yield a store that no other process writes: `NAME.sqlite`, or else `NAME.2.sqlite` and so on.

    The caller holds the lock of `store`. With `is_replaced`, it will discard whatever is there before it writes.
    """
    for number in itertools.count(1):
        path = store if number == 1 else store.with_suffix(f".{number}.sqlite")
        claim = path.with_suffix(".claim")
        try:
            if migrations.is_older(path) and not is_replaced:
                continue
            if _has_died(read_claim(claim)):
                claim.unlink(missing_ok=True)
            with contextlib.suppress(FileExistsError), claim.open("x") as file:
                json.dump(content | {"machine": _machine(), "pid": os.getpid()}, file)
                break
        except OSError as error:
            raise cannot_write(claim, error.strerror) from None
    try:
        yield path
    finally:
        with contextlib.suppress(OSError):
            claim.unlink()


def read_claim(claim: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):  # Its writer has just left, or is just coming.
        return dict(json.loads(claim.read_bytes()))
    return {}


def _machine() -> str:
    return f"{platform.node()} {BOOT_ID.read_text().strip() if BOOT_ID.exists() else ''}"


def _has_died(claim: dict[str, Any]) -> bool:
    """Of a process on another machine, nothing is known."""
    import psutil

    return claim.get("machine") == _machine() and not psutil.pid_exists(claim["pid"])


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
