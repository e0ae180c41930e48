"""An engine with no processes and no threads, as for a debugger. Its simulators take turns."""

import contextlib
import importlib
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from quickroll.engine.base import Engine, cannot_start
from quickroll.engine.batching import split_batch
from quickroll.engine.episode import Playing
from quickroll.engine.scene import Scene
from quickroll.engine.schedule import JobQueue
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.records import Array, EnvSpec, Job
from quickroll.interfaces.runner import Abort, ActionRequest, PolicyRunner
from quickroll.interfaces.simulation import Benchmark


def load_triton_first() -> None:
    """Mesa and Triton each bring an LLVM, and Triton's crashes if loaded second. PyTorch may import it at any time."""
    with contextlib.suppress(ImportError):
        importlib.import_module("triton")


class InlineEngine(Engine):
    def __init__(self, benchmark: Benchmark, environment: Mapping[str, str], size: int, timeout: float) -> None:
        super().__init__(benchmark, size, timeout)
        os.environ.update(environment)
        if environment:
            load_triton_first()
        self._sample: EnvSpec | None = None
        self._scenes = [Scene(benchmark) for _ in range(size)]

    def warm_up(self, jobs: Sequence[Job], spares: Sequence[Job] = ()) -> None:
        for job in (jobs[0], *spares):
            try:
                self._sample = self._sample or self._scenes[0].sample(job)
                return
            except (QuickrollError, KeyboardInterrupt):
                raise
            except BaseException as error:
                self._scenes[0].close()
                failure = error
        raise cannot_start(describe(failure)) from failure

    def change_benchmark(self, benchmark: Benchmark) -> None:
        self.close()
        self.benchmark, self._sample, self._scenes = benchmark, None, [Scene(benchmark) for _ in self._scenes]

    def sample(self) -> EnvSpec:
        assert self._sample
        return self._sample

    def run(self, replicas: Sequence[PolicyRunner], queue: JobQueue) -> None:
        (policy,) = replicas
        waiting: list[tuple[Hashable, tuple[int, Playing, ActionRequest]]] = []
        idle = list(range(1 if policy.one_at_a_time else self.size))

        def advance(slot: int, playing: Playing, job: Job, memory: dict[str, Any], chunk: Array | Abort | None) -> None:
            try:
                history, restart, action_space = next(playing) if chunk is None else playing.send(chunk)
            except StopIteration as end:
                queue.finish(slot, end.value)
                policy.end_episode(memory, end.value)
                idle.append(slot)
            else:
                turn = ActionRequest(
                    job, [policy.stage(observation) for observation in history], memory, restart, action_space
                )
                waiting.append((policy.batch_key(job), (slot, playing, turn)))

        while True:
            while idle and (job := queue.take(idle[-1])):
                slot = idle.pop()
                advance(slot, self._scenes[slot].begin(job, policy.needs), job, {}, None)
            if not waiting:
                return
            batch, waiting[:] = split_batch(waiting, policy.batch_size)
            answers = self._answers(policy, [turn for _, _, turn in batch])
            for (slot, playing, turn), answer in zip(batch, answers, strict=True):
                advance(slot, playing, turn.job, turn.memory, answer)

    def close(self) -> None:
        for scene in self._scenes:
            scene.close()
