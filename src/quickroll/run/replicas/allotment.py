"""How many replicas of a policy run, on which cards, and with how many threads.

For example, a checkpoint on a machine with four cards gets `Allotment(cards=(0, 1, 2, 3), replicas=4)`. These functions
take descriptions of the machine and never touch the hardware.
"""

import sys
from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import dataclass

from quickroll.interfaces.runner import PolicyRunner, PolicySource
from quickroll.process.gpus import Gpu
from quickroll.run.capacity import RENDERER_GIGABYTES, USABLE_MEMORY
from quickroll.settings.options import EvalSettings

QUICKEST_WORTH_FORKING = 0.003  # Seconds of a call. Handing a quicker one to another process costs too much.
CPU_REPLICA_SHARE = 0.2  # The share of a loaded model's memory that a forked replica needs for a call's own tensors.
CARD_REPLICA_GIGABYTES = 4  # The main memory that a replica keeps once its weights are on the card.
WORKING_GIGABYTES = 2  # What a card needs beside the weights: CUDA's context, a small batch and one renderer.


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


def runs_on_cpu(source: PolicySource, gpus: Sized) -> bool:
    return source.device == "cpu" or not gpus


def own_card(source: PolicySource, gpus: Sized) -> int:
    """The card that the policy takes in this process. A saved config may name one that this machine lacks."""
    return source.card if source.card < len(gpus) else 0


def roomy_cards(source: PolicySource, room: Sequence[float]) -> list[int]:
    """The cards whose free gigabytes hold the weights. If none does, the emptiest are tried: loading may cast them."""
    needed = min(source.weights_gigabytes + WORKING_GIGABYTES, USABLE_MEMORY * max(room, default=0))
    return [card for card, free in enumerate(room) if free >= needed]


def first_card(source: PolicySource, room: Sequence[float]) -> int:
    """The policy's own card, unless someone else has filled it."""
    own, roomy = own_card(source, room), roomy_cards(source, room)
    return own if own in roomy or source.is_pinned_to_a_card else min(roomy, default=0)


def loading_at_once(source: PolicySource, free_gigabytes: float) -> int:
    """Weights pass through the main memory on their way to a card, so replicas may have to take turns to load."""
    return max(1, int(USABLE_MEMORY * free_gigabytes / (source.gigabytes or 0.1)))


def allot_cards(source: PolicySource, asked: int, room: Sequence[float], most: int, free_gigabytes: float) -> Allotment:
    """Place up to `most` replicas that each load their own weights. `asked` is `--eval.replicas`; 0 is automatic.

    `room` has the free gigabytes of each card.
    """
    if source.replicas == "never" or (source.replicas == "on request" and not asked):
        return Allotment()
    if runs_on_cpu(source, room):  # There a checkpoint is loaded once, and its replicas are forked.
        return Allotment((), min(asked, most)) if source.replicas == "on request" else Allotment()
    if source.is_pinned_to_a_card and source.card >= len(room):  # Loading refuses it, and names the way out.
        return Allotment()
    cards = [source.card] if source.is_pinned_to_a_card else roomy_cards(source, room)
    fitting = 1 + int((USABLE_MEMORY * free_gigabytes - source.gigabytes) / CARD_REPLICA_GIGABYTES)
    replicas = max(1, min(asked or min(len(cards), fitting), most))
    if replicas == 1 and own_card(source, room) in cards:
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
