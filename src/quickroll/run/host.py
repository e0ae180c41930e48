"""The workers and the weights of one machine, which last from one run to the next."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from quickroll.core.notices import Notify
from quickroll.core.policy import ModelOptions, Policy, PolicySource
from quickroll.core.records import Job, Sample, Task
from quickroll.core.renderer import Renderer
from quickroll.core.simulation import Benchmark
from quickroll.core.traits import traits_of
from quickroll.engine.base import Engine
from quickroll.run.meter import load_policy, make_engine
from quickroll.settings.options import EvalSettings


class Work(NamedTuple):
    """What a machine needs to know of a plan."""

    benchmark: Benchmark
    renderer: Renderer
    options: EvalSettings
    source: PolicySource
    model: ModelOptions
    episodes: int
    tasks: Sequence[Task]


class Host:
    def __init__(self, cores: int = 0) -> None:
        self.scenes: dict[Hashable, Task] = {}
        self._cores = cores
        self._engine: Engine | None = None
        self._made_for: tuple[Any, ...] = ()
        self._most_episodes = 0
        self._memo: dict[Hashable, Any] = {}

    def engine(self, work: Work) -> Engine:
        traits_of(work.benchmark).fetch(work.tasks)
        options = work.options
        wanted = type(work.benchmark), work.renderer, options.workers, options.batch_size, options.use_async_envs
        wanted += (options.timeout_s, traits_of(work.benchmark).served)  # type: ignore[assignment]
        if self._engine and (wanted != self._made_for or self._engine.size == self._most_episodes < work.episodes):
            self._close_engine()
        if self._engine is None:
            self._engine = make_engine(work.benchmark, work.renderer, options, work.episodes, work.source, self._cores)
            self._made_for, self._most_episodes = wanted, work.episodes
        elif self._engine.benchmark != work.benchmark:
            work.benchmark.prepare()
            self._engine.change_benchmark(work.benchmark)
            self.scenes.clear()
        return self._engine

    def sample(self, work: Work, jobs: Sequence[Job]) -> Sample:
        with self._starting_afresh_on_failure():
            engine = self.engine(work)
            engine.warm_up(jobs)
            return engine.sample()

    @contextlib.contextmanager
    def loaded(
        self, work: Work, first_jobs: Callable[[int], Sequence[Job]], notify: Notify
    ) -> Iterator[tuple[Engine, Policy]]:
        with self._starting_afresh_on_failure():
            engine = self.engine(work)
            jobs = first_jobs(engine.size)
            policy = load_policy(engine, jobs, work.source, work.benchmark, work.model, notify, self._memo)
            with contextlib.closing(policy):
                engine.totals.clear()
                engine.after_call = lambda seconds: None
                yield engine, policy

    @contextlib.contextmanager
    def _starting_afresh_on_failure(self) -> Iterator[None]:
        """Its workers may be in the middle of episodes."""
        try:
            yield
        except BaseException:
            self._close_engine()
            raise

    def _close_engine(self) -> None:
        engine, self._engine = self._engine, None
        self.scenes.clear()
        if engine:
            engine.close()

    def close(self) -> None:
        self._close_engine()
        self._memo.clear()
