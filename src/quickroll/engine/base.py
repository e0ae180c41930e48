"""What an engine does, and what it measures."""

import copy
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

from quickroll.core.errors import CallError, QuickrollError, describe
from quickroll.core.policy import Policy, Turn
from quickroll.core.records import Array, Job, Sample
from quickroll.core.simulation import Benchmark
from quickroll.engine.messages import Abort
from quickroll.engine.schedule import ATTEMPTS, JobQueue

HOPELESS = 3 * ATTEMPTS  # Failed calls, with none that worked.


class Engine(ABC):
    """Runs episodes. Its simulators last from one `run` to the next."""

    size: int

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.totals: Counter[str] = Counter()  # "calls", "rows" and the seconds in "policy".
        self.after_call: Callable[[float], None] = lambda seconds: None

    @abstractmethod
    def warm_up(self, jobs: Sequence[Job]) -> None:
        """Start building the scenes of these first jobs, without waiting. Comes before `sample` and `run`.

        Jobs beyond one for each worker are spares, for `sample` to try if the first cannot be set up.
        """

    @abstractmethod
    def change_benchmark(self, benchmark: Benchmark) -> None:
        """To one of the same kind, between runs. `warm_up` comes next."""

    @abstractmethod
    def sample(self) -> Sample: ...

    @abstractmethod
    def run(self, policy: Policy, queue: JobQueue) -> None:
        """Run until `queue` is done. The policy runs on the calling thread, where Ctrl-C can reach it."""

    @abstractmethod
    def close(self) -> None: ...

    def _answers(self, policy: Policy, turns: list[Turn]) -> Sequence[Array | Abort]:
        """If a batch fails, each turn is tried alone, so that one bad row ends no other episode."""
        memories = [copy.deepcopy(turn.memory) for turn in turns] if len(turns) > 1 else []
        try:
            return self._act(policy, turns)
        except QuickrollError:
            raise
        except Exception as error:
            if not memories:
                self.totals["refusals"] += 1
                if self.totals["refusals"] >= HOPELESS and not self.totals["calls"]:
                    raise QuickrollError(f"The policy has failed every call so far: {describe(error)}") from error
                return [
                    Abort(f"The policy {'failed:' if isinstance(error, CallError) else 'raised'} {describe(error)}")
                ]
        for turn, memory in zip(turns, memories, strict=True):
            turn.memory.clear()
            turn.memory.update(memory)
        return [answer for turn in turns for answer in self._answers(policy, [turn])]

    def _act(self, policy: Policy, turns: Sequence[Turn]) -> list[Array]:
        start = time.perf_counter()
        chunks = policy.act(turns)
        seconds = time.perf_counter() - start
        self.totals.update({"calls": 1, "rows": len(turns), "policy": seconds})
        self.after_call(seconds)
        return chunks

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
