"""Where a run's time went."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

WORKER_PHASES = ("reset", "physics", "rendering", "video", "idle")
MODEL_PHASES = ("preprocessing", "inference")


@dataclass(frozen=True)
class Usage:
    startup: float
    running: float
    seconds: dict[str, float]  # Added up over the workers, and over the policy's calls.
    mean_batch_size: float | None
    cpu_use: float | None
    gpu_use: float | None


def add_up(records: Sequence[dict[str, Any]]) -> Usage | None:
    """The usage of those commands that ran episodes."""
    records = [record for record in records if record.get("episodes")]
    if not records:
        return None
    totals: Counter[str] = Counter()
    for record in records:
        running = record["wall"] - record["startup"]
        totals.update(record["totals"])
        totals.update({"startup": record["startup"], "running": running, "capacity": running * record["cores"]})
    totals["inference"] = totals["policy"] - totals["preprocessing"]
    return Usage(
        totals["startup"],
        totals["running"],
        {phase: totals[phase] for phase in (*WORKER_PHASES, *MODEL_PHASES)},
        totals["rows"] / totals["calls"] if totals["calls"] else None,
        min(1, (totals["cpu"] + totals["main_cpu"]) / totals["capacity"]) if totals["capacity"] else None,
        totals["gpu_busy"] / totals["gpu_samples"] if totals["gpu_samples"] else None,
    )
