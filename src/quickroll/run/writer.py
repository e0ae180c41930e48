"""A thread for the disk, so that a slow one holds up no observation."""

import queue
import threading
from collections.abc import Callable

LONGEST_QUEUE = 256  # Past this, waiting is better than holding yet more that a kill would lose.


class Writer[T]:
    """Hands `write` all that has come since its last call. Its failure is raised by the next `put` or `close`."""

    def __init__(self, write: Callable[[list[T]], None]) -> None:
        self._write = write
        self._queue: queue.Queue[T | None] = queue.Queue(LONGEST_QUEUE)
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def put(self, item: T) -> None:
        if self._failure:
            raise self._failure
        self._queue.put(item)

    def close(self) -> None:
        """Returns when all is written."""
        if self._thread.is_alive():
            self._queue.put(None)
            self._thread.join()
        if self._failure:
            raise self._failure

    def _work(self) -> None:
        while True:
            taken = [self._queue.get(), *(self._queue.get() for _ in range(self._queue.qsize()))]
            items = [item for item in taken if item is not None]
            try:
                if items and not self._failure:
                    self._write(items)
            except Exception as error:
                self._failure = error
            if len(items) < len(taken):
                return
