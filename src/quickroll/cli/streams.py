"""Standard output and error that cannot end a run: not when closed, not when full, not in a small character set."""

import codecs
import io
import os
import sys
from typing import Any

LOOK_ALIKES = {
    "–": "-",
    "−": "-",
    "→": "->",
    "…": "...",
    "×": "x",
    "±": "+-",
    "─": "-",
    "━": "-",
    "≈": "~",
    "↑": "^",
    "↓": "v",
}


class _Forgiving(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = self.failure or error
            return len(data)


def _look_alike(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(LOOK_ALIKES.get(letter, "?") for letter in error.object[error.start : error.end]), error.end


def protect() -> _Forgiving:
    """Gives standard output's file, which knows of its first failure."""
    codecs.register_error("look_alike", _look_alike)
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # Or the next file that we open would take its place.
        os.set_inheritable(spare, True)
    os.close(spare)
    files = {"stdout": _Forgiving(1, "w", closefd=False), "stderr": _Forgiving(2, "w", closefd=False)}
    for name, file in files.items():
        encoding = getattr(getattr(sys, name), "encoding", None)
        setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(file), encoding, "look_alike", line_buffering=True))
    return files["stdout"]
