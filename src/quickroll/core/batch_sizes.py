"""Choosing among batch sizes."""

from collections.abc import Mapping

GOOD_ENOUGH = 0.95  # Of the best rate. A smaller batch answers sooner and needs fewer workers to fill it.


def batch_ladder(limit: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, … and `limit`: few sizes, and under a third of a batch is ever padding."""
    rungs = {factor * 2**power for power in range(limit.bit_length()) for factor in (1, 3)}
    return sorted({size for size in rungs if size < limit} | {limit})


def best_batch_size(latencies: Mapping[int, float]) -> int:
    """The smallest size that serves nearly as many rows a second as any."""
    rates = {size: size / seconds for size, seconds in latencies.items()}
    return min(size for size, rate in rates.items() if rate >= GOOD_ENOUGH * max(rates.values()))
