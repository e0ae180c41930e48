"""The entry points. Nothing is imported before a signal can be met, and a command only when it runs."""

import os
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, NoReturn

STOPPED = b"\nStopped. Finished episodes are stored, and the same command with --resume=true goes on.\n"
THREADS_SECONDS = 3

_signals: list[int] = []


def main(arguments: list[str] | None = None) -> "NoReturn":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    sys.unraisablehook = _unraisable
    try:
        from quickroll.cli.dispatch import run

        status = run(sys.argv[1:] if arguments is None else arguments, stopped=lambda: bool(_signals))
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except BaseException:  # A library may have turned the interruption into an error of its own.
        if not _signals:
            raise
        _exit_stopped()
    if "torch" in sys.modules and not sys.modules.keys() & {"ray", "wandb"}:
        os._exit(status)  # Unloading PyTorch takes a second, and all that we hold is closed.
    import threading

    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        # Python would wait for ever for a thread that a policy has left running.
        deadline = threading.Timer(THREADS_SECONDS, os._exit, [status])
        deadline.daemon = True
        deadline.start()
    sys.exit(status)


def parallel() -> "NoReturn":
    main(["parallel", *sys.argv[1:]])


def autotune() -> "NoReturn":
    main(["autotune", *sys.argv[1:]])


def _stop(number: int, frame: "FrameType | None") -> None:
    """Unwind, so that jobs are cancelled. But an import cannot be broken off safely, and a kill loses nothing."""
    _signals.append(number)
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if frame or len(_signals) > 1:
        _exit_stopped()
    raise KeyboardInterrupt


def _unraisable(failure: "Any") -> None:
    """Python drops an interruption that lands in a finaliser."""
    if _signals:
        _exit_stopped()
    sys.__unraisablehook__(failure)


def _exit_stopped() -> "NoReturn":
    try:
        os.write(2, STOPPED + (b"\x1b[?25h" if os.isatty(2) else b""))  # The progress bar hides the cursor.
    finally:
        os._exit(128 + _signals[0])
