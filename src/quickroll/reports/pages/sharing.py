"""Keeping the sender's folders out of a page that is meant to be sent to others."""

import re
from pathlib import Path

ELSEWHERE = "PATH/TO/"
_START = r"""(?<![^\s'"`=,(\[])"""


def without_absolute_paths(text: str) -> str:
    """Write each path relative to the working folder or to `~`, or else keep only its last name.

    In the folder `/data/ada`, `/data/ada/runs/a` becomes `runs/a`, and `/scratch/ada/model` becomes `PATH/TO/model`.
    """
    if "/" not in text or text.startswith("data:"):
        return text
    text = re.sub(rf"{_START}{re.escape(str(Path.cwd()))}/(?=[^/])", "", text)
    text = re.sub(rf"{_START}{re.escape(str(Path.home()))}(?![\w.-])", "~", text) if Path.home().name else text
    return re.sub(rf"""{_START}/(?:[^\s/'",]+/)+(?=[^\s/'",])""", ELSEWHERE, text)
