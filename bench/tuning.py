"""Autotune's choice against a measured grid: python -m bench.tuning FLAGS_OF_EVAL."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.process import measure

QUICKROLL = [sys.executable, "-m", "quickroll"]
GRID = [(1, 1, 1), (1, 2, 1), (1, 4, 1), (1, 4, 2), (2, 2, 1), (2, 4, 2)]  # Replicas, workers, batch size.


def seconds_with(flags: list[str], replicas: int, workers: int, batch_size: int) -> float:
    start = ["eval", f"--eval.replicas={replicas}"]
    with tempfile.TemporaryDirectory() as folder:
        set_up = [f"--eval.workers={workers}", f"--eval.batch_size={batch_size}", f"--output_dir={folder}"]
        seconds = measure([*QUICKROLL, *start, *flags, *set_up], Path(folder, "log")).seconds
    print(f"replicas {replicas}, workers {workers}, batch size {batch_size}: {seconds:.1f} s", flush=True)
    return seconds


def main(flags: list[str]) -> None:
    tuned = subprocess.run([*QUICKROLL, "autotune", "--json", *flags], capture_output=True, check=True)
    advice = json.loads(tuned.stdout)
    timing = next(timing for timing in advice["timings"] if timing["flags"] == advice["flags"])
    chosen = timing["replicas"], timing["workers"], timing["batch_size"]
    times = {set_up: seconds_with(flags, *set_up) for set_up in dict.fromkeys([chosen, *GRID])}
    print(f"Autotune chose the first: {times[chosen] / min(times.values()) - 1:.0%} slower than the best.")


if __name__ == "__main__":
    main(sys.argv[1:])
