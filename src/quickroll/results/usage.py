"""Where a run's time went."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from quickroll.process.timing import time_covered
from quickroll.results.store.database import Command

WORKER_PHASES = ("reset", "physics", "rendering", "video", "idle")
START_UP_PHASES = ("tasks", "renderer", "hashes", "imports", "weights", "check", "policy", "simulator")
MODEL_PHASES = ("preprocessing", "inference")
BUSY = 0.8
LEAST_SAVING = 0.2  # Of the workers' time.
LEAST_SECONDS = 2  # That the run would be shorter by.


@dataclass(frozen=True)
class Usage:
    startup: float
    running: float
    seconds: dict[str, float]  # Added up over the workers, and over the policy's calls.
    mean_batch_size: float | None
    cpu_use: float | None
    gpu_use: float | None
    frames_drawn: int = 0
    frames_read: int = 0  # By the policy.
    is_plain: bool = False  # The environment is not known, and --eval.env_shortcuts was not given.
    building: float = 0  # The part of "reset" that went into a new environment for each episode.
    policy_use: float = 0  # The share of the time in which a call was under way, on average over the replicas.
    under_way: int = 0  # The most episodes at once.
    held_by: str = ""  # Why there were no more of them, if more would have been faster.

    def _share(self, seconds: float) -> float:
        return seconds / (sum(self.seconds[phase] for phase in WORKER_PHASES) or 1)

    @property
    def limit(self) -> str:
        """Which side limited the run, and what limited the number of episodes under way."""
        stepping = 1 - self._share(self.seconds["idle"])
        # A policy takes whoever waits, so it is always busy, with small batches, when the simulators are the limit.
        # A model on the CPU takes turns with the simulators, so the cores are full while neither side is.
        uses = {"The simulators": stepping, "The policy": self.policy_use, "The cores": self.cpu_use or 0}
        side = next((name for name, use in uses.items() if use > BUSY), "Neither side")
        shares = f"the workers were busy {stepping:.0%} of the time, and the policy {self.policy_use:.0%}"
        episodes = "One episode was" if self.under_way == 1 else f"Up to {self.under_way} episodes were"
        why = f"because {self.held_by}" if self.held_by else "and more would not have helped"
        return f"{side} limited the speed: {shares}. {episodes} under way, {why}."

    @property
    def shortcut_advice(self) -> str:
        """What `--eval.env_shortcuts=true` would save a plain run, if that is much."""
        drawing, building = self._share(self.seconds["rendering"]), self._share(self.building)
        read = min(1, self.frames_read / self.frames_drawn) if self.frames_drawn else 1
        unread = drawing * (1 - read)
        if not self.is_plain or unread + building < LEAST_SAVING or (unread + building) * self.running < LEAST_SECONDS:
            return ""
        facts = []
        if unread >= LEAST_SAVING / 2:
            facts.append(f"Drawing took {drawing:.0%} of the time, and the policy read {read:.0%} of the frames.")
        if building >= LEAST_SAVING / 2:
            facts.append(f"Building a new environment for each episode took {building:.0%} of the time.")
        return (
            f"{' '.join(facts)} If the environment never reads its own frames, and its reset leaves nothing of the "
            "episode before, pass `--eval.env_shortcuts=true`."
        )


def total_usage(commands: Sequence[Command]) -> Usage | None:
    """The usage of those commands that ran episodes. Start-up and running are by the clock, however many shards."""
    totals: Counter[str] = Counter()
    whole, running, paces = [], [], []
    for started, _, record in commands:
        if record.get("episodes"):
            seconds = record["wall"] - record["startup"]
            totals.update(record["totals"] | {"capacity": seconds * record["cores"]})
            if pace := record.get("pace"):
                totals.update({"callers": seconds * pace["callers"]})
                paces.append(pace)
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
        round(totals["frames_drawn"]),
        round(totals["frames_read"]),
        totals["plain_episodes"] > 0,
        min(totals["building"], totals["reset"]),  # A worker builds its first one during the start-up.
        min(1, totals["policy"] / totals["callers"]) if totals["callers"] else 0,
        max((pace["episodes"] for pace in paces), default=0),
        next((pace["held_by"] for pace in paces if pace["held_by"]), ""),
    )


def start_up_phases(commands: Sequence[Command]) -> dict[str, float]:
    """What the command with the longest start-up waited for. Work that went on meanwhile is in no phase."""
    record = max((command.usage for command in commands), key=lambda usage: usage.get("startup", 0))
    seconds = record.get("startup_phases", {})
    phases = {name: seconds[name] for name in START_UP_PHASES if seconds.get(name, 0) >= 0.05}
    return phases and phases | {"other": max(0, record["startup"] - sum(phases.values()))}
