"""How many simulators fit. Every way of running asks here."""

from dataclasses import dataclass

from quickroll.core.policy import PolicySource
from quickroll.core.renderer import Renderer
from quickroll.core.simulation import Benchmark
from quickroll.core.traits import traits_of
from quickroll.machine.gpus import gpu_at
from quickroll.machine.hardware import free_gigabytes, usable_cores
from quickroll.settings.options import EvalSettings

USABLE_MEMORY = 0.9
RENDERER_GIGABYTES = 0.6  # A guess at one OpenGL context on a GPU, for when none has been measured.


@dataclass(frozen=True)
class Share:
    """What one engine has of its machine."""

    cores: int
    gigabytes: float
    card_gigabytes: float | None  # By the card's size and not by what is free, so that a command repeats.

    @classmethod
    def whole(cls, card: int = 0, cores: int = 0) -> "Share":
        gpu = gpu_at(card)
        return cls(cores or usable_cores(), free_gigabytes(), gpu.gigabytes if gpu else None)


def renderers_that_fit(card_gigabytes: float, model_gigabytes: float, each: float = RENDERER_GIGABYTES) -> int:
    return max(0, int((USABLE_MEMORY * card_gigabytes - model_gigabytes) / each))


def count_workers(
    share: Share, benchmark: Benchmark, renderer: Renderer, options: EvalSettings, source: PolicySource | None
) -> int:
    """One for each core, or for each row of a batch that the user asks for, as far as the memory goes."""
    if options.workers and options.use_async_envs:
        return options.workers
    if traits_of(benchmark).served or not (options.use_async_envs or traits_of(benchmark).shares_a_process):
        return 1
    model = source.gigabytes if source else 0
    wanted = max(share.cores if options.use_async_envs else 1, options.batch_size if source and source.batches else 0)
    limits = [wanted, int(USABLE_MEMORY * (share.gigabytes - model) / benchmark.worker_gigabytes)]
    if renderer.on_gpu and share.card_gigabytes:
        limits.append(renderers_that_fit(share.card_gigabytes, model))
    return max(1, min(limits))
