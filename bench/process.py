"""Wall time and peak memory of a whole process tree."""

import contextlib
import os
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # Proportional set size: a page that several processes share counts once.
    cpu_seconds: float = 0  # Of every process that was waited for.

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU)"


def measure(command: list[str], log: Path, **environment: str) -> Cost:
    log.parent.mkdir(parents=True, exist_ok=True)
    peak = 0
    ended = threading.Event()

    def sample(root: psutil.Process) -> None:
        nonlocal peak
        while not ended.wait(1):
            with contextlib.suppress(psutil.Error):
                tree = [root, *root.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in tree))

    start, cpu = time.monotonic(), childrens_cpu()
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=os.environ | environment
        )
        threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True).start()
        status = process.wait()
    seconds = time.monotonic() - start
    ended.set()
    if status:
        raise SystemExit(f"{' '.join(command)} failed with status {status}. See {log}.")
    return Cost(seconds, peak / 1e9, childrens_cpu() - cpu)


def childrens_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system
