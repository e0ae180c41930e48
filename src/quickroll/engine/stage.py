"""The one scene that a worker holds."""

import sys
from collections.abc import Callable
from dataclasses import replace
from logging.handlers import BufferingHandler

from quickroll.core.errors import QuickrollError, describe
from quickroll.core.heap import give_back_freed_memory
from quickroll.core.records import Job, Key, Needs, Outcome, Sample
from quickroll.core.simulation import SIMULATOR_LOG, Benchmark, Simulator
from quickroll.core.timing import timed
from quickroll.engine.episode import Ask, BadActionsError, play


class Stage:
    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._scene: tuple[str, Simulator] | None = None
        self._ready_for: tuple[Key, int] | None = None
        self._warnings = BufferingHandler(sys.maxsize)
        SIMULATOR_LOG.handlers, SIMULATOR_LOG.propagate = [self._warnings], False

    def set_up(self, job: Job) -> Simulator:
        """A simulator at the job's first step. Doing this ahead of `run` saves `run` the time."""
        simulator = self._simulator(job)
        if self._ready_for != (job.key, job.seed):
            self._ready_for = None
            simulator.reset(job.index, job.seed)
            self._ready_for = job.key, job.seed
        return simulator

    def sample(self, job: Job) -> Sample:
        self._ready_for = None
        caveats = self._simulator(job).caveats(job.seed)
        simulator = self.set_up(job)
        action_size = len(simulator.action_bounds[0])
        return Sample(job.task, simulator.state(), dict(simulator.cameras), action_size, simulator.fps, caveats)

    def run(self, job: Job, needs: Needs, ask: Ask, heartbeat: Callable[[], None] = lambda: None) -> Outcome:
        """Raises only `QuickrollError`, which no retry would cure."""
        seconds: dict[str, float] = {}
        try:
            with timed(seconds, "reset"):
                simulator = self.set_up(job)
            self._ready_for = None
            outcome = play(simulator, job, needs, ask, seconds, heartbeat)
            logged, self._warnings.buffer = self._warnings.buffer, []
            return replace(outcome, warnings=tuple(record.getMessage() for record in logged))
        except QuickrollError:
            raise
        except BadActionsError as error:
            return Outcome(job, error=str(error))
        except Exception as error:
            self.close()
            return Outcome(job, error=describe(error))

    def close(self) -> None:
        scene, self._scene, self._ready_for = self._scene, None, None
        if scene:
            scene[1].close()
            del scene
            give_back_freed_memory()

    def _simulator(self, job: Job) -> Simulator:
        if self._scene is None or self._scene[0] != job.task.name:
            self.close()
            self._scene = job.task.name, self._benchmark.simulator(job.task)
        return self._scene[1]
