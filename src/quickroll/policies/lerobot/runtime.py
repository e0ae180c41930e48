"""PyTorch's global settings, as `lerobot-eval` has them, for as long as a policy is loaded."""

import contextlib
import io
import logging
from collections.abc import Iterator

import torch

from quickroll.policies.lerobot.noise import global_state, set_global_state


@contextlib.contextmanager
def evaluation_settings(device: torch.device, threads: int, tf32: bool | None) -> Iterator[None]:
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    switches: list[tuple[object, str, bool]] = [(cudnn, "benchmark", True)]
    if tf32 is not None:
        switches += [(cudnn, "allow_tf32", tf32), (matmul, "allow_tf32", tf32)]
    with contextlib.ExitStack() as undo:
        if device.type in ("cuda", "xpu") and device.index is not None:  # Where a policy's own "cuda" then means.
            undo.enter_context(torch.get_device_module(device).device(device))
        undo.callback(set_global_state, device, global_state(device))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        for owner, name, value in switches:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """LeRobot prints and logs as it loads. What matters of that is checked, and reported as an error."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(level)
