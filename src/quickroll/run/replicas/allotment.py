"""How many replicas of a policy run, on which cards, and with how many threads.

For example, a checkpoint on a machine with four cards gets `Allotment(cards=(0, 1, 2, 3), replicas=4)`. These functions
take descriptions of the machine and never touch the hardware.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from quickroll.interfaces.runner import PolicyRunner, PolicySource
from quickroll.process.gpus import Gpu
from quickroll.run.capacity import RENDERER_GIGABYTES, USABLE_MEMORY
from quickroll.settings.options import EvalSettings

QUICKEST_WORTH_FORKING = 0.003  # Seconds of a call. Handing a quicker one to another process costs too much.
CPU_REPLICA_SHARE = 0.2  # The share of a loaded model's memory that a forked replica needs for a call's own tensors.


@dataclass(frozen=True)
class Allotment:
    """The replicas that load the policy for themselves. The default means that this process loads it."""

    cards: tuple[int, ...] = ()  # The card of each replica, if they run on cards.
    replicas: int = 1

    def card_of(self, worker: int) -> int | None:
        """Worker i is served by replica i mod M, and renders on that replica's card."""
        return self.cards[worker % self.replicas] if self.cards else None

    def renderer_gigabytes(self, renderers: Sequence[int], own_card: int) -> float:
        """The memory that a replica must leave free for OpenGL, given the card of each context that is yet to open.

        Replicas that share a card load at the same time, so each of them holds back only its part.
        """
        sharing = Counter(self.cards or [own_card])
        return RENDERER_GIGABYTES * max(renderers.count(card) / replicas for card, replicas in sharing.items())


def runs_on_cpu(source: PolicySource, gpus: Sequence[Gpu]) -> bool:
    return source.device == "cpu" or not gpus


def own_card(source: PolicySource, gpus: Sequence[Gpu]) -> int:
    """The card that the policy takes in this process. A saved config may name one that this machine lacks."""
    return source.card if source.card < len(gpus) else 0


def allot_cards(source: PolicySource, asked: int, gpus: Sequence[Gpu], most: int, free_gigabytes: float) -> Allotment:
    """Place up to `most` replicas that each load their own weights. `asked` is `--eval.replicas`; 0 is automatic."""
    if source.replicas == "never" or (source.replicas == "on request" and not asked):
        return Allotment()
    if runs_on_cpu(source, gpus):  # There a checkpoint is loaded once, and its replicas are forked.
        return Allotment((), min(asked, most)) if source.replicas == "on request" else Allotment()
    if source.is_pinned_to_a_card and source.card >= len(gpus):  # Loading refuses it, and names the way out.
        return Allotment()
    roomy = [card for card, gpu in enumerate(gpus) if gpu.gigabytes >= source.gigabytes / 2]
    cards = roomy if roomy and not source.is_pinned_to_a_card else [own_card(source, gpus)]
    loadable = int(USABLE_MEMORY * free_gigabytes / (source.gigabytes or 1))  # Weights pass through the main memory.
    replicas = max(1, min(asked or min(len(cards), loadable), most))
    if replicas == 1 and own_card(source, gpus) in cards:
        return Allotment()
    return Allotment(tuple(cards[place % len(cards)] for place in range(replicas)), replicas)


def replica_cores(source: PolicySource, options: EvalSettings, gpus: Sequence[Gpu], cores: int, episodes: int) -> int:
    """The cores of each replica of a checkpoint. On a CPU that is one, unless there are too few episodes for them all.

    The number of threads changes rounding, so at batch size 1 it never depends on a timing, or on the number of
    replicas or workers. A run in batches keeps its rows together on every core, unless it asks for replicas.
    """
    if not runs_on_cpu(source, gpus):
        sharing = 1 if source.is_pinned_to_a_card else len(gpus)
    elif options.batch_size > 1:
        sharing = options.replicas or 1
    else:
        sharing = episodes
    return max(1, cores // sharing)


def can_fork(source: PolicySource, loaded: PolicyRunner) -> bool:
    """CUDA does not survive a fork, nor do macOS's system libraries, and a user's own code may not."""
    return source.replicas == "automatic" and loaded.device == "cpu" and sys.platform == "linux"


def cpu_replicas(
    asked: int, cores: int, threads: int, workers: int, source: PolicySource, free_gigabytes: float
) -> int:
    """The most replicas that could help on a CPU. They are forked from one loaded model, and share its weights."""
    fitting = int(USABLE_MEMORY * free_gigabytes / (CPU_REPLICA_SHARE * (source.gigabytes or 1)))
    return max(1, min(asked or min(cores // threads, fitting), workers))
