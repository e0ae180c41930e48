"""The one scene that a worker holds."""

import contextlib
import logging
import sys
import time
from dataclasses import replace
from logging.handlers import BufferingHandler
from typing import cast

from quickroll.engine.audit import Audit, Auditor
from quickroll.engine.episode import BadActionsError, Heartbeat, Playing, play
from quickroll.engine.symptoms import symptoms
from quickroll.interfaces.errors import LostError, QuickrollError, describe
from quickroll.interfaces.notices import Notice, condition, warning
from quickroll.interfaces.records import SHORTCUTS, EnvSpec, Job, Key, Needs, Outcome, Task, scene_of
from quickroll.interfaces.simulation import SIMULATOR_LOG, Benchmark, ShortcutSimulator, Simulator, with_its_methods
from quickroll.process.heap import give_back_freed_memory
from quickroll.process.timing import timed

SWEEP_SECONDS = 1  # Collecting garbage takes 20 ms, which is more than a small scene does.

_warnings = BufferingHandler(sys.maxsize)
SIMULATOR_LOG.addHandler(_warnings)
SIMULATOR_LOG.propagate = False


def _notice(record: logging.LogRecord) -> Notice:
    """A record may name its kind, as in `extra={"kind": "speed"}`."""
    text, kind = record.getMessage(), getattr(record, "kind", None)
    if kind:
        return Notice(text, kind)
    return warning(text) if record.levelno > logging.INFO else condition(text, "score")


class Scene:
    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._built: tuple[Task, Simulator] | None = None
        self._swept = time.monotonic()
        self._ready_for: tuple[Key, int, bool | None] | None = None
        self._auditor = Auditor()

    @property
    def is_built(self) -> bool:
        """False after the simulator has raised."""
        return self._built is not None

    def readiness(self, job: Job) -> tuple[bool, bool]:
        """Whether it holds the job's scene, and whether it is at its first step."""
        holds_scene = self._built is not None and scene_of(self._built[0]) == scene_of(job.task)
        return holds_scene, self._ready_for == (job.key, job.seed, job.env_shortcuts)

    def set_up(self, job: Job) -> Simulator:
        """A simulator at the job's first step. Doing this ahead of `begin` saves it the time."""
        simulator = self._simulator(job)
        if self._ready_for != (job.key, job.seed, job.env_shortcuts):
            self._ready_for = None
            simulator.reset(job.index, job.seed)
            self._ready_for = job.key, job.seed, job.env_shortcuts
        return simulator

    def sample(self, job: Job) -> EnvSpec:
        self._ready_for = None
        caveats = [warning(text, "repeatability") for text in self._simulator(job).caveats(job.seed)]
        simulator = self.set_up(job)
        if job.latency:
            simulator.hold_action()  # It raises if there is none.
        bounds, state = simulator.action_bounds, simulator.state()
        sensors = dict(simulator.sensor_shapes())
        raw = simulator.raw_observation()
        cameras, space = dict(simulator.cameras), simulator.action_form()
        return EnvSpec(job.task, state, cameras, len(bounds[0]), simulator.fps, caveats, sensors, raw, space, bounds)

    def begin(self, job: Job, needs: Needs, heartbeat: Heartbeat = lambda steps: None) -> Playing:
        """Raises only `QuickrollError`, which no retry would cure."""
        seconds: dict[str, float] = {}
        try:
            changes_scene = self._built is not None and scene_of(self._built[0]) != scene_of(job.task)
            with timed(seconds, "episode"):
                with timed(seconds, "reset"):
                    with timed(seconds if changes_scene else {}, "scene"):
                        self._simulator(job)
                    simulator = self.set_up(job)
                self._ready_for = None
                if needs.every_camera:
                    needs = replace(needs, cameras=tuple(simulator.cameras))
                outcome = yield from self._play(simulator, job, needs, seconds, heartbeat)
            first_frame = seconds.pop("first_frame", 0)
            if changes_scene:  # That frame has set the renderer up.
                seconds["scene"] += first_frame
            logged, _warnings.buffer = _warnings.buffer, []
            with contextlib.suppress(Exception):  # Mere advice, from facts that a user's class may get wrong.
                outcome = replace(outcome, symptoms=symptoms(outcome, simulator.action_bounds, self._benchmark))
            return replace(outcome, notices=tuple(dict.fromkeys(map(_notice, logged))))
        except (QuickrollError, KeyboardInterrupt, GeneratorExit):
            raise
        except BadActionsError as error:
            return Outcome(job, error=str(error), lost=error.lost, blameless=error.blameless)
        except BaseException as error:
            self.close()
            return Outcome(job, error=describe(error), lost=isinstance(error, LostError))

    def _play(
        self, simulator: Simulator, job: Job, needs: Needs, seconds: dict[str, float], heartbeat: Heartbeat
    ) -> Playing:
        is_declared = isinstance(simulator, ShortcutSimulator) and simulator.allowed and not simulator.is_known
        if not is_declared or job.actions is not None:
            return (yield from play(simulator, job, needs, seconds, heartbeat))
        audit = Audit(cast(ShortcutSimulator, simulator), needs, heartbeat)
        outcome = yield from play(simulator, job, needs, seconds, heartbeat, audit.record)
        with timed(seconds, "physics"):
            self._auditor.check(outcome, audit)
        return outcome

    def close(self) -> None:
        built, self._built, self._ready_for = self._built, None, None
        if built:
            built[1].close()
            del built
            # A renderer that was collected later would take the next one's context with it.
            if self._benchmark.uses_opengl or time.monotonic() - self._swept > SWEEP_SECONDS:
                give_back_freed_memory()
                self._swept = time.monotonic()

    def _simulator(self, job: Job) -> Simulator:
        if self._built is None or scene_of(self._built[0]) != scene_of(job.task):
            self.close()
            self._built = job.task, with_its_methods(self._benchmark.simulator(job.task))
        elif self._built[0].name != job.task.name:
            self._built[1].vary(job.task)
            self._built = job.task, self._built[1]
        simulator = self._built[1]
        if isinstance(simulator, ShortcutSimulator):
            simulator.declared = {None: None, True: SHORTCUTS, False: frozenset[str]()}[job.env_shortcuts]
            simulator.is_filmed, simulator.frames = job.actions is not None, "stale"
        return simulator
