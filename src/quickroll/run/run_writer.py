"""The sink of a run: it stores each episode as it ends, keeps the user informed, and knows when enough is known."""

import contextlib
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from quickroll.engine.schedule import Schedule
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Progress, condition, count, warning
from quickroll.interfaces.records import Outcome, Task
from quickroll.interfaces.runner import reloaded
from quickroll.process.timing import take_start_up_phases
from quickroll.results.identity import Identity
from quickroll.results.store.admission import Admission, admitted, discard
from quickroll.results.store.database import Store, score_of
from quickroll.results.store.folder import experiment_in, open_run, read_folders
from quickroll.results.summary import Summary
from quickroll.run.folders import finished_as_asked, fresh_notices
from quickroll.run.kept_videos import KeptVideos
from quickroll.run.meter import Meter
from quickroll.run.plan import Plan
from quickroll.run.scoreboard import Scoreboard, Symptoms
from quickroll.settings.secrets import scrubbed

ERRORS_SHOWN = 5

type Publish = Callable[[Summary], Summary]  # Writes the files that show a run's results.
LONGEST_QUEUE = 256  # Past this, waiting is better than holding yet more that a kill would lose.


class Writer[T]:
    """Hands `write` all that has come since its last call. Its failure is raised by the next `put` or `close`."""

    def __init__(self, write: Callable[[list[T]], None]) -> None:
        self._write = write
        self._queue: queue.Queue[T | None] = queue.Queue(LONGEST_QUEUE)
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def put(self, item: T) -> None:
        if self._failure:
            raise self._failure
        self._queue.put(item)

    def close(self) -> None:
        """Returns when all is written."""
        if self._thread.is_alive():
            self._queue.put(None)
            self._thread.join()
        if self._failure:
            raise self._failure

    def _work(self) -> None:
        while True:
            taken = [self._queue.get(), *(self._queue.get() for _ in range(self._queue.qsize()))]
            items = [item for item in taken if item is not None]
            try:
                if items and not self._failure:
                    self._write(items)
            except Exception as error:
                self._failure = error
            if len(items) < len(taken):
                return


@contextlib.contextmanager
def open_run_writer(plan: Plan, progress: Progress, began: float, publish: Publish) -> Iterator["RunWriter"]:
    """The one way into a run's folder. A run that is stopped leaves its results so far."""
    own_tasks = plan.request.distinct(plan.launch.shard)
    with admitted(plan.folder, plan.identity, plan.launch, own_tasks) as entered, contextlib.ExitStack() as opened:
        run_writer = RunWriter(plan, *entered, progress, began, publish, opened)
        run_writer.introduce()
        try:
            yield run_writer
        except (KeyboardInterrupt, QuickrollError):
            with contextlib.suppress(QuickrollError):
                run_writer.break_off()
            raise


class RunWriter:
    def __init__(
        self,
        plan: Plan,
        path: Path,
        admission: Admission,
        progress: Progress,
        began: float,
        publish: Publish,
        opened: contextlib.ExitStack,
    ) -> None:
        self._plan, self._progress, self._began, self._opened = plan, progress, began, opened
        self._path = path.absolute()  # The policy may change the working folder.
        self._admission, self._publish = admission, publish
        before, shard = admission.run, plan.settings.eval.shard
        dealt = plan.request.distinct(shard)
        self._board, self._symptoms = Scoreboard(plan, dealt), Symptoms(plan)
        self._schedule: Schedule | None = None
        self._errors = self._episodes = self._finished = 0
        for key in ((task.name, index) for task, indices in dealt.items() for index in indices):
            if score := before.finished.get(key):
                self._board.add(key, plan.headline.of(score))
                self._symptoms.note_stored(score.success)
            elif key in plan.given_up:
                self._board.add(key, None)
        self.to_run = (
            {} if self._board.is_enough else plan.request.lacking(before.finished.keys() | plan.given_up, shard)
        )
        self._videos = KeptVideos(plan, before, self.to_run)
        self._device = before.facts.get("device") if before.finished else None
        self._rows = before.facts.get("batch_size") if before.finished else None
        self._lerobot = before.request.versions.get("lerobot") if before.finished else None
        self._seconds: Counter[str] = Counter()
        self._notices: dict[Notice, None] = {}
        self._meter: Meter | None = None
        self._writer: Writer[Outcome] | None = None
        self._lock = threading.Lock()

    @property
    def total(self) -> int:
        return self._board.total

    @property
    def finished(self) -> int:
        return self._board.finished

    @property
    def stop(self) -> dict[str, Any] | None:
        return self._board.stop

    def schedule(self, scenes: dict[Hashable, Task]) -> Schedule:
        """For the episodes that the folder lacks. It hands each to this writer, which withdraws the rest at a stop."""
        self._schedule = Schedule(self.to_run, self._videos.job, self, scenes=scenes, block=self._plan.order.block)
        return self._schedule

    def introduce(self) -> None:
        plan, tell = self._plan, self._progress.notice
        stored = f", {self.finished} of them already stored" if self.finished else ""
        at_most = "up to " if plan.settings.eval.precision else ""
        tell(Notice(f"{plan.request.job_name}: {at_most}{count(self.total, 'episode')} in {plan.folder}{stored}"))
        for notice in fresh_notices(plan.settings.job, plan.folder, plan.identity.unverified):
            tell(notice)
        if origin := plan.source.origin():
            tell(Notice(f"Using {origin['repository']} at commit {origin['commit']}, also when resumed."))
        for notice in plan.notices() + self._admission.conditions:
            self.notify(notice)

    def unchanged(self) -> Summary | None:
        """The stored run, if this command would add nothing to it."""
        run, conditions = self._admission.run, self._admission.conditions
        return finished_as_asked(run, self._plan, self.stop) if set(conditions) <= set(run.notices()) else None

    def notify(self, notice: Notice) -> None:
        notice = replace(notice, text=scrubbed(notice.text))
        with self._lock:
            if notice not in self._notices:
                self._notices[notice] = None
                self._progress.notice(notice)

    def begin(self, meter: Meter | None) -> None:
        """The experiment is written only now, when it is known to run."""
        plan = self._plan
        device = meter.device if meter else None
        if device and self._device and device != self._device:
            text = (
                f"Some episodes ran on {self._device} and others on {device}, "
                "which changes rounding and the noise that a stochastic policy draws."
            )
            self.notify(condition(text, "repeatability"))
        rows = meter.batch_size if meter else 0
        if rows and self._rows not in (None, 0, rows):
            text = f"Some episodes ran in batches of {self._rows} and others of {rows}, which changes rounding."
            self.notify(condition(text, "repeatability"))
        if meter and self._lerobot not in (None, now := plan.request.versions.get("lerobot")):
            text = f"Some episodes ran under LeRobot {self._lerobot} and others under {now}, so rounding may differ."
            self.notify(condition(text, "repeatability"))
        if meter and meter.files and not self._admission.discards:
            for before in read_folders([self._path.parent], episodes=False).files_read(plan.launch.id):
                reloaded(before, meter.files, plan.launch.resume, self.notify)
        if self._admission.discards:
            discard(self._path.parent, self._path)
        self._store = self._opened.enter_context(Store.for_writing(self._path))
        if (own := self._store.contents()[0]) and Identity(experiment_in(own), {}).changes(plan.identity):
            self._store.forget_attempts()
        facts: dict[str, Any] = {"experiment": plan.experiment, "partial": {}, "unverifiable": plan.identity.unverified}
        facts |= {"threads": plan.threads, "device": self._device or device, "batch_size": self._rows or rows}
        facts |= {"origin": plan.source.origin(), "policy_flags": plan.source.locating_flags()}
        self._meter, self._startup = meter, time.time() - self._began
        self._phases = take_start_up_phases()
        self._store.begin_command(facts, plan.request, self._usage())
        self._videos.begin(meter.cores if meter else 1)
        self._writer = Writer(self._write)
        self._opened.callback(self._writer.close)
        if self.to_run:
            self._show()

    def __call__(self, outcome: Outcome) -> None:
        assert self._writer
        self._videos.note(outcome)
        retries = outcome.retries + self._admission.run.tries(outcome.job.key)
        self._writer.put(replace(outcome, retries=retries, error=outcome.error and scrubbed(outcome.error)))

    def conclude(self) -> Summary:
        """Write the views of what this command asked for, whatever others have started meanwhile."""
        assert self._writer
        self._writer.close()
        for notice in self._videos.notices():
            self.notify(notice)
        self._store.commit(self._usage())
        plan, run = self._plan, open_run(self._plan.folder)
        return self._publish(Summary(run, plan.settings.eval.shard, self._store.command(run.commands)))

    def break_off(self) -> None:
        if self._writer and (summary := self.conclude()).overall.n and not summary.complete:
            self._progress.notice(Notice(summary.gap))

    def _write(self, outcomes: list[Outcome]) -> None:
        videos = list(map(self._videos.keep, outcomes))
        for outcome in outcomes:
            self._seconds.update(outcome.seconds)
            self._episodes += 1
            self._finished += outcome.error is None
            for notice in outcome.notices:
                self.notify(notice)
        self._store.commit(self._usage(), list(zip(outcomes, videos, strict=True)))
        for outcome in outcomes:
            self._tally(outcome)
        if self._board.is_enough and self._schedule:
            self._schedule.withdraw()
        self._show()

    def _tally(self, outcome: Outcome) -> None:
        job = outcome.job
        if outcome.error is None:
            self._board.add(job.key, self._plan.headline.of(score_of(outcome, self._path)))
            for notice in self._symptoms.note(outcome):
                self.notify(notice)
            return
        self._board.add(job.key, None)
        self._plan.given_up.add(job.key)
        self._errors += 1
        if self._errors <= ERRORS_SHOWN:
            text = f"episode {job.index} of {job.task.name} ended in an error: {outcome.error}"
            self._progress.notice(warning(text, "fault"))

    def _show(self) -> None:
        total = self.finished if self._board.is_enough else self.total
        self._progress.update(self.finished, total, self._errors, str(self._board))

    def _usage(self) -> dict[str, Any]:
        with self._lock:
            notices = list(map(vars, self._notices))
        usage = {"startup": self._startup, "wall": time.time() - self._began, "notices": notices, "stop": self.stop}
        usage["startup_phases"] = self._phases
        usage["launch"] = vars(self._plan.launch)
        if self._meter:
            totals = Counter(self._seconds)
            totals.update(self._meter.totals())  # The workers and the replicas each have their "cpu".
            usage |= {
                "episodes": self._episodes,
                "finished": self._finished,
                "path": scrubbed(self._meter.path),
                "cores": self._meter.cores,
                "files": self._meter.files,
                "totals": totals,
                "pace": self._meter.pace(),
            }
        return usage
