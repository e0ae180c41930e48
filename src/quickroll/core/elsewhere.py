"""A policy whose episodes' memories are held by something else, such as another process, which may die."""

import itertools
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any

from quickroll.core.errors import ProcessLostError, QuickrollError
from quickroll.core.notices import Notice, Notify
from quickroll.core.policy import Abort, Policy, Turn
from quickroll.core.records import Array, Key, Outcome


class PolicyElsewhere(Policy):
    """Each episode goes by a number there. If the process dies it is replaced, and its episodes start again."""

    def __init__(self, notify: Notify) -> None:
        super().__init__()
        self._notify = notify
        self._numbers = itertools.count()
        self._first_alive = 0  # Episodes with lower numbers had their memory in a process that died.
        self._ended: deque[int] = deque()
        self._suspects: set[Key] = set()  # They were in a call that killed the process, and are now served alone.
        self._is_closed = False

    @abstractmethod
    def ask(self, turns: Sequence[Turn], numbers: list[int], ended: list[int]) -> list[Array | Abort]:
        """Answer the turns, and forget the episodes that have `ended`. Raises `ProcessLostError`."""

    @abstractmethod
    def revive(self) -> None:
        """Start a new process with the policy loaded."""

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        """For the tools that time a policy on made-up turns. A run calls `answers`."""
        answers = self.answers(turns)
        if any(isinstance(answer, Abort) and answer.blameless for answer in answers):
            answers = [self.answers([turn])[0] for turn in turns]
        if abort := next((answer for answer in answers if isinstance(answer, Abort)), None):
            raise QuickrollError(abort.reason)
        return [answer for answer in answers if not isinstance(answer, Abort)]

    def answers(self, turns: Sequence[Turn]) -> list[Array | Abort]:
        numbers = [turn.memory.setdefault("number", next(self._numbers)) for turn in turns]
        if len(turns) > 1 and (
            min(numbers) < self._first_alive or any(turn.job.key in self._suspects for turn in turns)
        ):
            return [answer for turn in turns for answer in self.answers([turn])]
        if numbers[0] < self._first_alive:
            return [Abort("The process that held this episode's memory died.", lost=True, blameless=True)]
        try:
            return self.ask(turns, numbers, [self._ended.popleft() for _ in range(len(self._ended))])
        except ProcessLostError as error:
            if self._is_closed:
                raise
            self._notify(Notice(f"The policy's process is replaced, and its episodes start again. {error}", "fault"))
            self._suspects.update(turn.job.key for turn in turns)
            self._first_alive = next(self._numbers)
            self.revive()
            return [Abort(str(error), lost=True, blameless=len(turns) > 1)] * len(turns)

    def end_episode(self, memory: dict[str, Any], outcome: Outcome) -> None:
        if "number" in memory:
            self._ended.append(memory["number"])

    def close(self) -> None:
        self._is_closed = True
        super().close()
