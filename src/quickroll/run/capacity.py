"""How many simulators fit a machine's cores, memory and cards."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from quickroll.engine.pacing import Headroom
from quickroll.engine.pool import PoolEngine
from quickroll.interfaces.records import Renderer
from quickroll.interfaces.runner import PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.gpus import free_card_gigabytes, gpu_at
from quickroll.process.hardware import free_gigabytes
from quickroll.settings.options import EvalSettings

USABLE_MEMORY = 0.9
SPARE_GIGABYTES = 1
RENDERER_GIGABYTES = 0.6  # A guess at one OpenGL context on a GPU, for when none has been measured.


@dataclass(frozen=True)
class Share:
    """The part of a machine that one engine may use."""

    cores: int
    gigabytes: float
    card_gigabytes: float | None  # The card's size, not its free memory, so that a command repeats.
    cards: int = 1

    @classmethod
    def whole(cls, cards: Sequence[int], cores: int) -> "Share":
        sizes = [gpu.gigabytes for card in set(cards) if (gpu := gpu_at(card))]
        return cls(cores, free_gigabytes(), min(sizes, default=None), len(set(cards)))


def renderers_that_fit(card_gigabytes: float, model_gigabytes: float, each: float = RENDERER_GIGABYTES) -> int:
    return max(0, int((USABLE_MEMORY * card_gigabytes - model_gigabytes) / each))


def count_simulators(
    share: Share,
    benchmark: Benchmark,
    renderer: Renderer,
    options: EvalSettings,
    source: PolicySource,
    replicas: int = 1,
) -> int:
    """A run starts with one for each core, or for each row of the batches asked for, as far as they surely fit.

    Nothing is loaded yet, so the sizes are cautious guesses. The run adds more once it can measure its `headroom`.
    """
    if options.workers and options.use_async_envs:
        return options.workers
    if benchmark.is_served or not (options.use_async_envs or benchmark.shares_a_process):
        return 1
    rows = replicas * (options.batch_size if source.batches else 0)
    wanted = max(share.cores if options.use_async_envs else 1, rows)
    free = share.gigabytes - share.cards * source.gigabytes  # Each card's model is loaded through the main memory.
    limits = [wanted, int(USABLE_MEMORY * free / benchmark.worker_gigabytes)]
    if renderer.on_gpu and share.card_gigabytes:
        models = source.gigabytes * math.ceil(replicas / share.cards)
        limits.append(share.cards * renderers_that_fit(share.card_gigabytes, models))
    return max(replicas, min(limits))


def headroom(engine: PoolEngine, cards: Collection[int]) -> Headroom:
    """Measure how many more workers fit. Half a worker's memory is kept for each, which it needs to change scenes."""
    reserve, each = engine.size / 2, max(engine.benchmark.worker_gigabytes, engine.episode_gigabytes())
    rooms = [Headroom((free_gigabytes() - SPARE_GIGABYTES) / each - reserve, "the free memory")]
    if free := [gigabytes for gigabytes in map(free_card_gigabytes, cards) if gigabytes is not None]:
        fitting = len(cards) * (min(free) - SPARE_GIGABYTES) / RENDERER_GIGABYTES
        rooms.append(Headroom(fitting - reserve, "the GPU's free memory"))
    return min(rooms)
