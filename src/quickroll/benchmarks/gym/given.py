"""A `Benchmark` that `--env.entry` names or that `evaluate` is given. Each process loads it for itself."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from quickroll.benchmarks.gym.benchmark import UNVERIFIABLE
from quickroll.benchmarks.gym.objects import InMemory
from quickroll.interfaces.records import Task
from quickroll.interfaces.scoring import Scoring
from quickroll.interfaces.simulation import Benchmark, Simulator, Traits, with_its_methods
from quickroll.process.portable.entries import Entry, imported
from quickroll.settings.decoding import decode


def loaded(origin: Entry | InMemory) -> Any:
    if isinstance(origin, InMemory):
        return origin.load()
    with imported(origin) as thing:
        return thing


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
            return with_its_methods(decode(thing, self.flags, "env."))
        typed = decode(type(thing), self.flags, "env.") if self.flags else with_its_methods(thing)
        return replace(thing, **{name: getattr(typed, name) for name in self.flags})  # type: ignore[no-any-return]

    packages = property(lambda self: self._own.packages)
    uses_opengl = property(lambda self: self._own.uses_opengl)
    has_expert = property(lambda self: self._own.has_expert)
    worker_gigabytes = property(lambda self: self._own.worker_gigabytes)

    def tasks(self) -> list[Task]:
        return self._own.tasks()

    def simulator(self, task: Task) -> Simulator:
        return self._own.simulator(task)

    def catalog(self) -> list[Task]:
        return self._own.catalog()

    def experiment(self) -> dict[str, Any]:
        return self._own.experiment() | {"entry": str(self.entry)}

    def scoring(self) -> Scoring:
        return self._own.scoring()

    def versions(self) -> dict[str, str]:
        return self._own.versions()

    def notices(self) -> list[str]:
        return self._own.notices()

    def conditions(self) -> list[str]:
        return self._own.conditions()

    def prepare(self) -> None:
        self._own.prepare()

    def lerobot_flags(self) -> dict[str, Any] | None:
        return self._own.lerobot_flags()

    def traits(self) -> Traits:
        return replace(self._own.traits(), unverifiable=UNVERIFIABLE)
