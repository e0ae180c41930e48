"""The program that a replica runs: it holds one copy of a policy, and answers its parent's calls."""

import contextlib
import sys
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from quickroll.bridge import imports
from quickroll.core.errors import QuickrollError
from quickroll.core.policy import Abort, LoadContext, Policy, PolicySource, Turn
from quickroll.core.records import Array, Job, Needs, Outcome
from quickroll.core.spaces import Space
from quickroll.engine.frames import Frames, Layout
from quickroll.engine.messages import Fatal
from quickroll.process.lifeline import die_with_parent


class Load(NamedTuple):
    """The parent sends the `Sample` next. The answer is `Loaded`, and notices may come before any answer."""

    source: PolicySource
    context: LoadContext  # The replica fills in its `sample`, `notify` and `memo`.


class Loaded(NamedTuple):
    needs: Needs
    path: str
    batch_size: int
    actions_per_call: int
    device: str
    one_at_a_time: bool

    @classmethod
    def of(cls, policy: Policy) -> "Loaded":
        return cls(*(getattr(policy, name) for name in cls._fields))


class Call(NamedTuple):
    layout: Layout
    turns: list[tuple[int, Job, bool, Space]]  # The episode's number, its job, and whether it restarts.
    ended: list[int]


class Answers(NamedTuple):
    answers: list[Array | Abort]
    seconds: Counter[str]  # Since the last call, with "cpu" for the replica's CPU time.
    batch_size: int


class Server:
    def __init__(self, parent: Connection, frames: Frames, policy: Policy | None = None) -> None:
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
                    self._parent.send(Fatal(str(error)))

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
        by_key: dict[object, dict[int, Turn]] = {}
        for number, job, restart, action_space in call.turns:
            staged = [policy.stage(next(observations)) for _ in range(policy.needs.history)]
            turn = Turn(job, staged, self._episodes.setdefault(number, (job, {}))[1], restart, action_space)
            by_key.setdefault(policy.batch_key(job), {})[number] = turn
        answers: dict[int, Array | Abort] = {}
        for turns in by_key.values():
            answers |= dict(zip(turns, policy.answers(list(turns.values())), strict=True))
        seconds, policy.seconds = policy.seconds, Counter()
        before, self._cpu = self._cpu, time.process_time()
        seconds.update({"cpu": self._cpu - before})
        return Answers([answers[number] for number, *_ in call.turns], seconds, policy.batch_size)


if __name__ == "__main__":
    die_with_parent()
    imports.process_is_ours = imports.several_families = True
    # Imported under its real name, because the parent cannot unpickle messages whose classes are in `__main__`.
    from quickroll.run.replicas import program

    program.Server(Connection(int(sys.argv[1])), Frames(int(sys.argv[2]))).serve()
