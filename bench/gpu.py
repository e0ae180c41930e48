"""Try a real GPU in under eight minutes: python -m bench.gpu [POLICY...].

It runs untrained LeRobot policies of their full size on Meta-World, and prints the rates of the renderer and of each
model, whether episodes equal stock's and repeat, and the share of the machine's limit. It needs only LeRobot and
Meta-World, and `smolvla` needs its backbone's tokenizer from the Hub. With --quick it is a rehearsal for any machine.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import quickroll
from bench.checkpoints import save_checkpoint
from bench.process import Cost, measure
from bench.stock import COMMAND as STOCK
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.process.gpus import visible_gpus
from quickroll.process.hardware import default_threads, usable_cores
from quickroll.process.rendering import choose_renderer
from quickroll.results.store.folder import open_run

FOLDER = Path(".bench/gpu")
TASKS = ("pick-place-v3", "assembly-v3")
FULL_SIZE: dict[str, dict[str, Any]] = {
    "act": {"dim_model": 512, "dim_feedforward": 3200, "n_heads": 8, "n_encoder_layers": 4, "n_action_steps": 10},
    "diffusion": {"down_dims": (512, 1024, 2048)},
    "smolvla": {"n_action_steps": 10},
}


@dataclass(frozen=True)
class Trial:
    episodes: int  # Of each task.
    steps: int
    renderer: dict[str, str]

    def flags(self, family: str, name: str, tasks: int, episodes: int) -> list[str]:
        device = "cuda" if visible_gpus() else "cpu"
        policy = [f"--policy.path={FOLDER / family}", f"--policy.device={device}", f"--output_dir={FOLDER / name}"]
        return [
            *policy,
            "--env.type=metaworld",
            f"--env.task={','.join(TASKS[:tasks])}",
            f"--eval.n_episodes={episodes}",
        ]

    def ours(self, family: str, name: str, tasks: int, episodes: int, *options: str) -> Cost:
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        flags = [*self.flags(family, name, tasks, episodes), f"--eval.max_episode_steps={self.steps}", *options]
        return measure([sys.executable, "-m", "quickroll", "eval", *flags, "--eval.video=none"], FOLDER / f"{name}.log")

    def stock(self, family: str, name: str, tasks: int, episodes: int, batch_size: int) -> Cost:
        command = [*STOCK, *self.flags(family, name, tasks, episodes), f"--eval.batch_size={batch_size}"]
        switches = {"BENCH_VIDEOS": "0", "BENCH_STEPS": str(self.steps), "BENCH_ACTIONS": f"{FOLDER / name}.npz"}
        return measure(command, FOLDER / f"{name}.log", **switches, **self.renderer)


def draw_for_a_second(start: Any, rates: Any) -> None:
    benchmark = MetaWorld(TASKS[0])
    simulator = benchmark.simulator(benchmark.tasks()[0])
    simulator.reset(0, 0)
    simulator.render("pixels")
    start.wait(120)
    began, frames = time.monotonic(), 0
    while time.monotonic() - began < 1:
        simulator.render("pixels")
        frames += 1
    rates.put(frames / (time.monotonic() - began))
    simulator.close()


def frames_a_second(processes: int) -> float:
    context = multiprocessing.get_context("spawn")
    start, rates = context.Barrier(processes), context.Queue()
    for _ in range(processes):
        context.Process(target=draw_for_a_second, args=(start, rates), daemon=True).start()
    return sum(rates.get(timeout=120) for _ in range(processes))


def actions_in(name: str) -> dict[tuple[str, int], np.ndarray]:
    if (stocks := FOLDER / f"{name}.npz").exists():
        return {(TASKS[0], index): actions for index, actions in enumerate(np.load(stocks).values())}
    return {(episode.task_name, episode.index): episode.actions for episode in quickroll.load(FOLDER / name).episodes}


def agreement(name: str, other: str, verb: str) -> str:
    ones, others = actions_in(name), actions_in(other)
    pairs = [(actions, others[key]) for key, actions in ones.items()]
    gap = max(np.abs(one[: len(two)] - two[: len(one)]).max() for one, two in pairs)
    same = sum(np.array_equal(*pair) for pair in pairs)
    return f"{same} of {len(pairs)} episodes {verb} bit for bit, and the largest gap in an action is {gap:.1e}"


def try_equality(trial: Trial) -> None:
    """Stock seeds a policy's noise once for a whole run, so only ACT can be compared episode by episode."""
    threads = f"--eval.threads={default_threads(usable_cores())}"  # As stock has. On a CPU they change rounding.
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(trial.stock, "act", name, 1, 2, 1) for name in ("stock-1", "stock-2")]
        runs.append(pool.submit(trial.ours, "act", "ours-1", 1, 2, "--eval.batch_size=1", threads))
    for run in runs:
        run.result()
    print(f"act, batch size 1: {agreement('ours-1', 'stock-1', "equal stock's")}.")
    print(f"  In a second run of stock, {agreement('stock-2', 'stock-1', 'repeat')}.")


def try_speed(trial: Trial, family: str, frame_rate: float) -> Cost:
    cost = trial.ours(family, f"{family}-default", 2, trial.episodes)
    run = open_run(FOLDER / f"{family}-default")
    record = run.commands[-1].usage
    totals, running, rows = record["totals"], record["wall"] - record["startup"], run.facts["batch_size"]
    call = totals["policy"] / totals["calls"]
    limits = {
        "the model": totals["rows"] * call / rows,
        "the cores": (totals["reset"] + totals["physics"]) / usable_cores(),
        "the renderer": totals["rows"] * (2 if family == "diffusion" else 1) / frame_rate,
    }
    print(
        f"{family}, default flags, {2 * trial.episodes} episodes: {cost.seconds:.1f} s in {cost.gigabytes:.1f} GB, of "
        f"which {running:.1f} s once started, with up to {record['pace']['episodes']} under way.\n"
        f"  A call of {rows} rows takes {1000 * call:.0f} ms, which is {rows / call:.0f} rows a second. The mean batch "
        f"held {totals['rows'] / totals['calls']:.1f} episodes.\n"
        f"  That is {max(limits.values()) / running:.0%} of the limit: "
        f"{', '.join(f'{seconds:.1f} s for {name}' for name, seconds in limits.items())}."
    )
    few = -(-rows // 2)  # As many as give the same batch size.
    trial.ours(family, f"{family}-again", 2, few, f"--eval.workers={max(1, usable_cores() - 3)}")
    print(f"  With other workers, {agreement(f'{family}-again', f'{family}-default', 'repeat')}.")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("policies", nargs="*", metavar="POLICY", help=f"from {', '.join(FULL_SIZE)}; by default act")
    parser.add_argument("--episodes", type=int, default=48, help="for each of two tasks")
    parser.add_argument("--quick", action="store_true", help="two episodes of two steps")
    parser.add_argument("--no-stock", action="store_true", help="do not time stock, which takes half of the time")
    options = parser.parse_args()
    if unknown := set(options.policies) - FULL_SIZE.keys():
        parser.error(f"no such policy: {', '.join(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    renderer, cores = choose_renderer(), usable_cores()
    trial = Trial(*((2, 2) if options.quick else (options.episodes, 500)), renderer.environment)
    print(f"{', '.join(gpu.name for gpu in visible_gpus()) or 'No GPU'}; {cores} cores; renderer: {renderer.name}")
    os.environ.update(renderer.environment)
    alone, together = frames_a_second(1), frames_a_second(cores)
    print(f"One process draws {alone:.0f} frames a second at 480×480, and {cores} draw {together:.0f}.")
    families = list(dict.fromkeys(["act", *options.policies]))
    for family in families:
        save_checkpoint(FOLDER / family, family, "metaworld", **FULL_SIZE[family])
    try_equality(trial)
    costs = {family: try_speed(trial, family, max(alone, together)) for family in families}
    if options.no_stock:
        return
    batch_size = min(cores, trial.episodes)
    stock = trial.stock("act", "stock-batched", 2, trial.episodes, batch_size)
    print(
        f"act, stock at batch size {batch_size}: {stock.seconds:.1f} s in {stock.gigabytes:.1f} GB, so quickroll is "
        f"{stock.seconds / costs['act'].seconds:.1f} times as fast."
    )


if __name__ == "__main__":
    main()
