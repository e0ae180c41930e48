"""The choice of replicas, workers, batch size and renderer, as a pure function of the measurements."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from quickroll.core.batch_sizes import batch_ladder
from quickroll.core.limits import MAX_PARALLEL
from quickroll.run.capacity import RENDERER_GIGABYTES, USABLE_MEMORY, renderers_that_fit
from quickroll.run.replicas.allotment import CPU_REPLICA_SHARE, QUICKEST_WORTH_FORKING

WORKERS_PER_CORE = 4
MOST_COPIES_PER_GPU = 4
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
    # How a second copy of it is had. A policy that cannot have replicas is copied with the whole command, as a shard.
    copied_as: Literal["forked replica", "replica", "shard"] = "replica"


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
    replicas: int  # In each shard, as are the workers.
    workers: int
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
    return min(good, key=lambda choice: (choice.shards * choice.replicas, choice.workers, choice.seconds))


def flags_of(choice: Choice, measured: Measurements, threads: int) -> dict[str, int]:
    """`threads` is the number that the model was measured with."""
    flags = {"eval.workers": choice.workers, "eval.batch_size": choice.batch_size}
    if measured.model.copied_as != "shard":
        flags["eval.replicas"] = choice.replicas
    if measured.model.copied_as == "forked replica" and choice.batch_size > 1:  # A batch changes their default.
        flags["eval.threads"] = threads
    return flags


def _render_device(measured: Measurements) -> str:
    machine, worker = measured.machine, measured.worker
    if len(worker.render_seconds) == 1 or not machine.gpu_gigabytes:
        return min(worker.render_seconds, key=lambda device: worker.render_seconds[device])
    fitting = renderers_that_fit(min(machine.gpu_gigabytes), measured.model.gpu_gigabytes, worker.gpu_gigabytes)
    return "gpu" if fitting else "cpu"


def _set_ups(measured: Measurements, render_device: str) -> Iterator[tuple[int, int, int]]:
    """Yield the copies of the model, the workers of each copy and the batch size."""
    machine, model, worker = measured.machine, measured.model, measured.worker
    gpus = len(machine.gpu_gigabytes)
    if gpus and (model.device == "cuda" or render_device == "gpu"):
        counts = [min(gpus * each, measured.episodes) for each in range(1, MOST_COPIES_PER_GPU + 1)]
    else:
        counts = []
    if model.device == "cpu" and model.latency[1] >= QUICKEST_WORTH_FORKING:
        counts += batch_ladder(min(machine.cores, measured.episodes))
    is_forked = model.copied_as == "forked replica"
    cards = 1 if is_forked else max(1, gpus)  # Forked replicas have no card, so all their workers render on one.
    for copies in counts or [1]:
        share = max(1, machine.cores // copies)
        most = min(WORKERS_PER_CORE * share, measured.episodes // copies, MAX_PARALLEL // copies)
        models = 1 + (copies - 1) * (CPU_REPLICA_SHARE if is_forked else 1)
        for workers, batch_size in itertools.product({*batch_ladder(most), min(share, most)}, model.latency):
            memory = models * model.gigabytes + copies * workers * worker.gigabytes
            sharing = math.ceil(copies / cards)
            card = min(machine.gpu_gigabytes) / sharing if gpus else math.inf
            fits_gpu = model.gpu_gigabytes <= USABLE_MEMORY * card
            if gpus and render_device == "gpu":
                fits_gpu = workers <= renderers_that_fit(card, model.gpu_gigabytes, worker.gpu_gigabytes)
            if batch_size <= workers and memory <= USABLE_MEMORY * machine.gigabytes and fits_gpu:
                yield copies, workers, batch_size


def predict(measured: Measurements, copies: int, workers: int, batch_size: int, render_device: str) -> Choice:
    """A run lasts as long as its busiest part needs: the cores, the model, or one worker's own episodes."""
    machine, model, worker = measured.machine, measured.model, measured.worker
    calls = math.ceil(measured.steps / model.actions_per_call)
    reads = calls * (model.device != "none")
    rendering = (reads + measured.video_frames) * worker.render_seconds[render_device]
    physics = worker.reset_seconds + measured.steps * worker.step_seconds
    latency, model_cpu = model.latency[batch_size], model.cpu_seconds[batch_size]
    if model.device == "cpu":
        latency = max(latency, model_cpu / max(1, machine.cores // copies))
    servers: float = copies * model.concurrency
    if model.device == "cuda":
        servers = min(servers, max(1, len(machine.gpu_gigabytes)) / model.gpu_busy)

    batches = measured.episodes * calls / batch_size
    work = {
        "rendering": measured.episodes * rendering,
        "physics": measured.episodes * physics,
        "model": batches * model_cpu,
    }
    shards = copies if model.copied_as == "shard" else 1
    builds = (max(measured.tasks * shards, copies * workers) - 1) * worker.build_seconds
    overhead = builds + (model.copied_as != "forked replica") * (copies - 1) * model.load_seconds
    idle_while_loading = (machine.cores - 1) * model.load_seconds - worker.build_seconds
    waits = 2 if batch_size > 1 else 1  # A full batch needs a second one gathering while it runs.
    rounds = math.ceil(measured.episodes / (copies * workers))
    limits = {
        max(work, key=lambda part: work[part]) + " on the CPU": sum(work.values()) / machine.cores,
        "the model": batches * latency / servers,
        "too few workers": rounds * (rendering + physics + calls * latency * waits),
    }
    bottleneck = max(limits, key=lambda part: limits[part])
    startup = (
        max(model.load_seconds, worker.build_seconds) + max(0, overhead - max(0, idle_while_loading)) / machine.cores
    )
    replicas, seconds = copies // shards, startup + limits[bottleneck]
    return Choice(shards, replicas, replicas * workers, batch_size, render_device, seconds, bottleneck)
