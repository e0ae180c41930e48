"""The sink of a run: it stores each episode as it ends, keeps the user informed, and knows when enough is known."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import as_run, differences
from quickroll.core.notices import Notice, warning
from quickroll.core.progress import Progress
from quickroll.core.records import Outcome, Task
from quickroll.core.wording import count
from quickroll.engine.schedule import Schedule
from quickroll.reports.files import write_views
from quickroll.results.store.admission import admitted, read_to_continue
from quickroll.results.store.database import Store, score_of
from quickroll.results.store.folder import StoredRun, open_run, store_path
from quickroll.results.summary import Summary
from quickroll.run.folders import fresh_notice, reuse_notice
from quickroll.run.kept_videos import KeptVideos
from quickroll.run.meter import Meter
from quickroll.run.plan import Plan
from quickroll.run.scoreboard import Scoreboard
from quickroll.run.symptoms import Symptoms
from quickroll.run.writer import Writer

ERRORS_SHOWN = 5


@contextlib.contextmanager
def open_ledger(plan: Plan, progress: Progress, began: float) -> Iterator["Ledger"]:
    """The one way into a run's folder. A run that is stopped leaves its results so far."""
    shard, tasks = plan.settings.eval.shard, plan.request.tasks
    path = store_path(plan.folder, shard)
    with admitted(path, plan.experiment, tasks, plan.request.distinct(shard)), contextlib.ExitStack() as opened:
        ledger = Ledger(plan, path, read_to_continue(plan.folder, plan.experiment, tasks), progress, began, opened)
        ledger.introduce()
        try:
            yield ledger
        except (KeyboardInterrupt, QuickrollError):
            with contextlib.suppress(QuickrollError):
                ledger.break_off()
            raise


class Ledger:
    def __init__(
        self, plan: Plan, path: Path, before: StoredRun, progress: Progress, began: float, opened: contextlib.ExitStack
    ) -> None:
        self._plan, self._progress, self._began, self._opened = plan, progress, began, opened
        self._path = path.absolute()  # The policy may change the working folder.
        self.before, shard = before, plan.settings.eval.shard
        dealt = plan.request.distinct(shard)
        self._board, self._symptoms = Scoreboard(plan, dealt), Symptoms(plan)
        self._schedule: Schedule | None = None
        self._errors = self._episodes = 0
        for key in ((task.name, index) for task, indices in dealt.items() for index in indices):
            if score := before.finished.get(key):
                self._board.add(key, plan.headline.of(score))
                self._symptoms.note_stored(score.success)
            elif key in plan.given_up:
                self._board.add(key, None)
        self.to_run = (
            {} if self._board.is_enough else plan.request.lacking(before.finished.keys() | plan.given_up, shard)
        )
        self._videos = KeptVideos(plan, before, list(self.to_run))
        self._device = before.facts.get("device") if before.finished else None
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
        """For the episodes that the folder lacks. It hands each to this ledger, which withdraws the rest at a stop."""
        self._schedule = Schedule(self.to_run, self._videos.job, self, scenes=scenes, block=self._plan.order.block)
        return self._schedule

    def introduce(self) -> None:
        plan, tell = self._plan, self._progress.notice
        stored = f", {self.finished} of them already stored" if self.finished else ""
        at_most = "up to " if plan.settings.eval.precision else ""
        tell(Notice(f"{plan.request.job_name}: {at_most}{count(self.total, 'episode')} in {plan.folder}{stored}"))
        if plan.is_fresh:
            tell(fresh_notice(plan.folder, plan.doubt))
        if self.finished and plan.doubt:
            tell(reuse_notice(plan.folder, plan.doubt))
        if self.before.finished and self.before.source not in (None, plan.source.source_hash()):
            text = (
                f"the policy's source file has changed since the episodes in {plan.folder} were stored. If the change "
                "affects its actions, the score mixes two policies: choose another --output_dir."
            )
            self.notify(warning(text))
        if origin := plan.source.origin():
            tell(Notice(f"Using {origin['repository']} at commit {origin['commit']}, also when resumed."))
        for notice in plan.notices():
            self.notify(notice)

    def notify(self, notice: Notice) -> None:
        with self._lock:
            if notice not in self._notices:
                self._notices[notice] = None
                self._progress.notice(notice)

    def begin(self, meter: Meter | None) -> None:
        """The experiment is written only now, when it is known to run."""
        plan = self._plan
        device = meter.device if meter else None
        if device and self._device and device != self._device:
            self.notify(
                warning(
                    f"the stored episodes ran on {self._device} and these run on {device}. "
                    "That changes rounding, and the noise that a stochastic policy draws.",
                    "repeatability",
                )
            )
        if meter and self._lerobot not in (None, now := plan.request.versions.get("lerobot")):
            self.notify(
                warning(
                    f"the stored episodes ran under LeRobot {self._lerobot} and these run under {now}. "
                    "Their prompts and settings are the same, but rounding may differ.",
                    "repeatability",
                )
            )
        self._store = self._opened.enter_context(Store.for_writing(self._path))
        self._store.withdraw(self.before.refuted)
        if (own := self._store.facts()) and differences(as_run(own["experiment"]), plan.experiment):
            self._store.forget_attempts()
        facts = {"experiment": plan.experiment, "threads": plan.threads, "origin": plan.source.origin()}
        facts |= {"device": self._device or device, "policy_flags": plan.source.locating_flags()}
        source = self.before.source if self.before.finished else None
        facts |= {"unverifiable": plan.doubt, "source": source or plan.source.source_hash()}
        self._store.begin_command(facts, plan.request)
        self._meter, self._startup = meter, time.time() - self._began
        self._store.commit(self._usage())
        self._writer = Writer(self._write)
        self._opened.callback(self._writer.close)
        if self.to_run:
            self._show()

    def __call__(self, outcome: Outcome) -> None:
        assert self._writer
        self._writer.put(outcome)

    def conclude(self) -> Summary:
        """Write the views of what this command asked for, whatever others have started meanwhile."""
        assert self._writer
        self._writer.close()
        self._store.commit(self._usage())
        plan, run = self._plan, open_run(self._plan.folder)
        return write_views(Summary(run, plan.settings.eval.shard, self._store.command(run.commands)))

    def break_off(self) -> None:
        if self._writer and (summary := self.conclude()).overall.n and not summary.complete:
            self._progress.notice(Notice(summary.gap))

    def _write(self, outcomes: list[Outcome]) -> None:
        videos = list(map(self._videos.keep, outcomes))
        for outcome in outcomes:
            self._seconds.update(outcome.seconds)
            self._episodes += 1
            for text in outcome.warnings:
                self.notify(warning(text))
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
        if self._meter:
            totals = dict(self._seconds) | dict(self._meter.totals())
            usage |= {
                "episodes": self._episodes,
                "path": self._meter.path,
                "cores": self._meter.cores,
                "totals": totals,
            }
        return usage
