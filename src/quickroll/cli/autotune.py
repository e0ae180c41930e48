"""`quickroll autotune`."""

import json
import shlex
import time
from dataclasses import asdict

from quickroll.cli.display import Display
from quickroll.cli.parser import COMMANDS
from quickroll.core.errors import QuickrollError
from quickroll.core.timing import format_duration
from quickroll.core.wording import count
from quickroll.run.session import Session
from quickroll.settings.flags import to_arguments
from quickroll.settings.options import Settings
from quickroll.tools.autotune.choice import Choice, Measurements, choose, flags_of
from quickroll.tools.autotune.measuring import measure


def run(arguments: list[str]) -> int:
    began = time.time()
    options, flags = COMMANDS["autotune"].parse(arguments)
    settings = Settings.from_flags(flags)
    if settings.job.backend != "local":
        raise QuickrollError("Autotune measures this machine. Drop --backend, and run it on one of the nodes.")
    with Display() as display, Session(display) as session:
        plan = session.plan(settings)
        measured = measure(session, plan, began)
    choice = choose(measured)

    tuned = settings.flags_without("eval.shard_id", "eval.num_shards")
    tuned |= flags_of(choice, measured, plan.threads)
    if plan.benchmark.uses_opengl and (choice.render_device == "gpu") != plan.renderer.on_gpu:
        tuned["eval.render_device"] = choice.render_device
    start = ["eval"] if choice.shards == 1 else ["parallel", f"--num-shards={choice.shards}"]
    command = shlex.join(["quickroll", *start, *to_arguments(tuned)])
    if options.json:
        found = {"measurements": asdict(measured), "choice": asdict(choice)}
        print(json.dumps(found | {"flags": flags_of(choice, measured, plan.threads), "command": command}, indent=2))
    else:
        print(f"{_describe(measured, choice)}\n\n{command}")
    return 0


def _describe(measured: Measurements, choice: Choice) -> str:
    machine, model, worker = measured.machine, measured.model, measured.worker
    gpus = ", ".join(f"{size:.0f} GB" for size in machine.gpu_gigabytes) or "none"
    latency = ", ".join(f"{size}: {1000 * seconds:.0f} ms" for size, seconds in model.latency.items())
    render = ", ".join(f"{1000 * seconds:.0f} ms on the {on.upper()}" for on, seconds in worker.render_seconds.items())
    copies = (
        f"shards: {choice.shards}, workers in each" if choice.shards > 1 else f"replicas: {choice.replicas}, workers"
    )
    model_line = (
        f"on {model.device}, {model.gigabytes:.1f} GB of RAM and {model.gpu_gigabytes:.1f} GB of GPU memory, "
        f"{model.actions_per_call} actions a call\n            latency by batch size: {latency}"
    )
    return f"""
Machine     {machine.cores} usable cores, {machine.gigabytes:.1f} GB of free RAM, GPUs: {gpus}
Model       {"runs inside the workers" if model.device == "none" else model_line}
Worker      {worker.gigabytes:.1f} GB, build {worker.build_seconds:.1f} s, reset {1000 * worker.reset_seconds:.0f} ms, \
step {1000 * worker.step_seconds:.1f} ms, render {render}
Bottleneck  {choice.bottleneck}
Use         {copies}: {choice.workers}, batch size: {choice.batch_size}, \
renderer: {choice.render_device}
Expect      {format_duration(choice.seconds)} for {count(measured.episodes, "episode")} run to their step limit; \
successes end sooner"""
