"""An engine on this machine."""

import os
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from quickroll.core.notices import Notice, Notify
from quickroll.core.policy import LoadContext, ModelOptions, Policy, PolicySource
from quickroll.core.records import Job
from quickroll.core.renderer import Renderer
from quickroll.core.simulation import Benchmark
from quickroll.core.timing import repeating
from quickroll.engine.base import Engine
from quickroll.engine.inline import InlineEngine
from quickroll.engine.pool import PoolEngine
from quickroll.machine.gpus import gpu_load
from quickroll.machine.hardware import usable_cores
from quickroll.run.capacity import Share, count_workers
from quickroll.settings.options import EvalSettings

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
    source: PolicySource | None = None,
    cores: int = 0,
) -> Engine:
    benchmark.prepare()
    share = Share.whole(renderer.card, cores)
    cores, workers = share.cores, min(episodes, count_workers(share, benchmark, renderer, options, source))
    if not options.use_async_envs:
        return InlineEngine(benchmark, renderer.environment, workers)
    environment = {
        # A simulator's matrices are tiny, and the cores are shared out as processes.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        # The software renderer would start a thread for each core, in each worker.
        "LP_NUM_THREADS": os.environ.get("LP_NUM_THREADS", str(max(2, cores // workers))),
        **renderer.environment,
    }
    return PoolEngine(benchmark, environment, workers, options.timeout_s)


def load_policy(
    engine: Engine,
    first_jobs: Sequence[Job],
    source: PolicySource,
    benchmark: Benchmark,
    options: ModelOptions,
    notify: Notify,
    memo: dict[Hashable, Any] | None = None,
) -> Policy:
    """The workers build their first scenes meanwhile."""
    engine.warm_up(first_jobs)
    batch_size, threads, tf32, latency = options
    memo = {} if memo is None else memo
    context = LoadContext(benchmark, engine.sample, engine.size, batch_size, threads, notify, tf32, memo, latency)
    policy = source.load(context)
    try:
        for notice in engine.sample().notices:
            notify(notice)
    except BaseException:
        policy.close()
        raise
    notify(Notice(f"{source.name} runs {policy.path}."))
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
        if (load := gpu_load(self._policy.card)) and load.busy is not None:
            self._gpu.update({"gpu_busy": load.busy, "gpu_samples": 1})
