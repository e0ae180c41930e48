"""Errors that are shown to the user without a traceback, and the limits past which a value is refused."""

from __future__ import annotations

import importlib.util
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TypeVar

ERROR_PREFIX = "quickroll: error: "
REFUSED_STATUS = 2
INCOMPLETE_STATUS = 3
ALIKE = 0.75  # A slip of the finger, and not another word.
OUT_OF_MEMORY = (  # Each library has its own words: PyTorch, Python, JAX, cuBLAS, cuDNN, the CPU's allocator and MPS.
    *("out of memory", "memoryerror", "resource_exhausted", "alloc_failed", "allocation_failed"),
    *("can't allocate memory", "invalid buffer size"),
)
GPU_FAULT = re.compile(  # The same holds for a failed call to the GPU. After many of them, all later calls fail too.
    r"(CUDA|HIP|cuDNN) (driver |unknown |runtime )?(error|failure|out of memory|initialization failed)|\[CUDA\]"
    r"|CUDA_ERROR_|cudaError|CU(BLAS|DNN|SOLVER)_STATUS_|No CUDA GPUs are available"
)

Row = TypeVar("Row")
Answer = TypeVar("Answer")
MAX_EPISODES = 1_000_000
MAX_STEPS = 100_000
MAX_PARALLEL = 1024  # Workers, rows of a batch, shards, threads.
MAX_SEED = 2**32 - 1 - MAX_EPISODES  # NumPy takes 32 bits, and episode i adds i.
VIDEO_SIZE = 320  # The longest side of a video in pixels, unless a flag says otherwise.
VIDEO_FPS = 20  # Likewise, its most frames a second.


class QuickrollError(Exception):
    """A problem that the user can put right, such as a wrong flag or a folder that holds another experiment.

    The message names the cause and the way out. The command line prints it without a traceback, and exits with status
    2. Raise it from a benchmark or a policy to stop the whole run in the same way.
    """


class CallError(Exception):
    """One call of a policy failed, which ends its episode and not the run. The message says all."""


class LostError(CallError):
    """A process or a connection was lost during a call. No other failure gets its episode a second attempt."""


class ProcessLostError(QuickrollError):
    """A process that held a policy or a simulator has died or hung."""


class DeviceError(QuickrollError):
    """The device that a policy computes on has failed or is full, which is no episode's result."""


class EntryImportError(QuickrollError):
    """The module that an entry names cannot be imported here."""


class UnknownFlagError(QuickrollError):
    flag = ""


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> QuickrollError:
    choices = sorted(known)
    meant = _nearest(name, choices)
    advice = f"Did you mean '{meant}'?" if meant else advice or f"Choose from: {', '.join(choices)}."
    return QuickrollError(f"Unknown {kind} '{name[:80]}'. {advice}")


def unknown_flag(prefix: str, name: str, known: Iterable[str], advice: str = "") -> UnknownFlagError:
    """`known` and `name` are without the section's `prefix`, which would make any two look alike."""
    meant = _nearest(name, sorted(known))
    advice = f"Did you mean '--{prefix}{meant}'?" if meant else advice or "Add --help to see the flags."
    error = UnknownFlagError(f"Unknown flag '--{prefix}{name[:80]}'. {advice}")
    error.flag = prefix + name
    return error


def _nearest(name: str, choices: list[str]) -> str | None:
    spellings = {choice.lower().replace("-", "_"): choice for choice in choices}
    matches = get_close_matches(name[:200].lower().replace("-", "_"), spellings, n=1, cutoff=ALIKE)
    return spellings[matches[0]] if matches else None


def not_installed(what: str, extra: str) -> QuickrollError:
    return QuickrollError(f"{what} is not installed. Add the extra '{extra}': {install_command(f'quickroll[{extra}]')}")


def install_command(requirement: str) -> str:
    """For the Python that is running. Its quickroll, wherever it came from, meets `quickroll[EXTRA]` and stays."""
    if importlib.util.find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", requirement])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, requirement])  # uv leaves pip out.


def require_supported_system() -> None:
    if sys.platform == "win32":
        raise QuickrollError("Windows is not supported. Run quickroll under WSL 2, on Linux or on macOS.")


def retry_by_rows(
    failure: str,
    rows: Iterable[Row],
    alone: Callable[[Row], Answer],
    has_failed: Callable[[Answer], bool],
    as_error: Callable[[str], Answer],
) -> list[Answer]:
    """Try each row of a failed batch alone to find the bad one, which then ends no other episode."""
    answers = [alone(row) for row in rows]
    if is_out_of_memory(failure) or any(map(has_failed, answers)):  # A batch that is too large blames no episode.
        return answers
    # To let the rows go on would give a policy that fails by chance a second try.
    reason = (
        f"{failure}\nThis was in a batch, and none of its episodes failed alone, so each of them ends in an error. If "
        "the policy cannot take batches, pass --eval.batch_size=1."
    )
    return [as_error(reason)] * len(answers)


def is_out_of_memory(error: BaseException | str) -> bool:
    """It goes by the words, which the compiler's wrappers and other processes pass on, as they do not the class."""
    text = error if isinstance(error, str) else describe(error)
    return any(words in text.lower() for words in OUT_OF_MEMORY)


def require_working_gpu(failure: str) -> None:
    """`failure` is about to end an episode in an error."""
    if GPU_FAULT.search(failure):
        raise DeviceError(
            f"The policy's GPU has failed or is full. {failure.strip()}\n"
            "The finished episodes are stored, and the same command resumes in a new process. If it stops again, check "
            "the GPU with `nvidia-smi`, or set CUDA_LAUNCH_BLOCKING=1 to find a fault in the policy's own kernels."
        )


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, (QuickrollError, CallError)) else f"{type(error).__name__}: {error}"


def require_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise QuickrollError(f"{flag} must be between {low:,} and {high:,}, not {value}.")
