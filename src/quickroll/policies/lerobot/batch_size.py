"""The one place that chooses a batch size. A CPU gets batches only if the user asks for them."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping

import torch

from quickroll.policies.lerobot.chunked import ChunkedPolicy
from quickroll.policies.lerobot.plain import until_out_of_memory
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.process.hardware import GIGABYTE

GOOD_ENOUGH = 0.95  # Of the best rate. A smaller batch answers sooner and needs fewer workers to fill it.


def batch_ladder(limit: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, … and `limit`: few sizes, and under a third of a batch is ever padding."""
    rungs = {factor * 2**power for power in range(limit.bit_length()) for factor in (1, 3)}
    return sorted({size for size in rungs if size < limit} | {limit})


def best_batch_size(latencies: Mapping[int, float]) -> int:
    """The smallest size that serves nearly as many rows a second as any."""
    rates = {size: size / seconds for size, seconds in latencies.items()}
    return min(size for size, rate in rates.items() if rate >= GOOD_ENOUGH * max(rates.values()))


def padded_sizes(policy: ChunkedPolicy, limit: int) -> list[int]:
    """cuDNN tunes itself for each new size, and `compile_model` may compile for minutes, so only a few are used."""
    if policy.compiled:
        return sorted({1, *(math.ceil(limit * quarters / 4) for quarters in (1, 2, 3, 4))})
    return batch_ladder(limit)


def choose_batch_size(
    policy: ChunkedPolicy, synthetic: SyntheticEpisode, limit: int, measure: bool, renderer_gigabytes: float = 0
) -> None:
    """A compiled policy is called at each size even if nothing is measured, so that no episode waits for it."""
    policy.batch_size, policy.padded_sizes = limit, padded_sizes(policy, limit)
    if not (measure or policy.compiled):
        return
    latencies: dict[int, float] = {}
    with until_out_of_memory(), holding_back(renderer_gigabytes, policy.model.device):
        for size in policy.padded_sizes:
            # The first call at a size pays for the tuning, and the second records a compiled policy's CUDA graph.
            for _ in range(3 if policy.compiled else 2):
                turns = first_turns(policy, [synthetic]) * size
                start = time.perf_counter()
                policy.act_at_once(turns)
                seconds = time.perf_counter() - start
            latencies[size] = seconds
            if measure and best_batch_size(latencies) * 4 <= size:
                break
    policy.batch_size = best_batch_size(latencies) if measure and latencies else max(latencies, default=1)
    if policy.device in ("cuda", "xpu"):  # PyTorch keeps what it has freed, and OpenGL could not have it.
        torch.get_device_module(policy.device).empty_cache()


@contextlib.contextmanager
def holding_back(gigabytes: float, device: torch.device) -> Iterator[None]:
    """The renderers take their memory at their first frame, which is after the probe."""
    reserve = torch.empty(int(gigabytes * GIGABYTE), dtype=torch.uint8, device=device)
    try:
        yield
    finally:
        del reserve
