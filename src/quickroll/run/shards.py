"""Shards as processes on this machine."""

import contextlib
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from quickroll.core.errors import ERROR_PREFIX, INCOMPLETE_STATUS, REFUSED_STATUS, QuickrollError
from quickroll.core.notices import Notice, Notify, warning
from quickroll.core.request import shard_name
from quickroll.process.children import describe_exit, kill_child, last_lines, start_child
from quickroll.process.gpus import Gpu
from quickroll.run.capacity import Share, count_workers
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
        card = gpus[shard_id % len(gpus)].gigabytes / -(-count // len(gpus)) if gpus else None
        share = Share(own_cores, gigabytes / count, card)
        workers = count_workers(share, plan.benchmark, plan.renderer, plan.settings.eval, plan.source)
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


class _Shard:
    def __init__(self, command: ShardCommand, log: IO[bytes]) -> None:
        self.command, self.log = command, log
        self.deaths: list[int] = []  # How many of its episodes were stored at each.
        self.start()

    def start(self) -> None:
        self.process = start_child("quickroll.cli.shard", self.command.arguments, self.command.environment, self.log)


def run_shards(
    commands: Sequence[ShardCommand], logs: Path, watch: Callable[[], Sequence[int]], notify: Notify
) -> None:
    """Run all to their end. `watch` shows the progress, and tells how many episodes each shard has stored."""
    logs.mkdir(exist_ok=True)
    with contextlib.ExitStack() as opened:
        shards: dict[int, _Shard] = {}
        try:
            for place, command in enumerate(commands):
                shards[place] = _Shard(command, opened.enter_context((logs / f"{command.name}.log").open("a+b")))
            while shards:
                start = time.monotonic()
                ended = {place: shard for place, shard in shards.items() if shard.process.poll() is not None}
                stored = watch()
                for place, shard in ended.items():
                    if not _restart(shard, stored[place], notify):
                        del shards[place]
                if shards:  # Watching reads every score, and must stay a small part of the work.
                    time.sleep(min(10, max(0.3, 20 * (time.monotonic() - start))))
        finally:
            _stop([shard.process for shard in shards.values()])


def _restart(shard: _Shard, stored: int, notify: Notify) -> bool:
    kill_child(shard.process)
    status, name = shard.process.returncode, shard.command.name
    if status in (0, INCOMPLETE_STATUS):
        return False
    if status == REFUSED_STATUS:
        raise QuickrollError(f"{name} stopped: {last_lines(shard.log, 20).rpartition(ERROR_PREFIX)[2]}")
    shard.deaths.append(stored)
    if shard.deaths.count(stored) > RESTARTS_WITHOUT_PROGRESS:
        notify(warning(f"{name} keeps dying and is given up. Its log ends:\n{last_lines(shard.log)}", "fault"))
        return False
    notify(Notice(f"{name} {describe_exit(status)}. Starting it again.", "fault"))
    shard.start()
    return True


def _stop(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    for process in processes:
        process.terminate()
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        kill_child(process)
