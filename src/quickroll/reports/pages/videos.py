"""The videos of a page: which file shows an episode, where the page finds it, and when its frames begin."""

import base64
import struct
from pathlib import Path
from typing import Any
from urllib.parse import quote

from quickroll.interfaces.errors import VIDEO_FPS
from quickroll.interfaces.records import Task
from quickroll.results.store.database import Score
from quickroll.results.store.outputs import own_video, video_path

MOST_EMBEDDED_BYTES = 60_000_000  # A browser reads all of a page before it shows any.


def best_video(task: Task, index: int, score: Score, folder: Path) -> str | None:
    """Return the video's path in the folder. A replay is preferred, since it has more frames than the run's own."""
    replay = video_path(task, index, "replays")
    return replay if (folder / replay).is_file() else own_video(task, index, score, folder)


class Videos:
    """Links videos relative to the run's folder, or puts them inside the page for as long as there is room."""

    def __init__(self, embedded: bool) -> None:
        self.embedded, self.left_out = embedded, 0
        self._room = MOST_EMBEDDED_BYTES

    def take(self, folder: Path, video: str | None, steps: int) -> dict[str, Any] | None:
        """Return what the page's player needs for the video of an episode with this many steps."""
        if not video:
            return None
        content, address = (folder / video).read_bytes(), quote(video)
        if self.embedded:
            if len(content) > self._room:
                self.left_out += 1
                return None
            self._room -= len(content)
            address = f"data:video/mp4;base64,{base64.b64encode(content).decode()}"
        return {"address": address, "timing": _timing(content, steps)}


def _timing(mp4: bytes, steps: int) -> dict[str, Any] | None:
    """Read how long each frame is shown, which varies, and which a browser does not tell a script.

    The two tables are read directly, because opening thousands of videos with PyAV would delay the end of a run.
    Returns None for a damaged file.
    """
    try:
        (ticks_a_second,) = struct.unpack_from(">I", mp4, mp4.rindex(b"mdhd") + 16)
        (entries,) = struct.unpack_from(">I", mp4, table := mp4.rindex(b"stts") + 8)
        runs = list(struct.iter_unpack(">II", mp4[table + 4 : table + 4 + 8 * entries]))
        fps = round(steps * ticks_a_second / (sum(frames * ticks for frames, ticks in runs) - runs[-1][1]))
    except (ValueError, IndexError, ZeroDivisionError, struct.error):
        return None
    frames = sum(frames for frames, _ in runs)
    every_step = f" --video_fps={fps}" if fps > VIDEO_FPS else ""
    return {"runs": runs, "second": ticks_a_second, "steps": steps, "frames": frames, "flag": every_step}
