"""What the HTML pages share. Each is one file that needs no network."""

import base64
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from quickroll.core.records import Task
from quickroll.core.timing import format_duration
from quickroll.core.wording import count
from quickroll.store.database import Score
from quickroll.store.videos import own_video, video_path
from quickroll.views.scores import score_and_interval

MOST_EMBEDDED_BYTES = 60_000_000  # A browser reads all of a page before it shows any.


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("quickroll.views.pages"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"duration": format_duration, "scored": score_and_interval, "counted": count}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def best_video(task: Task, index: int, score: Score, folder: Path) -> str | None:
    """Its path in the folder. A replay has more frames than the run's own video."""
    replay = video_path(task, index, "replays")
    return replay if (folder / replay).is_file() else own_video(task, index, score, folder)


class Videos:
    """The addresses of a page's videos: relative to the run's folder, or with the video inside while there is room."""

    def __init__(self, embedded: bool) -> None:
        self.embedded, self.left_out = embedded, 0
        self._room = MOST_EMBEDDED_BYTES

    def address(self, folder: Path, video: str | None) -> str | None:
        if not video or not self.embedded:
            return video and quote(video)
        if (size := (folder / video).stat().st_size) > self._room:
            self.left_out += 1
            return None
        self._room -= size
        return f"data:video/mp4;base64,{base64.b64encode((folder / video).read_bytes()).decode()}"
