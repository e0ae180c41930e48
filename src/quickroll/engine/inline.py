"""An engine with no processes and no threads, for a debugger."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from quickroll.core.policy import Policy, Turn
from quickroll.core.records import Array, Job, Observation, Sample
from quickroll.core.simulation import Benchmark
from quickroll.engine.base import Engine
from quickroll.engine.schedule import Source
from quickroll.engine.stage import Stage


class InlineEngine(Engine):
    size = 1

    def __init__(self, benchmark: Benchmark, environment: Mapping[str, str]) -> None:
        super().__init__()
        os.environ.update(environment)
        self._stage = Stage(benchmark)

    def warm_up(self, jobs: Sequence[Job]) -> None:
        self._sample = self._stage.sample(jobs[0])

    def sample(self) -> Sample:
        return self._sample

    def run(self, policy: Policy, source: Source) -> None:
        while job := source.take(0):
            source.finish(0, self._stage.run(job, policy.needs, partial(self._ask, policy, job, {})))

    def close(self) -> None:
        self._stage.close()

    def _ask(self, policy: Policy, job: Job, memory: dict[str, Any], history: Sequence[Observation]) -> Array:
        return self._act(policy, [Turn(job, [policy.stage(observation) for observation in history], memory)])[0]
