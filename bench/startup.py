"""Start-up with empty caches, as in a machine's first run, and with warm ones."""

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from importlib import util
from pathlib import Path

from bench.process import measure
from bench.workloads import FOLDER, WORKLOADS
from quickroll.bridge.imports import package_folder
from quickroll.process.files import cache_folder
from quickroll.results.store.database import Command
from quickroll.results.store.folder import open_run
from quickroll.results.usage import start_up_phases, total_usage

CACHES = ("QUICKROLL_CACHE_DIR", "NUMBA_CACHE_DIR", "MESA_SHADER_CACHE_DIR")
TARGETS = {
    "libero": "the first run takes at most 1.3× a later one",
    "smolvla": "a start-up of 15 s",
    "general-metaworld": "that of its row in `python -m bench`",
}


def cache_entries() -> set[Path]:
    """Compiled scenes, passed checks and numba's code. A run that adds none had warm caches."""
    compiled = [Path(os.environ["NUMBA_CACHE_DIR"])] if os.environ.get("NUMBA_CACHE_DIR") else []
    compiled += [package_folder(name) for name in ("quickroll", "robosuite") if util.find_spec(name)]
    return {*cache_folder().glob("*/*.*"), *(path for folder in compiled for path in folder.rglob("*.nbc"))}


def in_words(commands: Sequence[Command]) -> str:
    return ", ".join(f"{name} {seconds:.1f}" for name, seconds in start_up_phases(commands).items())


def flags(row: str) -> list[str]:
    """Two episodes, each with one call of the policy."""
    workload = WORKLOADS["libero-50" if row == "libero" else row].quick()
    return [*workload.flags(), "--eval.max_episode_steps=20", "--eval.video=none"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__)
    parser.add_argument("rows", nargs="*", choices=TARGETS)
    for row in parser.parse_args().rows or TARGETS:
        folder, costs = (FOLDER / f"startup-{row}").absolute(), []
        shutil.rmtree(folder, ignore_errors=True)
        caches = {name: str(folder / name.lower()) for name in CACHES}
        for name in ("first", "later"):
            command = [sys.executable, "-m", "quickroll", "eval", *flags(row), f"--output_dir={folder / name}"]
            costs.append(cost := measure(command, folder / name / "log", **caches))
            usage = total_usage(commands := open_run(folder / name).commands)
            assert usage
            print(
                f"{row}, {name} run: {cost}, of which start-up {usage.startup:.1f} s ({in_words(commands)})", flush=True
            )
        first, later = costs
        print(
            f"  first over later: {first.seconds / later.seconds:.2f}×, {first.cpu_seconds / later.cpu_seconds:.2f}× "
            f"in CPU time (target: {TARGETS[row]})"
        )


if __name__ == "__main__":
    main()
