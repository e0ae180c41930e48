"""An engine on a Ray node. It pulls episodes from the driver, and writes no result itself."""

import tempfile
import threading
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from quickroll.core.errors import describe
from quickroll.core.experiment import installed_versions
from quickroll.core.policy import ModelOptions, PolicySource
from quickroll.core.records import Job, Outcome
from quickroll.core.rendering import NO_RENDERER, choose_renderer
from quickroll.core.settings import EvalSettings
from quickroll.core.simulation import Benchmark
from quickroll.launch.local import LocalMeter, load_policy, make_engine
from quickroll.policies.checkpoint import Checkpoint

EXCHANGE_SECONDS = 0.2


def software(benchmark: Benchmark) -> dict[str, str]:
    """What every node must have the same version of."""
    return installed_versions(["quickroll", "lerobot"]) | benchmark.versions()


@dataclass
class News:
    outcomes: list[tuple[Hashable, Outcome]] = field(default_factory=list)
    idle: set[Hashable] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    failure: str | None = None
    meter: tuple[str, str, Counter[str]] | None = None  # The policy's path and device, and the totals.


class Node:
    """Also the `Source` of its engine, which runs on a thread of its own."""

    done = False

    def __init__(self, benchmark: Benchmark, options: EvalSettings, cores: int) -> None:
        self._benchmark, self._options, self._cores = benchmark, options, cores
        self._files = tempfile.TemporaryDirectory(prefix="quickroll-")
        self._changed = threading.Condition()
        self._news = News()
        self._assigned: dict[Hashable, Job] = {}
        self._meter: LocalMeter | None = None

    def describe(self, wanted_renderer: str | None) -> dict[str, str]:
        self._renderer = NO_RENDERER
        if self._benchmark.uses_opengl:
            self._renderer = choose_renderer(self._options.render_device, wanted_renderer)
        return software(self._benchmark) | {"renderer": self._renderer.name}

    def receive(self, name: str, piece: bytes) -> None:
        path = Path(self._files.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(piece)

    def start(self, source: PolicySource, first_jobs: Sequence[Job], episodes: int, model: ModelOptions) -> None:
        threading.Thread(target=self._run, args=(source, first_jobs, episodes, model), daemon=True).start()

    def exchange(self, assignments: Mapping[Hashable, Job]) -> News:
        with self._changed:
            self._assigned |= assignments
            self._news.idle -= assignments.keys()
            self._changed.wait_for(lambda: self._news.outcomes, EXCHANGE_SECONDS)
            news, self._news = self._news, News(idle=set(self._news.idle))
        if self._meter:
            news.meter = self._meter.path, self._meter.device, self._meter.totals()
        return news

    def discard_files(self) -> None:
        self._files.cleanup()

    def take(self, worker: Hashable) -> Job | None:
        with self._changed:
            if worker not in self._assigned:
                self._news.idle.add(worker)
            return self._assigned.pop(worker, None)

    def finish(self, worker: Hashable, outcome: Outcome) -> None:
        with self._changed:
            self._news.outcomes.append((worker, outcome))
            self._news.idle.add(worker)
            self._changed.notify()

    def _notify(self, text: str) -> None:
        with self._changed:
            self._news.notices.append(text)

    def _run(self, source: PolicySource, first_jobs: Sequence[Job], episodes: int, model: ModelOptions) -> None:
        try:
            if isinstance(source, Checkpoint):
                home = Path(self._files.name)
                source = replace(source, folder=home / "checkpoint", base=source.base and home / "base")
            options = replace(self._options, use_async_envs=True)
            with make_engine(
                self._benchmark, self._renderer, options, episodes, source.gigabytes, self._cores
            ) as engine:
                policy = load_policy(engine, first_jobs, source, self._benchmark, model, self._notify)
                self.discard_files()  # Now, since a node that is lost later would leave them.
                self._meter = LocalMeter(engine, policy, self._cores)
                engine.run(policy, self)
        except Exception as error:
            with self._changed:
                self._news.failure = describe(error)
