"""A run's one batch shape, and the check that a row's actions depend on nothing else in its batch.

A kernel is chosen by the shapes of its tensors, and each kernel rounds in its own way. Which episodes share a call
depends on timing, so an episode repeats only if every call has the same number of rows and the same prompt length.
"""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from quickroll.interfaces.errors import describe, is_out_of_memory
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.observations import PROMPT
from quickroll.interfaces.records import Array, EnvSpec
from quickroll.interfaces.runner import LoadContext
from quickroll.policies.lerobot.chunked import ChunkedPolicy
from quickroll.policies.lerobot.equivalence import close, precision
from quickroll.policies.lerobot.model import Model
from quickroll.policies.lerobot.noise import Noise, UnbatchableError, same_state
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.process.hardware import GIGABYTE
from quickroll.process.portable.patching import patched

ROWS_INTERACT = (
    "This policy's rounding depends on the other rows of its batch, so single episodes may not repeat. "
    "--eval.batch_size=1 makes them repeat."
)
SHARES_NOISE = (
    "A compiled policy draws one noise for a whole batch, so single episodes may not repeat. "
    "--eval.batch_size=1 or --policy.compile_model=false makes them repeat."
)


def wanted_rows(policy: ChunkedPolicy, sample: EnvSpec, context: LoadContext) -> int:
    """A CPU gets batches only if the user asks for them."""
    if not can_batch(policy, sample) or (policy.device == "cpu" and not context.batch_size):
        return 1
    return context.rows or context.batch_size or context.workers


def can_batch(policy: ChunkedPolicy, sample: EnvSpec) -> bool:
    return policy.family.batches == "any" or (policy.family.batches == "one prompt" and PROMPT not in sample.state)


@contextlib.contextmanager
def one_shape(model: Model) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        # cuDNN would choose its kernels by timing them, and so choose others in the next run.
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        torch.backends.cudnn.benchmark = False
        for step in model.steps:
            if getattr(step, "padding", None) == "longest" and getattr(step, "max_length", None):
                undo.enter_context(patched(step, padding="max_length"))
        yield


def set_up_batching(policy: ChunkedPolicy, sample: EnvSpec, context: LoadContext) -> str:
    """Says why, if it runs one row at a time."""
    if not can_batch(policy, sample):
        return "at batch size 1, since its family does not batch soundly"
    if (rows := wanted_rows(policy, sample, context)) == 1:
        return "at batch size 1"
    text = sample.task.text if policy.family.batches == "one prompt" else f"{sample.task.text} and then wait a moment"
    pair = [SyntheticEpisode(sample, seed=1), SyntheticEpisode(sample, seed=2, text=text)]
    turns = first_turns(policy, pair)
    with policy.uncompiled():
        alone = np.array(policy.act(turns))
    policy.draws_noise = not same_state(policy.noise(turns[0]).state, Noise(1, policy.model.device).state)
    try:
        with one_shape(policy.model), _holding_back(context.renderer_gigabytes, policy.model.device):
            together = _largest_that_fits(policy, pair, rows)
            if policy.compiled and policy.draws_noise and not policy.passed_noise:
                policy.unrepeatable = SHARES_NOISE
            elif not close(together, alone, precision(policy.model)):
                raise UnbatchableError("it differed")
            elif _rows_interact(policy, pair, together):
                policy.unrepeatable = ROWS_INTERACT
    except (UnbatchableError, RuntimeError, ValueError) as error:
        policy.batch_size = 1
        return f"at batch size 1, since a batch failed the check ({describe(error).splitlines()[0][:200]})"
    if policy.batch_size < rows:
        context.notify(Notice(f"A batch of {rows} does not fit the device's memory.", "speed"))
    return ""


def _largest_that_fits(policy: ChunkedPolicy, pair: list[SyntheticEpisode], rows: int) -> Array:
    policy.batch_size = rows
    while True:
        try:
            return np.array(policy.act_at_once(first_turns(policy, pair)))
        except RuntimeError as error:
            if not is_out_of_memory(error) or policy.batch_size < 4:
                raise
            policy.batch_size //= 2


def _rows_interact(policy: ChunkedPolicy, pair: list[SyntheticEpisode], together: Array) -> bool:
    """Play the first episode in every place at once, and then in the last place among others with a longer prompt."""
    first, other = (first_turns(policy, [episode] * policy.batch_size) for episode in pair)
    mixed = [*other[1:], *first_turns(policy, pair[:1])]
    chunks = [*policy.act_at_once(first), policy.act_at_once(mixed)[-1]]
    return not all(np.array_equal(chunk, together[0]) for chunk in chunks)


@contextlib.contextmanager
def _holding_back(gigabytes: float, device: torch.device) -> Iterator[None]:
    """The renderers take their memory at their first frame, which is after the check."""
    reserve = torch.empty(int(gigabytes * GIGABYTE), dtype=torch.uint8, device=device)
    try:
        yield
    finally:
        del reserve
        if device.type in ("cuda", "xpu"):  # PyTorch keeps what it has freed, and OpenGL could not have it.
            torch.get_device_module(device).empty_cache()
