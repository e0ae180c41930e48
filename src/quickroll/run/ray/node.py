"""An engine on a Ray node. It pulls episodes from the driver, and writes no result itself."""

import shutil
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import describe
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Job, Outcome, Renderer
from quickroll.interfaces.simulation import Benchmark, installed_versions
from quickroll.policies.checkpoint import Checkpoint
from quickroll.run.local import LocalBackend
from quickroll.run.meter import Meter
from quickroll.run.plan import RunSpec

EXCHANGE_SECONDS = 0.2
UNCLAIMED_SECONDS = 1  # A worker that has room asks far more often.


def software(benchmark: Benchmark) -> dict[str, str]:
    """What every node must have the same version of."""
    return installed_versions(["quickroll", "lerobot"]) | benchmark.versions()


@dataclass
class NodeUpdate:
    outcomes: list[tuple[Hashable, Outcome]] = field(default_factory=list)
    idle: set[Hashable] = field(default_factory=set)
    notices: list[Notice] = field(default_factory=list)
    failure: str | None = None
    meter: tuple[str, str, Counter[str], dict[str, Any]] | None = None  # Its path, device, totals and pace.


class NodeActor:
    """Also the `JobQueue` of its engine, which runs on a thread of its own. It serves one run after another."""

    done = False

    def __init__(self, cores: int) -> None:
        self._local = LocalBackend(cores)
        self._files = Path(tempfile.mkdtemp(prefix="quickroll-"))
        self._files_of = ""
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def renderer(self, benchmark: Benchmark, device: str, wanted: str | None) -> Renderer:
        return self._local.renderer(benchmark, device, wanted)

    def describe(self, benchmark: Benchmark, device: str, wanted: str) -> dict[str, str]:
        """Also ends the run before."""
        self.done = True
        if self._thread:
            self._thread.join()
        self._renderer = self.renderer(benchmark, device, wanted)
        return software(benchmark) | {"renderer": self._renderer.name}

    def needs_files(self, checkpoint: str) -> bool:
        """It keeps those of one checkpoint."""
        if self._files_of == checkpoint:
            return False
        self.discard_files()
        return True

    def receive(self, name: str, piece: bytes) -> None:
        path = self._files / name
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(piece)

    def start(self, work: RunSpec, first_jobs: Sequence[Job], checkpoint: str) -> None:
        self.done, self._files_of = False, checkpoint
        self._update = NodeUpdate()
        self._assigned: defaultdict[Hashable, list[Job]] = defaultdict(list)
        self._last_asked: dict[Hashable, float] = {}
        self._meter: Meter | None = None
        self._first_jobs = list(first_jobs)
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def exchange(self, assignments: Mapping[Hashable, Job]) -> NodeUpdate:
        with self._changed:
            for worker, job in assignments.items():
                self._assigned[worker].append(job)
            self._update.idle -= assignments.keys()
            self._changed.wait_for(lambda: self._update.outcomes, EXCHANGE_SECONDS)
            update, self._update = self._update, NodeUpdate(idle=set(self._update.idle))
        if self._meter:
            update.meter = self._meter.path, self._meter.device, self._meter.totals(), self._meter.pace()
        return update

    def discard_files(self, for_good: bool = False) -> None:
        self._files_of = ""
        for folder in [self._files] if for_good else self._files.iterdir():
            shutil.rmtree(folder, ignore_errors=True)

    def preview(self, workers: int) -> list[Job]:
        return self._first_jobs

    def has_more_than(self, episodes: int) -> bool:
        return True  # Only the driver knows.

    def take(self, worker: Hashable) -> Job | None:
        """A worker may have lost its room since it was given a job, so any other takes what it leaves unclaimed."""
        with self._changed:
            self._last_asked[worker] = now = time.monotonic()
            silent = (other for other, asked in self._last_asked.items() if now - asked > UNCLAIMED_SECONDS)
            for owner in (worker, *silent):
                if self._assigned[owner]:
                    return self._assigned[owner].pop(0)
            self._update.idle.add(worker)
            return None

    def finish(self, worker: Hashable, outcome: Outcome) -> None:
        with self._changed:
            self._update.outcomes.append((worker, outcome))
            if not (self._assigned[worker] or outcome.blameless):  # A worker whose card failed asks for no more.
                self._update.idle.add(worker)
            self._changed.notify()

    def advanced(self, job: Job, steps: int) -> None:
        pass

    def _notify(self, notice: Notice) -> None:
        with self._changed:
            self._update.notices.append(notice)

    def _run(self, work: RunSpec) -> None:
        try:
            source = work.source
            if isinstance(source, Checkpoint):
                source = replace(source, folder=self._files / "checkpoint", base=source.base and self._files / "base")
            options = replace(work.options, use_async_envs=True)
            work = work._replace(
                source=source, renderer=self._renderer, options=options, model=replace(work.model, logs=None)
            )
            self._local.run(work, self, self._notify, lambda meter: setattr(self, "_meter", meter))
        except Exception as error:
            with self._changed:
                self._update.failure = describe(error)
