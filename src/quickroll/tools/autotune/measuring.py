"""Timing the model and one worker, each alone."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean, median

import psutil

from quickroll.core.batch_sizes import batch_ladder
from quickroll.core.errors import QuickrollError
from quickroll.core.policy import LoadContext, Policy, Turn
from quickroll.core.progress import Progress
from quickroll.core.records import Array, Job, Needs, Outcome, Sample
from quickroll.core.renderer import Renderer
from quickroll.core.timing import repeating
from quickroll.engine.pool import PoolEngine
from quickroll.engine.video_recorder import BLIND_FRAMES_PER_SECOND, steps_a_frame
from quickroll.policies.made_up import MadeUpEpisode, first_turns
from quickroll.policies.scripted import GivenSource, ScriptedSource
from quickroll.process.gpus import gpu_load, visible_gpus
from quickroll.process.hardware import GIGABYTE, free_gigabytes, usable_cores
from quickroll.results.store.folder import stored_facts
from quickroll.run.capacity import RENDERER_GIGABYTES
from quickroll.run.host import Running
from quickroll.run.plan import Plan
from quickroll.run.replicas.allotment import can_fork
from quickroll.run.session import Session
from quickroll.tools.autotune.choice import Machine, Measurements, ModelCost, WorkerCost

LARGEST_BATCH = 64
LARGEST_CPU_BATCH = 8
SMALL_MODEL_GIGABYTES = 2
SECONDS_A_SIZE = 1.5
TRIAL_CALLS = 4
TRIAL_STEPS = 40


class Replayer(Policy):
    """Reads what the real policy reads, and answers at once."""

    path = ""

    def __init__(self, needs: Needs, chunk: Array | None) -> None:
        super().__init__()
        self.needs, self._chunk = needs, chunk

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        assert self._chunk is not None
        return [self._chunk]


def measure(session: Session, plan: Plan, began: float) -> Measurements:
    machine = Machine(usable_cores(), free_gigabytes(), [gpu.gigabytes for gpu in visible_gpus()])
    options, dealt, first = plan.settings.eval, plan.request.distinct(), plan.job(plan.request.tasks[0], 0)
    steps, episodes = mean(task.max_steps for task in dealt), sum(map(len, dealt.values()))
    planning_seconds, start = time.time() - began, time.monotonic()

    one_worker = replace(options, workers=1, replicas=1, use_async_envs=True)
    work = plan.work()._replace(source=ScriptedSource("random"), options=one_worker)
    sample = session.host.sample(work, first, session.progress.notice)
    build_seconds = time.monotonic() - start
    model, stand_in = _measure_model(plan, sample, machine, session.progress)

    def worker_cost(renderer: Renderer) -> WorkerCost:
        with session.host.loaded(
            work._replace(source=GivenSource(stand_in), renderer=renderer), lambda _: [first]
        ) as running:
            return _measure_worker(plan, running, renderer, model.actions_per_call, build_seconds)

    worker = worker_cost(plan.renderer)
    if plan.renderer.on_gpu and options.render_device == "auto" and not stored_facts(plan.folder):
        with contextlib.suppress(QuickrollError):  # Without a software renderer there is nothing to choose.
            other = worker_cost(session.host.renderer(plan.benchmark, "cpu"))
            worker = replace(worker, render_seconds=worker.render_seconds | other.render_seconds)

    blind = 0 if stand_in.needs.cameras else steps * BLIND_FRAMES_PER_SECOND / sample.fps
    a_video = {"none": 0, "seen": 1 + blind, "full": steps / steps_a_frame(sample.fps, options.video_fps)}[first.video]
    filmed = mean(min(1, options.n_videos / len(indices)) for indices in dealt.values())
    model = replace(model, load_seconds=model.load_seconds + planning_seconds)
    return Measurements(machine, model, worker, len(dealt), episodes, steps, a_video * filmed)


def _gpu_gigabytes(plan: Plan) -> float:
    return load.gigabytes if (load := gpu_load(plan.source.card)) else 0


def _gpu_busy(plan: Plan) -> list[float]:
    return [load.busy] if (load := gpu_load(plan.source.card)) and load.busy is not None else []


def _measure_model(plan: Plan, sample: Sample, machine: Machine, progress: Progress) -> tuple[ModelCost, Replayer]:
    small = plan.source.gigabytes < SMALL_MODEL_GIGABYTES
    largest = plan.settings.eval.batch_size or (
        LARGEST_BATCH if machine.gpu_gigabytes else LARGEST_CPU_BATCH if small else 1
    )
    gpu_before, start = _gpu_gigabytes(plan), time.monotonic()
    context = LoadContext(
        plan.benchmark, lambda: sample, largest, largest, plan.threads, progress.notice, plan.settings.job.tf32
    )
    policy = plan.source.load(replace(context, allow_mismatch=plan.settings.eval.allow_mismatch))
    load_seconds = time.monotonic() - start
    with contextlib.closing(policy):
        if policy.needs.driver != "policy":
            nothing = ModelCost("none", 0.1, 0, load_seconds, 1, {1: 0}, {1: 0}, copied_as="shard")
            return nothing, Replayer(policy.needs, None)
        made_up = MadeUpEpisode(sample, seed=0)
        chunk = made_up.play(policy, calls=1)
        latency, cpu_seconds = {}, {}
        busy: list[float] = []
        for size in batch_ladder(policy.batch_size):
            busy.clear()
            with repeating(lambda: busy.extend(_gpu_busy(plan)), 0.2):
                seconds, cpu = _time_calls(policy, made_up, size)
            if size > policy.batch_size:  # It ran out of memory.
                break
            latency[size], cpu_seconds[size] = seconds, cpu
            if size > 1 and seconds / size > 0.9 * latency[1]:
                break
        if policy.batch_size > 1:  # A run at batch size 1 skips the start-up check of batches.
            load_seconds -= 4 * latency[1]
        gigabytes = psutil.Process().memory_info().rss / GIGABYTE
        costs = max(0, _gpu_gigabytes(plan) - gpu_before), load_seconds, len(chunk), latency, cpu_seconds
        model = ModelCost(policy.device, gigabytes, *costs, max(0.05, mean(busy or [1])), policy.concurrency)
        if plan.source.replicas == "never":
            model = replace(model, copied_as="shard")
        elif can_fork(plan.source, policy):
            model = replace(model, copied_as="forked replica")
        return model, Replayer(policy.needs, chunk)


def _time_calls(policy: Policy, made_up: MadeUpEpisode, size: int) -> tuple[float, float]:
    walls: list[float] = []
    cpus: list[float] = []
    while len(walls) < 2 or (sum(walls) < SECONDS_A_SIZE and len(walls) < 200):
        turns = first_turns(policy, [made_up] * size)
        wall, cpu = time.perf_counter(), time.process_time()
        policy.act(turns)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return median(walls[1:]), median(cpus[1:])


def _measure_worker(
    plan: Plan, running: Running, renderer: Renderer, actions_per_call: int, build_seconds: float
) -> WorkerCost:
    engine, stand_in, task = running.engine, running.replicas[0], plan.request.tasks[0]
    assert isinstance(engine, PoolEngine)
    blind = not stand_in.needs.cameras and plan.settings.eval.video != "none"

    def trial(index: int, steps: int) -> Outcome:
        short = replace(task, max_steps=min(steps, task.max_steps))
        return running.play([Job(short, index, plan.settings.job.seed + index, "seen" if blind else "none")])[0]

    gpu_before = _gpu_gigabytes(plan)
    first = trial(0, 1)  # It sets the renderer up.
    outcome = trial(1, TRIAL_STEPS if stand_in.needs.driver != "policy" else TRIAL_CALLS * actions_per_call)
    seconds, steps = outcome.seconds, len(outcome.actions)
    # The software renderer has threads, so its cost is the worker's CPU time less what runs on one.
    drawing = max(
        seconds["cpu"] - seconds["reset"] - seconds["physics"], seconds.get("rendering", 0) + seconds.get("video", 0)
    )
    every = steps_a_frame(engine.sample().fps, BLIND_FRAMES_PER_SECOND)
    frames = -(-steps // every) + 1 if blind else -(-steps // actions_per_call)
    return WorkerCost(
        psutil.Process(engine.workers[0].child.pid).memory_info().rss / GIGABYTE,
        build_seconds + max(0, first.seconds["cpu"] - drawing / frames),
        seconds["reset"],
        seconds["physics"] / steps,
        {"gpu" if renderer.on_gpu else "cpu": drawing / frames},
        max(0, _gpu_gigabytes(plan) - gpu_before) or RENDERER_GIGABYTES,
    )
