"""What the engines of a command can tell about themselves."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from quickroll.engine.base import Engine
from quickroll.interfaces.runner import PolicyRunner
from quickroll.process.gpus import gpu_load
from quickroll.process.timing import repeating

GPU_SAMPLE_SECONDS = 0.5


class Meter(Protocol):
    path: str
    device: str
    cores: int
    files: dict[str, str]  # As in `Policy`.
    batch_size: int  # The one size of a checkpoint's batches, or else 0.

    def totals(self) -> Counter[str]: ...

    def pace(self) -> dict[str, Any]:
        """The most "episodes" under way, what they were "held_by", and how many "callers" the policy had."""


class LocalMeter:
    def __init__(self, engine: Engine, replicas: Sequence[PolicyRunner], cores: int) -> None:
        self.path, self.device, self.cores = replicas[0].path, replicas[0].device, cores
        self._engine, self._replicas, self.files = engine, replicas, replicas[0].files
        self.batch_size = replicas[0].batch_size if replicas[0].pads_batches else 0
        self._cpu = time.process_time()
        self._gpu: Counter[str] = Counter()
        if self.device == "cuda":
            replicas[0].borrowed.enter_context(repeating(self._sample_gpus, GPU_SAMPLE_SECONDS))

    def totals(self) -> Counter[str]:
        totals = Counter(dict(self._engine.totals) | dict(self._gpu) | {"main_cpu": time.process_time() - self._cpu})
        for replica in self._replicas:
            totals.update(dict(replica.seconds))
        return totals

    def pace(self) -> dict[str, Any]:
        if not (pacer := self._engine.pacer):
            return {}
        callers = sum(replica.concurrency for replica in self._replicas)
        return {"episodes": pacer.most_under_way, "held_by": pacer.held_by, "callers": callers}

    def _sample_gpus(self) -> None:
        for card in {replica.card for replica in self._replicas}:
            if (load := gpu_load(card)) and load.busy is not None:
                self._gpu.update({"gpu_busy": load.busy, "gpu_samples": 1})
