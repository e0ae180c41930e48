"""Telling quickroll's files from those of others, which it never replaces."""

from collections.abc import Iterable
from pathlib import Path

from quickroll.core.errors import QuickrollError

REPORT_FILE = "report.html"
RECORDING_FILE = "quickroll_episodes.json"  # In a recorded data set.
# What the end of each file holds if quickroll wrote it.
SIGNATURES = {
    "eval_info.json": b'"complete": ',
    REPORT_FILE: b"Made by quickroll",
    "study.html": b"Made by quickroll",
    "study.json": b'"seeds": ',
    "sweep.json": b'"pc_success_ci95"',
}
UNSIGNED = ("videos", "recordings", "task_descriptions.json")
TRACES = ("*.sqlite", "episodes.lock", "shard_*_of_*.lock", "merged.lock")
TAIL_BYTES = 50_000


def require_no_foreign_results(folder: Path, names: Iterable[str] = SIGNATURES) -> None:
    present = [folder / name for name in names if (folder / name).exists()]
    foreign = [path for path in present if not ends_with(path, SIGNATURES[path.name])]
    if not present and not any(any(folder.glob(pattern)) for pattern in TRACES):
        foreign = [folder / name for name in UNSIGNED if (folder / name).exists()]
    if foreign:
        raise QuickrollError(
            f"{foreign[0]} was not written by quickroll, which leaves it as it is. "
            "Choose another --output_dir, or move it away."
        )


def ends_with(path: Path, mark: bytes) -> bool:
    """Whether it is a file that has the mark near its end."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - TAIL_BYTES))
        return mark in file.read()
