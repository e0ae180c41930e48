"""Telling quickroll's files from those of others, which it never replaces."""

from pathlib import Path

from quickroll.core.errors import QuickrollError

REPORT_FILE = "report.html"
RECORDING_FILE = "quickroll_episodes.json"  # In a recorded data set.
STORES = [f"{stem}*.{suffix}" for stem in ("episodes", "shard_*_of_", "merged") for suffix in ("sqlite", "lock")]
# quickroll writes a run's results beside its store, and those of a study or a sweep beside its runs.
RESULTS = {
    "": ("eval_info.json", REPORT_FILE, "task_descriptions.json", "videos", "recordings"),
    "*/": ("study.html", "sweep.json"),
}


def require_no_foreign_results(folder: Path) -> None:
    for place, names in RESULTS.items():
        present = [folder / name for name in names if (folder / name).exists()]
        if present and not any(any(folder.glob(place + pattern)) for pattern in STORES):
            raise QuickrollError(
                f"{present[0]} was not written by quickroll, or its run is gone. It is left as it is. "
                "Choose another --output_dir, or move it away."
            )
