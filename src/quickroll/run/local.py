"""The local backend: the workers and the weights of one machine, which last from one run to the next."""

import contextlib
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.engine.base import Engine
from quickroll.engine.inline import InlineEngine
from quickroll.engine.pacing import Capacity
from quickroll.engine.pool import PoolEngine
from quickroll.engine.renderers import Renderers
from quickroll.engine.schedule import JobQueue, Schedule
from quickroll.interfaces.errors import MAX_PARALLEL, QuickrollError
from quickroll.interfaces.notices import Notice, Notify, count
from quickroll.interfaces.records import NO_RENDERER, EnvSpec, Job, Outcome, Renderer, Task
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.gpus import visible_gpus
from quickroll.process.hardware import free_gigabytes, usable_cores
from quickroll.process.rendering import choose_renderer
from quickroll.process.timing import start_up_phase
from quickroll.run.batch_advice import BatchAdviser
from quickroll.run.capacity import Share, count_simulators, headroom
from quickroll.run.meter import LocalMeter, Meter
from quickroll.run.plan import RunSpec
from quickroll.run.replicas.allotment import Allotment, allot_cards, first_card, own_card
from quickroll.run.replicas.loading import Replicas


class LoadedEngine(NamedTuple):
    engine: Engine
    replicas: list[PolicyRunner]
    own: PolicyRunner | None  # The policy itself, if it is loaded in this process.

    def play(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Run a few episodes that are not stored, and return them in order. Raises if one ends in an error."""
        by_key, outcomes = {job.key: job for job in jobs}, list[Outcome]()
        indices = {task: [job.index for job in jobs if job.task == task] for task in {job.task for job in jobs}}
        self.engine.run(self.replicas, Schedule(indices, lambda task, index: by_key[task.name, index], outcomes.append))
        if error := next((outcome.error for outcome in outcomes if outcome.error), None):
            raise QuickrollError(f"An episode ended in an error: {error}")
        return sorted(outcomes, key=lambda outcome: list(by_key).index(outcome.job.key))


class LocalBackend:
    def __init__(self, cores: int = 0, shards: int = 1) -> None:
        """`shards` is the number of shards that will share this machine's cores and cards."""
        self.scenes: dict[Hashable, Task] = {}
        self.cores, self._shards = cores or max(1, usable_cores() // shards), shards
        self._choose_renderer = cache(choose_renderer)
        self._replicas = Replicas(self.cores)
        self._engine: Engine | None = None
        self._allotment = Allotment()
        self._renderers: list[Renderer] = []  # One for each of the first workers.
        self._capacity = Capacity(1)
        self._made_for: tuple[Any, ...] = ()
        self._most_episodes = 0

    def renderer(
        self, benchmark: Benchmark, device: str = "auto", stored: str | None = None, source: PolicySource | None = None
    ) -> Renderer:
        if not benchmark.uses_opengl:
            return NO_RENDERER
        card = first_card(source, self._replicas.room_on_cards()) if source and self._shards == 1 else 0
        return self._chooser(benchmark)(device, stored, card)

    def _chooser(self, benchmark: Benchmark) -> Callable[[str, str | None, int], Renderer]:
        return lambda *choice: benchmark.choose_renderer(*choice) or self._choose_renderer(*choice)

    def sample(self, work: RunSpec, job: Job, notify: Notify = lambda notice: None) -> EnvSpec:
        with self._warmed_up(work, lambda _: [job], notify) as engine:
            return engine.sample()

    @contextlib.contextmanager
    def loaded(
        self, work: RunSpec, first_jobs: Callable[[int], Sequence[Job]], notify: Notify = lambda notice: None
    ) -> Iterator[LoadedEngine]:
        """Start the workers and load the policy. The workers build their first scenes meanwhile."""
        with self._warmed_up(work, first_jobs, notify) as engine, engine.watchdog.running():
            options = vars(work.model).copy()
            options["renderer_gigabytes"] = self._renderer_gigabytes(work.source)
            sample = start_up_phase("simulator")(engine.watchdog.paused()(engine.sample))
            context = LoadContext(work.benchmark, sample, engine.capacity.episodes, notify=notify, **options)
            asked = work.options.replicas if work.options.use_async_envs else 1
            with contextlib.ExitStack() as opened:
                with engine.watchdog.watching(), start_up_phase("policy"):
                    replicas, own = opened.enter_context(
                        self._replicas.loaded(work.source, context, self._allotment, asked)
                    )
                for notice in start_up_phase("simulator")(engine.sample)().notices:
                    notify(notice)
                if work.source.gigabytes and replicas[0].device == "cpu" and replicas[0].batch_size > 1:
                    engine.capacity = engine.capacity._replace(takes_turns=True, fixed_by="they fill the batch")
                    rows, under_way = replicas[0].batch_size, engine.capacity.episodes
                    if replicas[0].pads_batches and under_way < min(rows, work.episodes):
                        notify(_half_empty_batches(rows, under_way))
                yield LoadedEngine(engine, replicas, own)

    def _renderer_gigabytes(self, source: PolicySource) -> float:
        """Count the OpenGL contexts that are yet to open. A worker that has played an episode has its own already."""
        to_open = [one.card for worker, one in enumerate(self._renderers) if one.on_gpu and worker not in self.scenes]
        return self._allotment.renderer_gigabytes(to_open, own_card(source, visible_gpus()))

    def run(
        self, work: RunSpec, queue: JobQueue, notify: Notify, begin: Callable[[Meter], None] = lambda meter: None
    ) -> None:
        """Run until `queue` is done. `begin` is called once the policy is known to run."""
        with self.loaded(work, queue.preview, notify) as (engine, replicas, own):
            model = f"; model on {replicas[0].device}, threads: {work.model.threads}" if work.source.gigabytes else ""
            notify(Notice(f"Workers: {engine.size}; renderer: {work.renderer.name}{model}"))
            if own and own.device == "cpu" and not work.options.batch_size:
                adviser = BatchAdviser(own, engine, len(replicas), work.episodes, self.cores, notify)
                engine.after_call = lambda replica, seconds: adviser(seconds) if replica is replicas[0] else None
            begin(LocalMeter(engine, replicas, self.cores))
            engine.run(replicas, queue)

    @contextlib.contextmanager
    def _warmed_up(self, work: RunSpec, first_jobs: Callable[[int], Sequence[Job]], notify: Notify) -> Iterator[Engine]:
        try:
            engine = self._engine_for(work)
            engine.start_afresh(notify, self._capacity)
            engine.warm_up(first_jobs(engine.size), work.spares)
            yield engine
        except BaseException:  # The workers and the replicas may be in the middle of episodes.
            self._close_engine()
            self._replicas.close_processes()
            raise

    def _engine_for(self, work: RunSpec) -> Engine:
        options = work.options
        work.benchmark.prepare_tasks(work.tasks)
        wanted = (
            *(type(work.benchmark), work.benchmark.is_served, work.benchmark.shares_a_process),
            *(work.renderer, Path.cwd()),
            *(work.source.replicas, work.source.device, work.source.is_pinned_to_a_card),
            *(options.workers, options.replicas, options.batch_size, options.use_async_envs, options.timeout_s),
        )
        was_held_small = self._engine is not None and self._capacity.episodes == self._most_episodes  # By a short run.
        if self._engine and (wanted != self._made_for or (was_held_small and work.episodes > self._most_episodes)):
            self._close_engine()
        if self._engine is None or self._engine.benchmark != work.benchmark:
            work.benchmark.prepare()
            self.scenes.clear()
        if self._engine is None:
            self._engine, self._made_for, self._most_episodes = self._new_engine(work), wanted, work.episodes
        elif self._engine.benchmark != work.benchmark:
            self._engine.change_benchmark(work.benchmark)
        return self._engine

    def _new_engine(self, work: RunSpec) -> Engine:
        options, source = work.options, work.source
        alone = work.benchmark.is_served and not options.workers
        most = 1 if alone else min(work.episodes, options.workers or work.episodes)  # Each replica needs a worker.
        allotment = allot_cards(source, options.replicas, self._replicas.room_on_cards(), most, free_gigabytes())
        self._allotment = allotment if options.use_async_envs else Allotment()
        share = Share.whole(self._allotment.cards or [work.renderer.card], self.cores)
        replicas = self._allotment.replicas
        if options.use_async_envs and source.replicas != "never":
            replicas = max(replicas, options.replicas)
        episodes = min(work.episodes, count_simulators(share, work.benchmark, work.renderer, options, source, replicas))
        if not options.use_async_envs:
            self._capacity, self._renderers = Capacity(episodes), [work.renderer] * episodes
            return InlineEngine(work.benchmark, work.renderer.environment, episodes, options.timeout_s)
        shares = work.benchmark.shares_a_process and not options.workers
        most_workers = max(self.cores, replicas) if shares else MAX_PARALLEL
        workers, all_cards = min(episodes, most_workers), range(len(visible_gpus()))
        renderers = Renderers(work.renderer, self._chooser(work.benchmark), all_cards, self._allotment.card_of)
        self._renderers = [renderers.of(slot) or work.renderer for slot in range(workers)]
        cards = {one.card for one in self._renderers if one.on_gpu}
        fixed_by = "--eval.workers allowed no more" if options.workers else "the simulator takes one" if alone else ""
        variables = _thread_limits(self.cores // workers)
        engine = PoolEngine(work.benchmark, workers, options.timeout_s, variables, renderers)
        measure = partial(headroom, engine, cards)
        self._capacity = Capacity(episodes, self.cores, most_workers, fixed_by, headroom=measure)
        return engine

    def _close_engine(self) -> None:
        engine, self._engine = self._engine, None
        self.scenes.clear()
        if engine:
            engine.close()

    def close(self) -> None:
        self._close_engine()
        self._replicas.close()


def _thread_limits(cores: int) -> dict[str, str]:
    """The variables for a worker that has this many cores to itself."""
    return {
        # A simulator's matrices are tiny, and the cores are shared out as processes.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        # The software renderer would start a thread for each core of the machine, in each worker.
        "LP_NUM_THREADS": os.environ.get("LP_NUM_THREADS", str(max(2, cores))),
    }


def _half_empty_batches(rows: int, episodes: int) -> Notice:
    return Notice(
        f"Each call is padded to {rows} rows, although the run keeps only {count(episodes, 'episode')} under way. "
        f"--eval.batch_size={episodes} would be faster, and changes the actions' rounding.",
        "speed",
    )
