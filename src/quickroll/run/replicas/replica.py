"""A replica is a policy that runs in a process of its own, and is replaced if that dies. Both its sides are here."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.bridge import imports
from quickroll.engine.frames import Frames, Layout, new_memory
from quickroll.engine.schedule import ATTEMPTS
from quickroll.interfaces.errors import GPU_FAULT, DeviceError, ProcessLostError, QuickrollError
from quickroll.interfaces.notices import Notice, Notify
from quickroll.interfaces.records import Array, Job, Needs, Outcome
from quickroll.interfaces.runner import (
    Abort,
    ActionRequest,
    LoadContext,
    OutOfProcessRunner,
    PolicyRunner,
    PolicySource,
)
from quickroll.interfaces.spaces import Space
from quickroll.process.children import Child
from quickroll.process.gpus import why_pytorch_lacks_the_gpu

NAME = "A replica of the policy"


class Load(NamedTuple):
    """The parent sends the `EnvSpec` next. The answer is `Loaded`, and notices may come before any answer."""

    source: PolicySource
    context: LoadContext  # The replica fills in its `sample`, `notify` and `memo`.


class Loaded(NamedTuple):
    needs: Needs
    path: str
    batch_size: int
    pads_batches: bool
    actions_per_call: int
    device: str
    one_at_a_time: bool
    files: dict[str, str]
    lacks_its_card: bool

    @classmethod
    def of(cls, policy: PolicyRunner) -> "Loaded":
        return cls(*(getattr(policy, name) for name in cls._fields[:-1]), bool(why_pytorch_lacks_the_gpu()))  # type: ignore[call-arg]


class Call(NamedTuple):
    layout: Layout
    turns: list[tuple[int, Job, bool, Space]]  # The episode's number, its job, and whether it restarts.
    ended: list[int]


class Answers(NamedTuple):
    answers: list[Array | Abort]
    seconds: Counter[str]  # Since the last call, with "cpu" for the replica's CPU time.
    batch_size: int


class Server:
    def __init__(self, parent: Connection, frames: Frames, policy: PolicyRunner | None = None) -> None:
        self._parent, self._frames, self._policy = parent, frames, policy
        self._episodes: dict[int, tuple[Job, dict[str, Any]]] = {}
        self._memo: dict[Any, Any] = {}
        self._cpu = time.process_time()

    def serve(self) -> None:
        with contextlib.suppress(EOFError):
            while True:
                message = self._parent.recv()
                try:
                    self._parent.send(self._load(message) if isinstance(message, Load) else self._answer(message))
                except QuickrollError as error:
                    self._parent.send((DeviceError if isinstance(error, DeviceError) else QuickrollError)(str(error)))

    def _load(self, message: Load) -> Loaded:
        if self._policy:
            self._policy.close()
        self._policy, self._episodes = None, {}
        sample = cache(self._parent.recv)
        self._policy = message.source.load(
            replace(message.context, sample=sample, notify=self._parent.send, memo=self._memo)
        )
        sample()  # Takes it off the pipe, if the policy did not ask for it.
        self._cpu = time.process_time()
        return Loaded.of(self._policy)

    def _answer(self, call: Call) -> Answers:
        assert self._policy
        policy, observations = self._policy, iter(self._frames.read(call.layout))
        for number in self._episodes.keys() & call.ended:
            job, memory = self._episodes.pop(number)
            policy.end_episode(memory, Outcome(job))
        by_key: dict[object, dict[int, ActionRequest]] = {}
        for number, job, restart, action_space in call.turns:
            staged = [policy.stage(next(observations)) for _ in range(policy.needs.history)]
            turn = ActionRequest(job, staged, self._episodes.setdefault(number, (job, {}))[1], restart, action_space)
            by_key.setdefault(policy.batch_key(job), {})[number] = turn
        answers: dict[int, Array | Abort] = {}
        for turns in by_key.values():
            answers |= dict(zip(turns, policy.answers(list(turns.values())), strict=True))
        seconds, policy.seconds = policy.seconds, Counter()
        before, self._cpu = self._cpu, time.process_time()
        seconds.update({"cpu": self._cpu - before})
        return Answers([answers[number] for number, *_ in call.turns], seconds, policy.batch_size)


def _serve_afresh(parent: Connection) -> None:
    imports.process_is_ours = imports.several_families = True
    Server(parent, Frames(parent.recv())).serve()


class ReplicaProcess(NamedTuple):
    child: Child
    frames: Frames

    @classmethod
    def fresh(cls, environment: Mapping[str, str], folder: Path) -> "ReplicaProcess":
        """Start a new interpreter, which will load the policy for itself."""
        frames = Frames(new_memory())
        child = Child.fresh(NAME, _serve_afresh, environment, folder, [frames.descriptor])
        child.send(frames.descriptor)
        return cls(child, frames)

    @classmethod
    def forked(cls, policy: PolicyRunner, notices: "Relay") -> "ReplicaProcess":
        """Fork a copy of this process, which shares the memory pages of the loaded weights with it."""
        frames = Frames(new_memory())

        def serve(parent: Connection) -> None:
            notices.target = parent.send
            Server(parent, frames, policy).serve()

        return cls(Child.forked(NAME, serve, [frames.descriptor]), frames)

    @property
    def is_alive(self) -> bool:
        """Whether an idle replica still runs. It sends nothing unasked, so any word is that of its death."""
        return not (self.child.is_closed or self.child.has_word())

    def receive(self, notify: Notify) -> Any:
        try:
            while isinstance(message := self.child.receive(), Notice):
                notify(message)
        except ProcessLostError:
            self.close()
            raise
        return message

    def begin_loading(self, source: PolicySource, context: LoadContext) -> None:
        self.child.send(Load(source, replace(context, sample=None, notify=None, memo={})))  # type: ignore[arg-type]

    def close(self) -> None:
        self.child.close()
        self.frames.close()


class Relay:
    """A `Notify` whose target can change, so that a forked policy's notices go to its parent."""

    def __init__(self, target: Notify) -> None:
        self.target = target

    def __call__(self, notice: Notice) -> None:
        self.target(notice)


class Replica(OutOfProcessRunner):
    """A policy in a `ReplicaProcess`. If that dies, `restart` returns a new one that has the policy loaded."""

    lacks_its_card: bool

    def __init__(
        self, process: ReplicaProcess, loaded: Loaded, restart: Callable[[], ReplicaProcess], notify: Notify
    ) -> None:
        super().__init__(notify)
        vars(self).update(loaded._asdict())
        self.process, self._restart = process, restart

    def ask(self, turns: Sequence[ActionRequest], numbers: list[int], ended: list[int]) -> list[Array | Abort]:
        layout = self.process.frames.write([observation for turn in turns for observation in turn.observations])
        rows = [
            (number, turn.job, turn.restart, turn.action_space) for number, turn in zip(numbers, turns, strict=True)
        ]
        self.process.child.send(Call(layout, rows, ended))
        reply: Answers = self.process.receive(self._notify)
        self.seconds.update(reply.seconds)
        self.batch_size = reply.batch_size
        return reply.answers

    def revive(self) -> None:
        self.process = self._restart()
        if self._is_closed:  # The run was stopped meanwhile.
            self.process.close()


class CardReplica(Replica):
    """A replica on a GPU. If the card fails for good it is retired, and its `peers` play its episodes.

    That is so when it cannot be started again, or is lost `ATTEMPTS` times without finishing an episode.
    """

    peers: Sequence["CardReplica"] = ()  # All of the run's replicas, with this one.
    _losses = 0
    _is_cards_fault = False  # Of the loss at hand.

    def ask(self, turns: Sequence[ActionRequest], numbers: list[int], ended: list[int]) -> list[Array | Abort]:
        self._is_cards_fault = False
        try:
            return super().ask(turns, numbers, ended)
        except DeviceError as error:  # CUDA's errors last as long as the process, but the card itself may be sound.
            self._is_cards_fault = True
            self.process.close()
            raise ProcessLostError(str(error).partition("\n")[0]) from None

    def answers(self, turns: Sequence[ActionRequest]) -> list[Array | Abort]:
        return [self._sent_back()] * len(turns) if self.is_retired else super().answers(turns)

    def end_episode(self, memory: dict[str, Any], outcome: Outcome) -> None:
        if outcome.error is None:
            self._losses = 0
        super().end_episode(memory, outcome)

    def recover(self, loss: str, blameless: bool) -> Abort:
        self._losses += 1
        is_cards_fault = self._is_cards_fault or bool(GPU_FAULT.search(loss))
        # An episode may be what crashes it. The last replica therefore stays until that one has ended in an error.
        if self._losses < (ATTEMPTS if is_cards_fault or self._has_help() else 2 * ATTEMPTS):
            try:
                return super().recover(loss, blameless or is_cards_fault)
            except QuickrollError as error:
                loss = f"It does not start again: {error}"
        self.retire(loss)
        return self._sent_back()

    def retire(self, reason: str) -> None:
        """Raises if it was the last."""
        self.is_retired = True
        self.process.close()
        if not self._has_help():
            raise DeviceError(
                f"No working GPU is left for the policy. The last replica was on GPU {self.card}. {reason}\n"
                "The finished episodes are stored. Check the GPUs with `nvidia-smi`, then run the same command again."
            )
        self._notify(Notice(f"The replica on GPU {self.card} is retired, and the others go on. {reason}", "fault"))

    def _has_help(self) -> bool:
        return any(not peer.is_retired for peer in self.peers if peer is not self)

    def _sent_back(self) -> Abort:
        return Abort(f"The replica on GPU {self.card} has failed.", lost=True, blameless=True)
