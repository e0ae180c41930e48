"""How many episodes to keep under way, so that neither the policy nor the cores wait for the other.

For example, if a call takes 100 ms and a chunk of steps 50 ms, each core needs five episodes: while it steps one, the
others are in a forward pass or are waiting for the next.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import NamedTuple

from quickroll.interfaces.errors import MAX_PARALLEL
from quickroll.interfaces.runner import USUAL_ROWS, PolicyRunner

BUSY = 0.92  # The share of the time at which a side counts as full.
WORTH_ADDING = 1.15  # More episodes cost memory, so they must promise this much more speed.
WINDOW_SECONDS = 0.25
REMEMBERED = 32  # Calls and chunks.
FIRST_PATIENCE_SECONDS = 10  # How long the first batch on a CPU waits for the other workers to start.


class Headroom(NamedTuple):
    workers: float  # How many more would fit. It is negative when the reserve has been broken into.
    of: str


class Capacity(NamedTuple):
    """What a machine allows an engine."""

    episodes: int  # Under way at the start.
    cores: int = 1
    most_workers: int = MAX_PARALLEL  # Further episodes share these workers' processes.
    fixed_by: str = ""  # Why there can be no more episodes under way, if there cannot.
    takes_turns: bool = False  # The model computes on the simulators' cores, so it waits for a full batch.
    headroom: Callable[[], Headroom] = lambda: Headroom(math.inf, "")


class Lap(NamedTuple):
    """An episode's time from its start or one observation until its next observation or its end."""

    seconds: float
    stepping: float  # The part in which its worker was at it.
    cpu: float  # Of that part. It is more if the renderer has several threads.
    had_a_call: bool
    is_last: bool


@dataclass
class Window:
    """The work done since the latest decision."""

    began: float
    policy_cpu: float  # When it began.
    rows: int = 0
    calls: int = 0
    in_calls: float = 0  # Seconds.
    # These cover only the laps that have ended. The clock would also count the unfinished ones, as if they were idle.
    lapped: float = 0
    stepping: float = 0
    laps_with_a_call: int = 0


def episodes_needed(chunk: float, call: float, cores: int, rows: int, row_cpu: float) -> float:
    """Little's law. An episode steps for `chunk` seconds, waits for the call under way, and then has its own.

    For `row_cpu` seconds of its call it keeps a core busy, so no other episode has to stand in for it.
    """
    rows_a_second = min(cores / (chunk + row_cpu), rows / call)
    return rows_a_second * (chunk + 2 * call - row_cpu)


class Pacer:
    """Watches one run, and raises `wanted` for as long as both sides have time to spare."""

    def __init__(self, capacity: Capacity, replicas: Sequence[PolicyRunner]) -> None:
        self._capacity, self._replicas = capacity, replicas
        self._least, self._fixed_by = capacity.episodes, capacity.fixed_by
        if replicas[0].one_at_a_time:
            self._least, self._fixed_by = len(replicas), "the policy plays one at a time"
        self._chunks: deque[float] = deque(maxlen=REMEMBERED)  # The seconds of the latest ones.
        self._calls: deque[float] = deque(maxlen=REMEMBERED)
        self._window = Window(time.monotonic(), self._policy_cpu())
        self.wanted = self._least
        self.patience = self._patience(self.wanted)  # The seconds for which a call waits for a fuller batch.
        self.most_under_way = 0
        self.held_by = ""  # Why there were fewer than it wanted, if there were.

    def room_in(self, worker: int) -> int:
        """How many episodes this worker should hold."""
        workers = self._capacity.most_workers
        return len(range(worker, self.wanted, workers)) if worker < workers else 0

    def note_call(self, seconds: float, rows: int) -> None:
        self._calls.append(seconds)
        self._window.rows += rows
        self._window.calls += 1
        self._window.in_calls += seconds

    def note_lap(self, lap: Lap) -> None:
        self._window.lapped += lap.seconds
        self._window.stepping += max(lap.stepping, lap.cpu)
        self._window.laps_with_a_call += lap.had_a_call
        if lap.had_a_call and not lap.is_last:
            self._chunks.append(lap.stepping)

    def look(self, under_way: int, is_settled: bool) -> None:
        """`is_settled` means that the episodes which were added last have taken their memory."""
        self.most_under_way = max(self.most_under_way, under_way)
        self.patience = self._patience(under_way)
        window = self._window
        has_seen_enough = window.calls >= 2 and window.laps_with_a_call and self._chunks
        if time.monotonic() - window.began < WINDOW_SECONDS or not has_seen_enough:
            return
        needed = self._needed(min(under_way, self.wanted))
        self._window = Window(time.monotonic(), self._policy_cpu())
        if self._fixed_by or under_way < self.wanted:
            if under_way == self.most_under_way:
                self.held_by = (self._fixed_by or "the run had no more") if needed > under_way else ""
        elif needed > self.wanted or self.wanted > self._least:
            room = self._capacity.headroom()
            if needed > self.wanted:
                self.held_by = f"{room.of} held no more" if room.workers < 1 else ""
            if room.workers < 0:
                self.wanted = max(self._least, self.wanted - 1)
            elif is_settled:
                step = min(max(3 * self.wanted, self._capacity.cores), room.workers)
                self.wanted = int(min(needed, self.wanted + step, MAX_PARALLEL))

    def hold(self, episodes: int, because: str) -> None:
        """Keep at most this many from now on."""
        self._least = self.wanted = min(self.wanted, episodes)
        self.held_by = self._fixed_by = because

    def _needed(self, present: int) -> int:
        window, cores = self._window, self._capacity.cores
        chunk, call = mean(self._chunks), median(self._calls.copy())  # A first call may compile for minutes.
        rows = sum(min(replica.batch_size, USUAL_ROWS) * replica.concurrency for replica in self._replicas)
        policy_cpu = self._policy_cpu() - window.policy_cpu
        on_the_cores = window.stepping + window.laps_with_a_call * policy_cpu / window.rows
        if present * max(on_the_cores / cores, window.laps_with_a_call * call / rows) > BUSY * window.lapped:
            return present
        # A full batch would share a call's CPU time, which may be only a driver's spinning.
        row_cpu = call * min(1, policy_cpu / window.in_calls) / self._replicas[0].batch_size
        needed = episodes_needed(chunk, call, cores, rows, row_cpu)
        if needed < WORTH_ADDING * present:
            return present
        workers = self._capacity.most_workers  # An episode cannot move to an idle worker.
        return workers * math.ceil(needed / workers) if needed > workers else math.ceil(needed)

    def _patience(self, under_way: int) -> float:
        """Waiting pays only if all episodes can step in less time than a second call would take."""
        calls = self._calls.copy()
        if self._capacity.takes_turns:
            return median(calls) if calls else FIRST_PATIENCE_SECONDS
        if not (calls and self._chunks):
            return 0
        all_stepping = math.ceil(under_way / self._capacity.cores) * median(self._chunks)
        return min(calls) / 2 if all_stepping < min(calls) / 2 else 0

    def _policy_cpu(self) -> float:
        return time.process_time() + sum(replica.seconds["cpu"] for replica in self._replicas)
