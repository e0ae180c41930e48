"""Describing an error in the user's own code, without quickroll's part of the traceback."""

from __future__ import annotations

import os
import traceback
from pathlib import Path

from quickroll.core.errors import describe

whole_tracebacks = False  # Set in a guest, where no debugger can be attached.
_QUICKROLL = ("<quickroll", "<frozen", str(Path(globals().get("__file__", "<quickroll/a/b/c")).parents[2]) + os.sep)


def described(error: BaseException) -> str:
    text = f"it called sys.exit({error.code!r})" if isinstance(error, SystemExit) else describe(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_QUICKROLL) and "importlib" not in frame.filename
    ]
    if whole_tracebacks and frames:
        return f"{text}\n{''.join(traceback.format_list(frames[-12:])).rstrip()}"
    return text + (f" ({frames[0].filename}, line {frames[0].lineno})" if frames else "")
