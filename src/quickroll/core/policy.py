"""The interfaces that a policy implements."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from quickroll.core.notices import Notify
from quickroll.core.records import Array, Job, Needs, Observation, Outcome, Sample
from quickroll.core.simulation import Benchmark


@dataclass(frozen=True, eq=False)
class Turn:
    """An episode that is waiting for actions."""

    job: Job
    observations: Sequence[Any]  # The last `history` steps', oldest first, as `stage` returned them.
    memory: dict[str, Any] = field(default_factory=dict)  # The policy's own, for as long as the episode runs.


class Policy(ABC):
    """A loaded policy. Whatever it remembers of an episode, it keeps in the turn's `memory`."""

    needs: Needs
    path: str  # How it is run and why, in words.
    batch_size = 1  # The most turns for one call. It may shrink during a run.
    actions_per_call = 0  # 0 if it is not known.
    concurrency = 1  # How many calls may be under way at once.
    device = "cpu"
    card = 0  # Which one, where there are several.

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()  # Named parts of the time spent in `act`.
        self.borrowed = ExitStack()  # Given back by `close`.

    @abstractmethod
    def act(self, turns: Sequence[Turn]) -> list[Array]:
        """One chunk of shape (steps, action size) for each turn, in order.

        There is at least one turn. The observations are valid only during the call. A `QuickrollError`
        stops the run. After any other exception each turn is tried alone, with its memory as it was.
        """

    def stage(self, observation: Observation) -> Any:
        """Get an observation ready as it arrives, on another thread, while `act` may be running."""
        return observation

    def end_episode(self, memory: dict[str, Any], outcome: Outcome) -> None:  # noqa: B027
        """Let go of what is in a turn's `memory`. Called on any thread, and not for an episode that a stop cuts off."""

    def batch_key(self, job: Job) -> Hashable:
        """Only turns with equal keys share a call."""
        return None

    def time_a_batch(self, turns: Sequence[Turn]) -> float | None:
        """Seconds for these made-up turns in one call, whatever `batch_size` is. None if it cannot batch."""
        return None

    def close(self) -> None:
        self.borrowed.close()


class ModelOptions(NamedTuple):
    batch_size: int
    threads: int
    tf32: bool | None
    latency: int = 0


@dataclass(frozen=True)
class LoadContext:
    benchmark: Benchmark
    sample: Callable[[], Sample]  # Waits for the first simulator, so call it as late as possible.
    workers: int
    batch_size: int  # 0 is automatic.
    threads: int
    notify: Notify
    tf32: bool | None = True
    memo: dict[Hashable, Any] = field(default_factory=dict)  # What earlier loads of the session left for this one.
    latency: int = 0  # Steps. The workers delay the actions, so only a policy that allows for that reads it.


class PolicySource(ABC):
    """A policy that is known but not loaded. Making one imports nothing heavy."""

    name: str
    gigabytes = 0.0  # A rough guess at the memory it takes once loaded.
    batches = True  # Whether more simulators could fill a larger batch.
    device = ""  # Where it asks to run, as PyTorch writes it.
    unverifiable = ""  # Why it could change without its experiment changing, if it could.

    @abstractmethod
    def experiment(self) -> dict[str, Any]:
        """All about it that can change a score, as JSON data."""

    @property
    def card(self) -> int:
        index = self.device.partition("cuda:")[2]
        return int(index) if index.isdecimal() else 0

    def details(self) -> dict[str, Any]:
        """More of the experiment, which older folders did not record."""
        return {}

    @abstractmethod
    def load(self, context: LoadContext) -> Policy:
        """Load it and check that it fits the benchmark."""

    def check(self, benchmark: Benchmark, sample: Callable[[], Sample | None]) -> None:  # noqa: B027
        """Refuse what `load` would, as far as that shows without the weights."""

    def locating_flags(self) -> dict[str, str]:
        """The `--policy.*` flags that find this very policy again, from any working folder."""
        return {}

    def origin(self) -> dict[str, str]:
        """The Hub repository and commit that it came from, if any."""
        return {}
