"""Which waiting episodes share a forward pass."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence

LOOK_SECONDS = 0.01  # An episode that ends lowers the hope, and wakes nobody.


def split_batch[T](waiting: Sequence[tuple[Hashable, T]], size: int) -> tuple[list[T], list[tuple[Hashable, T]]]:
    """The longest-waiting item with those that share its key, up to `size`, and then the rest."""
    batch: list[T] = []
    rest = []
    for key, item in waiting:
        if len(batch) < size and key == waiting[0][0]:
            batch.append(item)
        else:
            rest.append((key, item))
    return batch, rest


class WaitingRoom[T]:
    """Hands whoever is waiting to the next thread that is free to run the policy."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Hashable, T]] = []
        self._changed = threading.Condition()
        self.closed = False

    def enter(self, key: Hashable, item: T) -> None:
        with self._changed:
            self._waiting.append((key, item))
            self._changed.notify()

    def next_batch(self, size: int, hoped_for: Callable[[], int] = lambda: 1, patience: float = 0) -> list[T]:
        """Waits for one item, then for `patience` seconds at most for more. Empty once the room is closed."""
        with self._changed:
            while not self._waiting and not self.closed:
                self._changed.wait(0.25)  # Python runs a signal's handler only when the main thread wakes.
            deadline = time.monotonic() + patience
            while len(self._waiting) < min(size, hoped_for()) and not self.closed and time.monotonic() < deadline:
                self._changed.wait(min(patience, LOOK_SECONDS))
            if self.closed:
                return []
            batch, self._waiting = split_batch(self._waiting, size)
            return batch

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
