"""PyTorch's global settings, as `lerobot-eval` has them, for as long as a policy is loaded."""

import contextlib
import io
import logging
from collections.abc import Iterator

import torch

from quickroll.policies.lerobot.noise import global_state, set_global_state


@contextlib.contextmanager
def evaluation_settings(device: torch.device, threads: int) -> Iterator[None]:
    before = torch.get_num_threads(), torch.backends.cudnn.benchmark, torch.backends.cuda.matmul.allow_tf32
    generators = global_state(device)
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        torch.backends.cudnn.benchmark, torch.backends.cuda.matmul.allow_tf32 = before[1:]
        set_global_state(device, generators)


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
