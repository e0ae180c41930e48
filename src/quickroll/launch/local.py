"""An engine on this machine."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from quickroll.core.hardware import fitting_workers, free_gigabytes, gpu_load, usable_cores
from quickroll.core.policy import LoadContext, ModelOptions, Policy, PolicySource
from quickroll.core.records import Job
from quickroll.core.rendering import Renderer
from quickroll.core.settings import EvalSettings
from quickroll.core.simulation import Benchmark
from quickroll.core.timing import repeating
from quickroll.engine.base import Engine
from quickroll.engine.inline import InlineEngine
from quickroll.engine.pool import PoolEngine

GPU_SAMPLE_SECONDS = 0.5


class Meter(Protocol):
    """What the engines of a command can tell about themselves."""

    path: str
    device: str
    cores: int

    def totals(self) -> Counter[str]: ...


def make_engine(
    benchmark: Benchmark,
    renderer: Renderer,
    options: EvalSettings,
    episodes: int,
    model_gigabytes: float = 0,
    cores: int = 0,
) -> Engine:
    benchmark.prepare()
    if not options.use_async_envs:
        return InlineEngine(benchmark, renderer.environment)
    cores = cores or usable_cores()
    workers = options.workers or fitting_workers(cores, free_gigabytes() - model_gigabytes, benchmark.worker_gigabytes)
    workers = 1 if benchmark._served and not options.workers else min(workers, episodes)
    environment = {
        # A simulator's matrices are tiny, and the cores are shared out as processes.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        # The software renderer would start a thread for each core, in each worker.
        "LP_NUM_THREADS": os.environ.get("LP_NUM_THREADS", str(max(2, cores // workers))),
        **renderer.environment,
    }
    return PoolEngine(benchmark, environment, workers, cores, options.timeout_s)


def load_policy(
    engine: Engine,
    first_jobs: Sequence[Job],
    source: PolicySource,
    benchmark: Benchmark,
    options: ModelOptions,
    notify: Callable[[str], None],
) -> Policy:
    """The workers build their first scenes meanwhile."""
    engine.warm_up(first_jobs)
    batch_size, threads, tf32 = options
    policy = source.load(LoadContext(benchmark, engine.sample, engine.size, batch_size, threads, notify, tf32))
    try:
        for notice in engine.sample().notices:
            notify(notice)
    except BaseException:
        policy.close()
        raise
    notify(f"{source.name} runs {policy.path}.")
    return policy


class LocalMeter:
    def __init__(self, engine: Engine, policy: Policy, cores: int = 0) -> None:
        self.path, self.device, self.cores = policy.path, policy.device, cores or usable_cores()
        self._engine, self._policy = engine, policy
        self._cpu = time.process_time()
        self._gpu: Counter[str] = Counter()
        if policy.device == "cuda":
            policy.borrowed.enter_context(repeating(self._sample_gpu, GPU_SAMPLE_SECONDS))

    def totals(self) -> Counter[str]:
        parts = dict(self._engine.totals) | dict(self._policy.seconds) | dict(self._gpu)
        return Counter(parts | {"main_cpu": time.process_time() - self._cpu})

    def _sample_gpu(self) -> None:
        if load := gpu_load():
            self._gpu.update({"gpu_busy": load.busy, "gpu_samples": 1})
