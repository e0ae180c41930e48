"""The choice of shards, workers, batch size and renderer, as a pure function of the measurements."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from quickroll.core.batch_sizes import batch_ladder
from quickroll.core.limits import MAX_PARALLEL
from quickroll.run.capacity import RENDERER_GIGABYTES, USABLE_MEMORY, renderers_that_fit

WORKERS_PER_CORE = 4
MOST_SHARDS_PER_GPU = 4
NEARLY_AS_FAST = 1.03
WORTH_ROUNDING = 1.1  # On a CPU, batch size 1 equals lerobot-eval bit for bit, so a batch has to gain this much.


@dataclass(frozen=True)
class Machine:
    cores: int
    gigabytes: float
    gpu_gigabytes: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class ModelCost:
    device: str  # "cpu", "cuda", "mps", "remote", or "none" for a policy that runs in the workers.
    gigabytes: float
    gpu_gigabytes: float
    load_seconds: float
    actions_per_call: int
    latency: dict[int, float]  # Seconds of a call, by batch size.
    cpu_seconds: dict[int, float]
    gpu_busy: float = 1.0  # The share of a call in which the GPU works.
    concurrency: int = 1


@dataclass(frozen=True)
class WorkerCost:
    """CPU seconds, each timed alone."""

    gigabytes: float
    build_seconds: float
    reset_seconds: float
    step_seconds: float
    render_seconds: dict[str, float]  # Of the frames for one call, on "gpu" or "cpu".
    gpu_gigabytes: float = RENDERER_GIGABYTES


@dataclass(frozen=True)
class Measurements:
    machine: Machine
    model: ModelCost
    worker: WorkerCost
    tasks: int
    episodes: int
    steps: float  # Of an episode that runs to its limit.
    video_frames: float = 0  # For each episode, beyond those that the policy reads.


@dataclass(frozen=True)
class Choice:
    shards: int
    workers: int  # In each shard.
    batch_size: int
    render_device: str
    seconds: float
    bottleneck: str


def choose(measured: Measurements) -> Choice:
    """The simplest set-up that is nearly as fast as any."""
    device = _render_device(measured)
    choices = [predict(measured, *set_up, device) for set_up in _set_ups(measured, device)]
    choices = choices or [predict(measured, 1, 1, 1, device)]
    exact = [choice for choice in choices if choice.batch_size == 1]
    fastest = min(choice.seconds for choice in choices)
    if measured.model.device == "cpu" and min(choice.seconds for choice in exact) <= WORTH_ROUNDING * fastest:
        choices, fastest = exact, min(choice.seconds for choice in exact)
    good = [choice for choice in choices if choice.seconds <= NEARLY_AS_FAST * fastest]
    return min(good, key=lambda choice: (choice.shards, choice.workers, choice.seconds))


def _render_device(measured: Measurements) -> str:
    machine, worker = measured.machine, measured.worker
    if len(worker.render_seconds) == 1 or not machine.gpu_gigabytes:
        return min(worker.render_seconds, key=lambda device: worker.render_seconds[device])
    fitting = renderers_that_fit(min(machine.gpu_gigabytes), measured.model.gpu_gigabytes, worker.gpu_gigabytes)
    return "gpu" if fitting else "cpu"


def _set_ups(measured: Measurements, render_device: str) -> Iterator[tuple[int, int, int]]:
    machine, model, worker = measured.machine, measured.model, measured.worker
    gpus = len(machine.gpu_gigabytes)
    if gpus and (model.device == "cuda" or render_device == "gpu"):
        shard_counts = [min(gpus * each, measured.episodes) for each in range(1, MOST_SHARDS_PER_GPU + 1)]
    else:
        shard_counts = batch_ladder(min(machine.cores, measured.episodes)) if model.device == "cpu" else [1]
    for shards in shard_counts:
        share = max(1, machine.cores // shards)
        most = min(WORKERS_PER_CORE * share, math.ceil(measured.episodes / shards), MAX_PARALLEL)
        for workers, batch_size in itertools.product({*batch_ladder(most), min(share, most)}, model.latency):
            memory = shards * (model.gigabytes + workers * worker.gigabytes)
            sharing = math.ceil(shards / max(1, gpus))
            card = min(machine.gpu_gigabytes) / sharing if gpus else math.inf
            fits_gpu = model.gpu_gigabytes <= USABLE_MEMORY * card
            if gpus and render_device == "gpu":
                fits_gpu = workers <= renderers_that_fit(card, model.gpu_gigabytes, worker.gpu_gigabytes)
            if batch_size <= workers and memory <= USABLE_MEMORY * machine.gigabytes and fits_gpu:
                yield shards, workers, batch_size


def predict(measured: Measurements, shards: int, workers: int, batch_size: int, render_device: str) -> Choice:
    """A run lasts as long as its busiest part needs: the cores, the model, or one worker's own episodes."""
    machine, model, worker = measured.machine, measured.model, measured.worker
    calls = math.ceil(measured.steps / model.actions_per_call)
    reads = calls * (model.device != "none")
    rendering = (reads + measured.video_frames) * worker.render_seconds[render_device]
    physics = worker.reset_seconds + measured.steps * worker.step_seconds
    latency, model_cpu = model.latency[batch_size], model.cpu_seconds[batch_size]
    if model.device == "cpu":
        latency = max(latency, model_cpu / max(1, machine.cores // shards))
    servers: float = shards * model.concurrency
    if model.device == "cuda":
        servers = min(servers, max(1, len(machine.gpu_gigabytes)) / model.gpu_busy)

    batches = measured.episodes * calls / batch_size
    work = {
        "rendering": measured.episodes * rendering,
        "physics": measured.episodes * physics,
        "model": batches * model_cpu,
    }
    builds = (max(measured.tasks * shards, shards * workers) - 1) * worker.build_seconds
    overhead = builds + (shards - 1) * model.load_seconds
    idle_while_loading = (machine.cores - 1) * model.load_seconds - worker.build_seconds
    waits = 2 if batch_size > 1 else 1  # A full batch needs a second one gathering while it runs.
    rounds = math.ceil(measured.episodes / (shards * workers))
    limits = {
        max(work, key=lambda part: work[part]) + " on the CPU": sum(work.values()) / machine.cores,
        "the model": batches * latency / servers,
        "too few workers": rounds * (rendering + physics + calls * latency * waits),
    }
    bottleneck = max(limits, key=lambda part: limits[part])
    startup = (
        max(model.load_seconds, worker.build_seconds) + max(0, overhead - max(0, idle_while_loading)) / machine.cores
    )
    return Choice(shards, workers, batch_size, render_device, startup + limits[bottleneck], bottleneck)
