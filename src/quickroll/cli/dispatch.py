"""From a command line to a command's module, and from its end to an exit status."""

import io
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from quickroll.cli.parser import COMMANDS, overview
from quickroll.interfaces.errors import ERROR_PREFIX, REFUSED_STATUS, QuickrollError, require_supported_system, unknown
from quickroll.interfaces.notices import printable
from quickroll.settings.secrets import scrubbed

# Their results are files, so they outlive their terminal.
RUN_EPISODES = ("eval", "parallel", "sweep", "study", "replay")
NEED_LEROBOT = (*RUN_EPISODES, "autotune", "list")


def run(arguments: list[str], stopped: Callable[[], bool]) -> int:
    output = _open_streams()
    name, *rest = arguments or ["--help"]
    try:
        status = _dispatch(name.lower().strip(), rest)
    except (QuickrollError, OSError) as error:
        if stopped():
            raise
        print(ERROR_PREFIX + printable(scrubbed(_explained(error))), file=sys.stderr)
        status = REFUSED_STATUS
    sys.stdout.flush()
    is_product = name.lower().strip() not in RUN_EPISODES
    if isinstance(output.failure, BrokenPipeError):
        status = 128 + signal.SIGPIPE if is_product else status
    elif output.failure:
        print(f"quickroll: cannot write to standard output: {output.failure.strerror}.", file=sys.stderr)
        status = REFUSED_STATUS if is_product else status
    sys.stderr.flush()
    return status


class _Output(io.FileIO):
    """A run goes on when its terminal is closed or its log is full."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


def _open_streams() -> _Output:
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # Or the next file would take a closed stream's place.
        os.set_inheritable(spare, True)
    os.close(spare)
    files = [_Output(descriptor, "w", closefd=False) for descriptor in (1, 2)]
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(file), "utf-8", "backslashreplace", line_buffering=True) for file in files
    )
    return files[0]


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {str(error.filename)[:200]}: {error.strerror}. Check the path and its permissions."
    return str(error)


def _dispatch(name: str, rest: list[str]) -> int:
    if name in ("--help", "-h"):
        print(overview(), end="")
        return 0
    if name == "--version":
        print(f"quickroll {import_module('importlib.metadata').version('quickroll')}")
        return 0
    if "=" in name or name.startswith("--"):
        raise QuickrollError("The command comes first, as in `quickroll eval --policy.path=…`.")
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    require_supported_system()
    if {"--help", "-h"} & set(rest):
        print(COMMANDS[name].help(rest), end="")
        return 0

    if name in RUN_EPISODES:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if name in NEED_LEROBOT:
        import_module("quickroll.bridge.versions").lerobot()  # It refuses one that is too old.
    # PyTorch's threads would otherwise spin between operations, on cores that the simulators need.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    import_module("quickroll.bridge.imports").process_is_ours = True  # type: ignore[attr-defined]
    status: int = import_module(f"quickroll.cli.{name}").run(rest)
    return status
