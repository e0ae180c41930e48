"""Where a run's time went."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from quickroll.core.timing import time_covered
from quickroll.results.store.database import Command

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

    @property
    def waited_for_policy(self) -> bool:
        """For long, for most of the workers' time, and with hardware to spare."""
        idle_share = self.seconds["idle"] / (sum(self.seconds[phase] for phase in WORKER_PHASES) or 1)
        return self.running > 20 and idle_share > 0.75 and max(self.cpu_use or 0, self.gpu_use or 0) < 0.85


def add_up(commands: Sequence[Command]) -> Usage | None:
    """The usage of those commands that ran episodes. Start-up and running are by the clock, however many shards."""
    totals: Counter[str] = Counter()
    whole, running = [], []
    for started, _, record in commands:
        if record.get("episodes"):
            seconds = record["wall"] - record["startup"]
            totals.update(record["totals"] | {"capacity": seconds * record["cores"]})
            whole.append((started - record["startup"], started + seconds))
            running.append((started, started + seconds))
    if not running:
        return None
    totals["inference"] = totals["policy"] - totals["preprocessing"]
    return Usage(
        time_covered(whole) - time_covered(running),
        time_covered(running),
        {phase: totals[phase] for phase in (*WORKER_PHASES, *MODEL_PHASES)},
        totals["rows"] / totals["calls"] if totals["calls"] else None,
        min(1, (totals["cpu"] + totals["main_cpu"]) / totals["capacity"]) if totals["capacity"] else None,
        totals["gpu_busy"] / totals["gpu_samples"] if totals["gpu_samples"] else None,
    )
