"""The batch size on an accelerator."""

import time

import torch

from quickroll.core.batch_sizes import batch_ladder, best_batch_size
from quickroll.policies.lerobot.chunked import ChunkedPolicy
from quickroll.policies.made_up import MadeUpEpisode, first_turns


def choose_batch_size(policy: ChunkedPolicy, made_up: MadeUpEpisode, limit: int, measure: bool) -> None:
    """cuDNN tunes itself and `compile_model` compiles for each new size, so only a few are ever used."""
    policy.batch_size = limit
    policy.padded_sizes = [1, limit] if policy.compiled else batch_ladder(limit)
    if not measure or policy.compiled:
        return
    latencies: dict[int, float] = {}
    for size in policy.padded_sizes:
        try:
            for _ in range(2):  # The first call at a size pays for the tuning.
                turns = first_turns(policy, [made_up]) * size
                start = time.perf_counter()
                policy.act_at_once(turns)
                latencies[size] = time.perf_counter() - start
        except torch.OutOfMemoryError:
            break
        if best_batch_size(latencies) * 4 <= size:
            break
    policy.batch_size = best_batch_size(latencies) if latencies else 1
