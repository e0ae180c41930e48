"""Where an episode's video lies in the run folder."""

import shutil
from pathlib import Path

from quickroll.core.files import cannot_write
from quickroll.core.records import Task
from quickroll.results.store.database import Score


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
