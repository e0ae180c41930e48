"""The files beside a store: where the videos lie, and which files are others', which quickroll never replaces."""

import shutil
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Task
from quickroll.process.files import cannot_write
from quickroll.results.store.database import Score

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


def video_path(task: Task, index: int, folder: str = "videos") -> str:
    """Where `lerobot-eval` puts it, relative to the run's folder."""
    return f"{folder}/{task_folder(task)}/eval_episode_{index}.mp4"


def task_folder(task: Task) -> str:
    return f"{task.group}_{task.id}".replace("/", "_")


def own_video(task: Task, index: int, score: Score, folder: Path) -> str | None:
    """Its path in the folder, unless the file there is missing or is another program's."""
    path = video_path(task, index)
    if not score.video or not (folder / path).is_file():
        return None
    return path if score.extra("video_bytes") in (None, (folder / path).stat().st_size) else None


def copy_video(folder: Path, stored_path: str, destination: Path) -> None:
    source = (folder / stored_path).resolve()
    if source.is_file() and source.is_relative_to((folder / "videos").resolve()):
        try:
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)
        except OSError as error:
            raise cannot_write(destination, error.strerror) from None
