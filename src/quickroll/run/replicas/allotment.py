"""How many replicas of a policy run, on which cards, and with how many threads. It only looks at descriptions."""

from collections.abc import Sequence
from dataclasses import dataclass

from quickroll.core.policy import PolicySource
from quickroll.machine.gpus import Gpu
from quickroll.run.capacity import USABLE_MEMORY

CPU_REPLICA_SHARE = 0.2  # Of a loaded model's memory: what a forked replica needs for a call's own tensors.
QUICKEST_WORTH_FORKING = 0.003  # Seconds of a call. Handing a quicker one to another process costs too much.


@dataclass(frozen=True)
class Allotment:
    cards: tuple[int, ...] = ()  # The card of each replica, if they run on cards.
    replicas: int = 1

    def card_of(self, worker: int) -> int | None:
        """Worker i is served by replica i mod M, and renders on its card."""
        return self.cards[worker % self.replicas] if self.cards else None


def runs_on_cpu(source: PolicySource, gpus: Sequence[Gpu]) -> bool:
    return source.device == "cpu" or not gpus


def allot_cards(
    source: PolicySource, asked: int, gpus: Sequence[Gpu], episodes: int, free_gigabytes: float
) -> Allotment:
    """For a policy that each replica loads for itself. `asked` is `--eval.replicas`, where 0 is automatic."""
    if source.replicas == "never" or (source.replicas == "on request" and not asked):
        return Allotment()
    if runs_on_cpu(source, gpus):
        return Allotment((), min(asked, episodes)) if source.replicas == "on request" else Allotment()
    roomy = [card for card, gpu in enumerate(gpus) if gpu.gigabytes >= source.gigabytes / 2]
    cards = [source.card] if ":" in source.device else roomy or [0]
    loadable = int(USABLE_MEMORY * free_gigabytes / (source.gigabytes or 1))  # Weights pass through the main memory.
    replicas = max(1, min(asked or min(len(cards), loadable), episodes))
    if replicas == 1 and cards[0] == source.card:
        return Allotment()
    return Allotment(tuple(cards[place % len(cards)] for place in range(replicas)), replicas)


def cpu_threads(cores: int, episodes: int, batch_size: int) -> int:
    """The threads of each replica of a model on a CPU: one, unless there are too few episodes to use every core.

    Threads change rounding. So this follows from the command and the machine alone, and never from a timing or from
    the number of replicas or workers. A batch gains more from its rows being together, so it gets every core.
    """
    return cores if batch_size > 1 else max(1, cores // episodes)


def cpu_replicas(
    asked: int, cores: int, threads: int, workers: int, source: PolicySource, free_gigabytes: float
) -> int:
    """The most that could help. They are forked from one loaded model, so they share its weights."""
    fitting = int(USABLE_MEMORY * free_gigabytes / (CPU_REPLICA_SHARE * (source.gigabytes or 1)))
    return max(1, min(asked or min(cores // threads, fitting), workers))
