"""A `Benchmark` that `--env.entry` names or that `evaluate` is given. Each process loads it for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from quickroll.benchmarks.gym.benchmark import UNVERIFIABLE
from quickroll.benchmarks.gym.objects import InMemory
from quickroll.interfaces.records import Task
from quickroll.interfaces.simulation import Benchmark, Simulator, with_its_methods
from quickroll.process.portable.entries import Entry, imported
from quickroll.settings.decoding import decode

FORWARDED = {name for name in vars(Benchmark) if name[0] != "_"} - {"task", "experiment", "unverified_reason"}


def loaded(origin: Entry | InMemory) -> Any:
    if isinstance(origin, InMemory):
        return origin.load()
    with imported(origin) as thing:
        return thing


def decoded(kind: type[Benchmark], flags: Mapping[str, Any]) -> Benchmark:
    """Add the flags that it implies. As in `decode`, a null counts as given only for a flag that can be null."""
    benchmark = with_its_methods(decode(kind, flags, "env."))
    given = {name for name, value in flags.items() if value is not None or getattr(benchmark, name) is None}
    implied = {name: value for name, value in benchmark.implied_flags().items() if name not in given}
    return replace(benchmark, **implied) if implied else benchmark


def is_benchmark(thing: Any) -> bool:
    return issubclass(thing if isinstance(thing, type) else type(thing), Benchmark)


@dataclass(frozen=True, kw_only=True)
class UserBenchmark(Benchmark):
    entry: str
    origin: Entry | InMemory
    flags: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_own"}

    @cached_property
    def _own(self) -> Benchmark:
        thing = loaded(self.origin)
        if isinstance(thing, type):
            return decoded(thing, self.flags)
        typed = decode(type(thing), self.flags, "env.") if self.flags else with_its_methods(thing)
        return replace(thing, **{name: getattr(typed, name) for name in self.flags})  # type: ignore[no-any-return]

    def __getattribute__(self, name: str) -> Any:
        return getattr(self._own, name) if name in FORWARDED else super().__getattribute__(name)

    def tasks(self) -> list[Task]:
        return self._own.tasks()

    def simulator(self, task: Task) -> Simulator:
        return self._own.simulator(task)

    def experiment(self) -> dict[str, Any]:
        return self._own.experiment() | {"entry": str(self.entry)}

    def unverified_reason(self) -> str:
        return UNVERIFIABLE
