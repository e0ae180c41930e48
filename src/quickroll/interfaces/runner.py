"""How the engine sees a policy: a source that is cheap to make, and the runner that it loads."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from quickroll.interfaces.errors import (
    CallError,
    LostError,
    ProcessLostError,
    QuickrollError,
    describe,
    require_working_gpu,
    retry_by_rows,
)
from quickroll.interfaces.notices import Notice, Notify, condition
from quickroll.interfaces.records import Array, EnvSpec, Job, Key, Needs, Observation, Outcome
from quickroll.interfaces.simulation import Benchmark
from quickroll.interfaces.spaces import Space

NOISE = "noise"  # The key of an episode's random number generators in its memory.
USUAL_ROWS = 32  # Of a batch on an accelerator. A larger one gains little, and costs more when it is not full.


@dataclass(frozen=True, eq=False)
class ActionRequest:
    """An episode that is waiting for actions."""

    job: Job
    observations: Sequence[Any]  # The last `history` steps', oldest first, as `stage` returned them.
    memory: dict[str, Any] = field(default_factory=dict)  # The policy's own, for as long as the episode runs.
    restart: bool = False  # The benchmark wants the policy to forget the episode so far.
    action_space: Space = field(default_factory=dict)  # Of this episode's own task.


class Abort(NamedTuple):
    """The answer to a request that ends its episode in an error."""

    reason: str
    lost: bool = False  # A process or a connection was lost, so the episode is tried again.
    blameless: bool = False  # It is tried again, and this does not count as one of its attempts.


class PolicyRunner(ABC):
    """A loaded policy. Whatever it remembers of an episode, it keeps in the turn's `memory`."""

    needs: Needs
    path: str  # How it is run and why, in words.
    batch_size = 1  # The most turns for one call. It may shrink during a run.
    pads_batches = False  # Each call is filled up to `batch_size` rows, since rounding depends on a batch's shape.
    actions_per_call = 0  # 0 if it is not known.
    concurrency = 1  # How many calls may be under way at once.
    device = "cpu"
    card = 0  # Which one, where there are several.
    one_at_a_time = False  # It keeps an episode's memory in itself, so episodes cannot take turns.
    is_self_contained = False  # It plays one episode at a time, and forks of it may play side by side.
    is_retired = False  # Its card has failed for good. It sends every episode back unblamed, so give it no more.

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()  # Named parts of the time spent in `act`.
        self.borrowed = ExitStack()  # Given back by `close`.
        self.files: dict[str, str] = {}  # If it is not verified, the hashes of those that it was seen to load.

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        """One chunk of shape (steps, action size) for each turn, in order.

        There is at least one turn. The observations are valid only during the call. A `QuickrollError`
        stops the run. After any other exception each turn is tried alone, with its memory as it was, to find the
        one that is to blame. A runner that has its own `answers`, or whose actions the workers choose, needs none.
        """
        raise NotImplementedError

    def answers(self, turns: Sequence[ActionRequest]) -> list[Array | Abort]:
        """Call `act`. If a batch fails, each turn is tried alone."""
        for turn in turns:
            if turn.restart:
                self.restart(turn.memory)
        memories = [copy.deepcopy(turn.memory) for turn in turns] if len(turns) > 1 else []
        try:
            return list(self.act(turns))
        except (QuickrollError, KeyboardInterrupt):
            raise
        except BaseException as error:  # Such as `SystemExit`, or asyncio's `CancelledError`.
            verb = "failed:" if isinstance(error, CallError) else "raised"
            abort = Abort(f"The policy {verb} {describe(error)}", lost=isinstance(error, LostError))
        if abort.lost or not memories:
            require_working_gpu(abort.reason)
            return [abort] * len(turns)
        for turn, memory in zip(turns, memories, strict=True):
            turn.memory.clear()
            turn.memory.update(memory)
        return retry_by_rows(
            abort.reason,
            turns,
            alone=lambda turn: self.answers([replace(turn, restart=False)])[0],
            has_failed=lambda answer: isinstance(answer, Abort) and not answer.lost,
            as_error=Abort,
        )

    def restart(self, memory: dict[str, Any]) -> None:
        """Forget what the episode has shown so far. Its stream of random numbers goes on."""
        for name in memory.keys() - {NOISE}:
            del memory[name]

    def stage(self, observation: Observation) -> Any:
        """Get an observation ready as it arrives, on another thread, while `act` may be running."""
        return observation

    def end_episode(self, memory: dict[str, Any], outcome: Outcome) -> None:  # noqa: B027
        """Let go of what is in a turn's `memory`. Called on any thread, and not for an episode that a stop cuts off."""

    def batch_key(self, job: Job) -> Hashable:
        """Only turns with equal keys share a call."""
        return None

    def time_a_batch(self, turns: Sequence[ActionRequest]) -> float | None:
        """Seconds for these made-up turns in one call, whatever `batch_size` is. None if it cannot batch."""
        return None

    def close(self) -> None:
        self.borrowed.close()


def reloaded(before: Mapping[str, str], now: Mapping[str, str], resume: bool, notify: Notify) -> None:
    """Refuse to go on with a policy that has loaded other `files` than it did for earlier episodes."""
    if not (changed := sorted(path for path in now if before.get(path, now[path]) != now[path])):
        return
    if not resume:
        raise QuickrollError(
            f"The policy was loaded again, and {changed[0]}, which it reads, has changed since earlier episodes. Those "
            "are stored. If the change cannot affect it, continue with --resume=true. Otherwise start again with "
            "--overwrite=true, on a copy if training goes on."
        )
    notify(condition(f"The policy reads {Path(changed[0]).name}, which changed between episodes.", "reuse"))


class OutOfProcessRunner(PolicyRunner):
    """A policy whose episodes' memories are held by something else, such as another process.

    Each episode goes by a number there. If the process dies it is replaced, and its episodes start again.
    """

    def __init__(self, notify: Notify) -> None:
        super().__init__()
        self._notify = notify
        self._numbers = itertools.count()
        self._first_alive = 0  # Episodes with lower numbers had their memory in a process that died.
        self._ended: deque[int] = deque()
        self._suspects: set[Key] = set()  # They were in a call that killed the process, and are now served alone.
        self._is_closed = False

    @abstractmethod
    def ask(self, turns: Sequence[ActionRequest], numbers: list[int], ended: list[int]) -> list[Array | Abort]:
        """Answer the turns, and forget the episodes that have `ended`. Raises `ProcessLostError`."""

    @abstractmethod
    def revive(self) -> None:
        """Start a new process with the policy loaded."""

    def answers(self, turns: Sequence[ActionRequest]) -> list[Array | Abort]:
        numbers = [turn.memory.setdefault("number", next(self._numbers)) for turn in turns]
        if len(turns) > 1 and (
            min(numbers) < self._first_alive or any(turn.job.key in self._suspects for turn in turns)
        ):
            return [answer for turn in turns for answer in self.answers([turn])]
        if numbers[0] < self._first_alive:
            return [Abort("The process that held this episode's memory died.", lost=True, blameless=True)]
        try:
            answers = self.ask(turns, numbers, [self._ended.popleft() for _ in range(len(self._ended))])
        except ProcessLostError as error:
            if self._is_closed:
                raise
            self._suspects.update(turn.job.key for turn in turns)
            self._first_alive = next(self._numbers)
            return [self.recover(str(error), blameless=len(turns) > 1)] * len(turns)
        for abort in (answer for answer in answers if isinstance(answer, Abort) and not answer.blameless):
            require_working_gpu(abort.reason)
        return answers

    def recover(self, loss: str, blameless: bool) -> Abort:
        """Replace the process that was lost during a call, and return the answer to that call's turns."""
        self._notify(Notice(f"The policy's process is replaced, and its episodes start again. {loss}", "fault"))
        self.revive()
        return Abort(loss, lost=True, blameless=blameless)

    def end_episode(self, memory: dict[str, Any], outcome: Outcome) -> None:
        if "number" in memory:
            self._ended.append(memory["number"])

    def close(self) -> None:
        self._is_closed = True
        super().close()


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """What a run's settings say of how a policy is loaded. It is plain data, which can go to another machine."""

    batch_size: int = 0  # 0 is automatic.
    threads: int = 1
    tf32: bool | None = True
    latency: int = 0  # Steps. The workers delay the actions, so only a policy that allows for that reads it.
    wanted_later: frozenset[str] = frozenset()  # The hashes of other weights that are worth keeping loaded.
    logs: Path | None = None  # The folder for the prints of a policy in another process.
    timeout: float | None = None  # Seconds after which such a process counts as hung.
    allow_mismatch: bool = False
    resume: bool = False  # The user vouches that the policy is the same, so a server may be restarted.
    rows: int = 0  # The size of a checkpoint's batches. With 0 it is `batch_size`, or a row for each worker.


@dataclass(frozen=True)
class LoadContext(ModelOptions):
    benchmark: Benchmark
    sample: Callable[[], EnvSpec]  # Waits for the first simulator, so call it as late as possible.
    workers: int
    notify: Notify
    memo: dict[Hashable, Any] = field(default_factory=dict)  # What earlier loads of the session left for this one.
    renderer_gigabytes: float = 0  # What the renderers are yet to take of the memory of the model's card.


class PolicySource(ABC):
    """A policy that is known but not loaded. Making one imports nothing heavy."""

    name: str
    gigabytes = 0.0  # A rough guess at the main memory that it takes at the peak of loading.
    weights_gigabytes = 0.0  # The size of its weights' files, if that is known.
    batches = True  # Whether more simulators could fill a larger batch.
    device = ""  # Where it asks to run, as PyTorch writes it.
    # Why it could change without its experiment changing. One that hashes all that it loads sets this to "".
    unverifiable = "the policy does not show what it loads"
    replicas: Literal["never", "on request", "automatic"] = "never"  # Whether it can run in several processes.

    @abstractmethod
    def experiment(self) -> dict[str, Any]:
        """All about it that can change a score, as JSON data."""

    @property
    def card(self) -> int:
        index = self.device.partition("cuda:")[2]
        return int(index) if index.isdecimal() else 0

    @property
    def is_pinned_to_a_card(self) -> bool:
        """Whether the user named one card, as in `--policy.device=cuda:1`."""
        return ":" in self.device

    def on_its_own_card(self) -> "PolicySource":
        """The same policy, for a process that sees only the card that it should run on."""
        return self

    def details(self) -> dict[str, Any]:
        """More of the experiment, which older folders did not record."""
        return {}

    def source_hash(self) -> str | None:
        """Of code that tells of some changes to the policy, but not of all."""
        return None

    @abstractmethod
    def load(self, context: LoadContext) -> PolicyRunner:
        """Load it and check that it fits the benchmark."""

    def check(self, benchmark: Benchmark, sample: Callable[[], EnvSpec | None]) -> None:  # noqa: B027
        """Refuse what `load` would, as far as that shows without the weights."""

    def download(self, notify: Notify) -> None:  # noqa: B027
        """Fetch all else that `load` would, for a machine that shares this one's files and has no network."""

    def locating_flags(self) -> dict[str, str]:
        """The `--policy.*` flags that find this very policy again, from any working folder."""
        return {}

    def origin(self) -> dict[str, str]:
        """The Hub repository and commit that it came from, if any."""
        return {}
