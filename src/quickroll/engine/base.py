"""What an engine does, and what it measures."""

import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from quickroll.engine.pacing import Capacity, Pacer
from quickroll.engine.schedule import JobQueue
from quickroll.engine.watchdog import Watchdog
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notify
from quickroll.interfaces.records import Array, EnvSpec, Job
from quickroll.interfaces.runner import Abort, ActionRequest, PolicyRunner
from quickroll.interfaces.simulation import Benchmark

HOPELESS = 9  # Failed calls, with none that worked.


class Engine(ABC):
    """Runs episodes. Its simulators last from one `run` to the next."""

    def __init__(self, benchmark: Benchmark, size: int, timeout: float) -> None:
        self.benchmark, self._timeout = benchmark, timeout
        self.size = size  # The workers that it starts with.
        self._counting = threading.Lock()
        self._last_refusal = ""
        self.start_afresh(lambda notice: None, Capacity(size))

    def start_afresh(self, notify: Notify, capacity: Capacity) -> None:
        """Begin a new run's measurements, and send its notices to `notify`."""
        self.notify, self.watchdog = notify, Watchdog(self._timeout, notify)
        self.totals: Counter[str] = Counter()  # "calls", "rows" and the seconds in "policy".
        self.capacity = capacity
        self.pacer: Pacer | None = None
        self.after_call: Callable[[PolicyRunner, float], None] = lambda replica, seconds: None

    @abstractmethod
    def warm_up(self, jobs: Sequence[Job], spares: Sequence[Job] = ()) -> None:
        """Start building the scenes of these first jobs, without waiting. Comes before `sample` and `run`.

        `sample` tries the spares if the first job cannot be set up, since only that episode may be broken.
        """

    @abstractmethod
    def change_benchmark(self, benchmark: Benchmark) -> None:
        """To one of the same kind, between runs. `warm_up` comes next."""

    @abstractmethod
    def sample(self) -> EnvSpec: ...

    @abstractmethod
    def run(self, replicas: Sequence[PolicyRunner], queue: JobQueue) -> None:
        """Run until `queue` is done. Worker i keeps to replica i mod M.

        The first replica is called on the calling thread, where Ctrl-C and a debugger can reach it.
        """

    @abstractmethod
    def close(self) -> None: ...

    def simulators_cpu(self) -> float:
        """The CPU seconds that its worker processes have used so far."""
        return 0

    def _answers(self, replica: PolicyRunner, turns: list[ActionRequest]) -> list[Array | Abort]:
        # Before the call, so that the stop takes the place of no episode's error.
        if self.totals["refusals"] >= HOPELESS and not self.totals["calls"]:
            raise QuickrollError(f"The policy has failed every call so far. {self._last_refusal}")
        start = time.perf_counter()
        with self.watchdog.watching():
            answers = replica.answers(turns)
        seconds = time.perf_counter() - start
        refusals = [answer for answer in answers if isinstance(answer, Abort)]
        with self._counting:
            for refusal in refusals:
                if not refusal.blameless:
                    self.totals["refusals"] += 1
                    self._last_refusal = refusal.reason
            if len(refusals) < len(answers):
                self.totals.update({"calls": 1, "rows": len(turns), "policy": seconds})
        if self.pacer:
            self.pacer.note_call(seconds, len(turns))
        self.after_call(replica, seconds)
        return answers


def cannot_start(reason: object) -> QuickrollError:
    return QuickrollError(f"The simulator does not start: {reason}\n`quickroll doctor` checks the install.")
