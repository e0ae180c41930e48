"""Looking at environments before a run, in a process of their own, since one may crash or hold a renderer."""

import contextlib
import json
import pickle
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from multiprocessing.connection import Connection
from typing import Protocol

from quickroll.benchmarks.gym.portable.making import Recipe
from quickroll.benchmarks.gym.portable.player import Reading
from quickroll.benchmarks.gym.portable.trial import Found, Trial
from quickroll.benchmarks.proxy import hold
from quickroll.interfaces.errors import CallError, ProcessLostError, QuickrollError
from quickroll.process import lifeline
from quickroll.process.children import START_SECONDS, Child
from quickroll.process.portable.entries import described

_timeout = ContextVar[float]("timeout", default=START_SECONDS)


class Environments(Protocol):
    @property
    def python(self) -> str | None: ...

    def names(self) -> Sequence[str]: ...

    def recipe(self, name: str) -> Recipe: ...

    def reading(self) -> Reading: ...


@contextlib.contextmanager
def trials_limited_to(seconds: float) -> Iterator[None]:
    """A benchmark knows only its own flags, so this tells its trials of `--eval.timeout_s`."""
    before = _timeout.set(seconds)
    try:
        yield
    finally:
        _timeout.reset(before)


def survey(benchmark: Environments) -> dict[str, Found]:
    """What a trial finds of each task."""
    return _survey(pickle.dumps(benchmark))


@cache
def _survey(pickled_benchmark: bytes) -> dict[str, Found]:
    """A study asks the same for each of its cells."""
    with contextlib.closing(Child.fresh("it", _try_each_task)) as child:
        child.limit_waits(START_SECONDS)
        child.send(pickled_benchmark)
        try:
            while (found := child.receive()) is None:
                child.limit_waits(_timeout.get())
        except ProcessLostError as error:
            raise QuickrollError(f"The environment does not start: {error}") from None
    return dict(found)


def _try_each_task(parent: Connection) -> None:
    """It sends None for each heartbeat, and then what it has found."""
    benchmark: Environments = pickle.loads(parent.recv())
    lifeline.heartbeat = lambda: parent.send(None)
    found = {}
    try:
        for name in benchmark.names():
            lifeline.heartbeat()
            trial = hold(benchmark.python, Trial, benchmark.recipe(name), benchmark.reading())
            found[name] = trial.run()
            trial.close()
    except QuickrollError as error:
        parent.send(QuickrollError(str(error)))
    except BaseException as error:
        reason = str(error) if isinstance(error, CallError) else described(error)  # A guest has described its own.
        parent.send(QuickrollError(f"The environment {name} does not start: {reason}"))
    else:
        parent.send(json.loads(json.dumps(found)))  # As a guest gives it, with none of the environment's own types.
