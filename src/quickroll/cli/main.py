"""The entry points. They import a command only when it runs, so that help comes at once."""

import contextlib
import os
import signal
import sys
from importlib import import_module, metadata
from types import FrameType
from typing import NoReturn

from quickroll.cli.help import COMMANDS, overview
from quickroll.core.errors import ERROR_PREFIX, REFUSED_STATUS, QuickrollError, unknown


class Stopped(KeyboardInterrupt):
    pass


def main(arguments: list[str] | None = None) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        status = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except QuickrollError as error:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr)
        status = REFUSED_STATUS
    except Stopped as stop:
        print("\nStopped. Finished episodes are stored, and the same command resumes.", file=sys.stderr)
        status = 128 + stop.args[0]
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    if "torch" in sys.modules and not sys.modules.keys() & {"ray", "wandb"}:
        os._exit(status)  # Unloading PyTorch takes a second, and all that we hold is closed.
    sys.exit(status)


def parallel() -> NoReturn:
    main(["parallel", *sys.argv[1:]])


def autotune() -> NoReturn:
    main(["autotune", *sys.argv[1:]])


def _stop(number: int, _: FrameType | None) -> None:
    raise Stopped(number)


def _dispatch(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name in ("--help", "-h", "help"):
        print(COMMANDS[rest[0]] if rest and rest[0] in COMMANDS else overview())
        return 0
    if name == "--version":
        print(f"quickroll {metadata.version('quickroll')}")
        return 0
    if "=" in name or name.startswith("--"):
        raise QuickrollError("The command comes first, as in `quickroll eval --policy.path=…`.")
    if name.lower() not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    if {"--help", "-h"} & set(rest):
        print(COMMANDS[name.lower()])
        return 0

    # PyTorch's threads would otherwise spin between operations, on cores that the simulators need.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    import_module("quickroll.bridge.imports").process_is_ours = True  # type: ignore[attr-defined]
    status: int = import_module(f"quickroll.cli.{name.lower()}").run(rest)
    return status
