"""Adding up where the time goes."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def timed(seconds: MutableMapping[str, Any], phase: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds[phase] = seconds.get(phase, 0) + time.perf_counter() - start


class _StartUp(threading.local):
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}


_start_up = _StartUp()


@contextmanager
def start_up_phase(name: str) -> Iterator[None]:
    """Book this thread's time under `name`, without that of the phases inside it."""
    seconds, start = _start_up.seconds, time.perf_counter()
    booked = sum(seconds.values())
    try:
        yield
    finally:
        inside = sum(seconds.values()) - booked
        seconds[name] = seconds.get(name, 0) + time.perf_counter() - start - inside


def take_start_up_phases() -> dict[str, float]:
    """The seconds that this thread has booked since it last asked."""
    seconds, _start_up.seconds = _start_up.seconds, {}
    return seconds


def time_covered(spans: Iterable[tuple[float, float]]) -> float:
    """Seconds inside at least one of these (start, end) spans."""
    covered = reached = 0.0
    for start, end in sorted(spans):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def repeating(action: Callable[[], None], interval: float) -> Iterator[None]:
    """Do `action` on another thread, every `interval` seconds."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(interval):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
