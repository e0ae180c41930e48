"""The sink of a run: it stores each episode as it ends, and keeps the user informed."""

import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from quickroll.core.experiment import as_run, differences
from quickroll.core.files import write_whole
from quickroll.core.plan import Plan
from quickroll.core.progress import Progress
from quickroll.core.records import Outcome
from quickroll.launch.local import Meter
from quickroll.results.folder import StoredRun, open_run
from quickroll.results.store import Store
from quickroll.results.summary import Summary
from quickroll.results.video import video_path
from quickroll.results.views import write_views

LONG_STREAK = 20
ERRORS_SHOWN = 5


class Ledger:
    def __init__(self, plan: Plan, path: Path, before: StoredRun, progress: Progress, began: float) -> None:
        self._plan, self._path, self._progress, self._began = plan, path, progress, began
        self._opened = ExitStack()
        shard = plan.settings.eval.shard
        self.to_run = plan.request.lacking(before.finished, shard)
        self.total = sum(map(len, plan.request.distinct(shard).values()))
        self.finished = self.total - sum(map(len, self.to_run.values()))
        asked = ((task.name, index) for task, indices in plan.request.distinct(shard).items() for index in indices)
        self._successes = sum(before.finished[key].success for key in asked if key in before.finished)
        self._device = before.facts.get("device") if before.finished else None
        self._lerobot = before.request.versions.get("lerobot") if before.finished else None
        self._errors = self._episodes = 0
        self._seconds: Counter[str] = Counter()
        self._notices: dict[str, None] = {}
        self._meter: Meter | None = None
        self._lock = threading.Lock()

    def notify(self, text: str) -> None:
        with self._lock:
            if text not in self._notices:
                self._notices[text] = None
                self._progress.notice(text)

    def begin(self, meter: Meter | None) -> None:
        """The experiment is written only now, when it is known to run."""
        plan = self._plan
        device = meter.device if meter else None
        if device and self._device and device != self._device:
            self.notify(
                f"Warning: the stored episodes ran on {self._device} and these run on {device}. "
                "That changes rounding, and which noise a policy with noise draws."
            )
        if meter and self._lerobot not in (None, now := plan.request.versions.get("lerobot")):
            self.notify(
                f"Warning: the stored episodes ran under LeRobot {self._lerobot} and these run under {now}. "
                "Their prompts and settings are the same, but rounding may differ."
            )
        self._store = self._opened.enter_context(Store.for_writing(self._path))
        if (own := self._store.facts()) and differences(as_run(own["experiment"]), plan.experiment):
            self._store.forget_attempts()
        facts = {"experiment": plan.experiment, "threads": plan.threads, "origin": plan.source.origin()}
        self._store.begin_command(facts | {"device": self._device or device}, plan.request)
        self._meter, self._startup = meter, time.time() - self._began
        self._store.commit(self._usage())
        if self.to_run:
            self._progress.update(self.finished, self.total, self._successes, self._errors)

    def conclude(self) -> Summary:
        """Write the views of what this command asked for, whatever others have started meanwhile."""
        self._store.commit(self._usage())
        return write_views(Summary(open_run(self._plan.folder), self._plan.settings.eval.shard, self._plan.request))

    def close(self) -> None:
        self._opened.close()

    def __call__(self, outcome: Outcome) -> None:
        job, video = outcome.job, None
        for warning in outcome.warnings:
            self.notify(f"Warning: {warning[:1].lower()}{warning[1:]}")
        if outcome.video:
            video = video_path(job.task, job.index)
            write_whole(self._plan.folder / video, outcome.video)
        self._seconds.update(outcome.seconds)
        self._episodes += 1
        self._store.commit(self._usage(), outcome, video)
        if outcome.error is None:
            self.finished += 1
            self._successes += outcome.success
        else:
            self._errors += 1
            if self._errors <= ERRORS_SHOWN:
                self._progress.notice(
                    f"Warning: episode {job.index} of {job.task.name} ended in an error: {outcome.error}"
                )
        self._progress.update(self.finished, self.total, self._successes, self._errors)
        if self.finished == LONG_STREAK < self.total and not outcome.error and not self._successes:
            self._notice_streak()

    def _notice_streak(self) -> None:
        if self._plan.source.name != "random":
            self._progress.notice(
                f"Warning: no success in {LONG_STREAK} episodes. If you expected some, watch a video and check the "
                "camera wiring (--rename_map), the image size, --policy.n_action_steps, --env.control_mode, "
                "and that the checkpoint was trained on these tasks."
            )

    def _usage(self) -> dict[str, Any]:
        with self._lock:
            notices = list(self._notices)
        usage = {"startup": self._startup, "wall": time.time() - self._began, "notices": notices}
        if self._meter:
            totals = dict(self._seconds) | dict(self._meter.totals())
            usage |= {
                "episodes": self._episodes,
                "path": self._meter.path,
                "cores": self._meter.cores,
                "totals": totals,
            }
        return usage
