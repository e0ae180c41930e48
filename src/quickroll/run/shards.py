"""Shards as processes on this machine."""

import math
import runpy
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from quickroll.interfaces.errors import ERROR_PREFIX, INCOMPLETE_STATUS, REFUSED_STATUS, QuickrollError
from quickroll.interfaces.notices import Notice, Notify, Progress, warning
from quickroll.process.children import Child, describe_exit
from quickroll.process.gpus import Gpu
from quickroll.results.request import shard_name
from quickroll.results.store.folder import read_folders
from quickroll.results.summary import score_so_far, summarise
from quickroll.run.capacity import Share, count_simulators
from quickroll.run.plan import Plan
from quickroll.settings.flags import to_arguments

RESTARTS_WITHOUT_PROGRESS = 3
STOP_SECONDS = 5


@dataclass(frozen=True)
class ShardCommand:
    name: str
    arguments: list[str]
    environment: dict[str, str | None]


def shard_commands(plan: Plan, count: int, cores: int, gigabytes: float, gpus: Sequence[Gpu]) -> list[ShardCommand]:
    flags = plan.settings.flags_without("overwrite", "eval.recording", "wandb.", "eval.num_shards")
    flags |= {"output_dir": plan.folder, "eval.num_shards": count}
    commands = []
    for shard_id in range(count):
        own_cores = max(1, len(range(shard_id, cores, count)))
        card = gpus[shard_id % len(gpus)].gigabytes / math.ceil(count / len(gpus)) if gpus else None
        share = Share(own_cores, gigabytes / count, card)
        workers = count_simulators(share, plan.benchmark, plan.renderer, plan.settings.eval, plan.source)
        own_flags = flags | {"eval.shard_id": shard_id, "eval.workers": workers}
        environment: dict[str, str | None] = {"OMP_NUM_THREADS": str(plan.threads), **plan.child_environment()}
        environment["LOKY_MAX_CPU_COUNT"] = str(own_cores)  # What the shard will count as its usable cores.
        if backend := plan.renderer.environment.get("MUJOCO_GL"):
            environment["MUJOCO_GL"] = backend
            own_flags["eval.render_device"] = "gpu" if plan.renderer.on_gpu else "cpu"
        if gpus and count > 1:  # A lone shard keeps every card, for its replicas.
            environment["CUDA_VISIBLE_DEVICES"] = gpus[shard_id % len(gpus)].uuid
            if backend == "egl":
                environment["MUJOCO_EGL_DEVICE_ID"] = None  # The shard looks up its own card.
            if str(flags.get("policy.device")).startswith("cuda:"):
                own_flags["policy.device"] = "cuda"
        commands.append(ShardCommand(shard_name((shard_id, count)), to_arguments(own_flags), environment))
    return commands


def _evaluate(parent: Connection) -> None:
    """A shard is a whole `quickroll eval`."""
    sys.argv[1:] = ["eval", *parent.recv()]
    runpy.run_module("quickroll", run_name="__main__")


class _Shard:
    def __init__(self, command: ShardCommand, logs: Path) -> None:
        self._command, self._log = command, logs / f"{command.name}.log"
        self._deaths: list[int] = []  # How many of its episodes were stored at each.
        self._start()

    def _start(self) -> None:
        self.child = Child.fresh(self._command.name, _evaluate, self._command.environment, log=self._log)
        self.child.send(self._command.arguments)

    def restart(self, stored: int, notify: Notify) -> bool:
        """It has ended. Start it again if it died, and say whether it runs now."""
        name, status, said = self.child.name, self.child.status or 0, self.child.last_words(20)
        self.child.close()
        if status in (0, INCOMPLETE_STATUS):
            return False
        if status == REFUSED_STATUS:
            raise QuickrollError(f"{name} stopped: {said.rpartition(ERROR_PREFIX)[2]}")
        self._deaths.append(stored)
        if self._deaths.count(stored) > RESTARTS_WITHOUT_PROGRESS:
            notify(warning(f"{name} keeps dying and is given up. Its log ends:\n{said}", "fault"))
            return False
        notify(Notice(f"{name} {describe_exit(status)}. Starting it again.", "fault"))
        self._start()
        return True


def run_shards(
    commands: Sequence[ShardCommand], logs: Path, watch: Callable[[], Sequence[int]], notify: Notify
) -> None:
    """Run all to their end. `watch` shows the progress, and tells how many episodes each shard has stored."""
    shards: dict[int, _Shard] = {}
    try:
        for place, command in enumerate(commands):
            shards[place] = _Shard(command, logs)
        while shards:
            start = time.monotonic()
            ended = {place: shard for place, shard in shards.items() if shard.child.status is not None}
            stored = watch()
            for place, shard in ended.items():
                if not shard.restart(stored[place], notify):
                    del shards[place]
            if shards:  # Watching reads every score, and must stay a small part of the work.
                time.sleep(min(10, max(0.3, 20 * (time.monotonic() - start))))
    finally:
        deadline = time.monotonic() + STOP_SECONDS
        for shard in shards.values():
            shard.child.send_signal(signal.SIGTERM)
        for shard in shards.values():
            shard.child.wait(max(0, deadline - time.monotonic()))
            shard.child.close()


class Watcher:
    def __init__(self, plans: Sequence[Plan], shards: int, progress: Progress) -> None:
        self._plans, self._shards, self._progress = plans, shards, progress
        before = [read_folders([plan.folder]) for plan in plans]
        self._old_commands = {command.started for run in before for command in run.commands}
        self._old_errors = [set(run.errors) for run in before]
        self._told = {notice for plan in plans for notice in plan.notices()}

    def has_begun(self, plan: Plan) -> bool:
        return any(one.started not in self._old_commands for one in read_folders([plan.folder], False).commands)

    def __call__(self) -> list[int]:
        """Show the progress, and tell how many episodes each shard has finished."""
        counts, total, errors, score = [0] * self._shards, 0, 0, ""
        for plan, old_errors in zip(self._plans, self._old_errors, strict=True):
            run = read_folders([plan.folder])
            for command in run.commands:
                for notice in [] if command.started in self._old_commands else command.notices:
                    if notice not in self._told:
                        self._told.add(notice)
                        self._progress.notice(notice)
            for shard_id, finished in enumerate(plan.request.count_by_shard(run.finished, self._shards)):
                counts[shard_id] += finished
            summary = summarise(run, plan.request, plan.experiment)
            tally, metric = summary.overall, summary.headline
            total += tally.asked
            errors += len(run.errors.keys() - old_errors)
            if len(self._plans) == 1:
                score = score_so_far(metric, summary.estimate, None if tally.missing else tally.value(metric))
        self._progress.update(sum(counts), total, errors, score)
        return counts
