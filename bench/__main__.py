"""quickroll, stock `lerobot-eval` and the hardware's limit, side by side."""

import argparse
import json
import shutil
import subprocess
import sys

import numpy as np

import quickroll
from bench.process import measure
from bench.stock import run_stock
from bench.workloads import FOLDER, WORKLOADS, Workload
from quickroll.results.folder import open_run

USUAL_ROWS = ["metaworld-50", "metaworld-10", "metaworld-1", "libero-10", "pusht", "pusht-batched"]
NOISY_FAMILIES = ("diffusion", "smolvla")


def limit_seconds(workload: Workload) -> float:
    """The CPU time of the resets, the physics, the frames read and the forward passes, each alone, over the cores."""
    command = [sys.executable, "-m", "quickroll", "autotune", "--json", "--eval.batch_size=1", *workload.flags()]
    measured = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["measurements"]
    worker, model = measured["worker"], measured["model"]
    a_call = model["cpu_seconds"]["1"] + min(worker["render_seconds"].values())
    episodes = quickroll.load(FOLDER / workload.name / "quickroll").episodes
    steps = np.array([len(episode.actions) for episode in episodes])
    calls = np.ceil(steps / workload.actions_per_call).sum()
    work = len(steps) * worker["reset_seconds"] + steps.sum() * worker["step_seconds"] + calls * a_call
    return float(work / measured["machine"]["cores"])


def agreement(workload: Workload, ours: list[float], stock: list[float]) -> str:
    """Stock's batch changes its rounding, and it seeds a policy's noise once for the whole run."""
    if workload.family in NOISY_FAMILIES:
        gap = abs(np.mean(ours) - np.mean(stock))
        error = np.sqrt((np.var(ours, ddof=1) + np.var(stock, ddof=1)) / len(ours))
        return f"{'agree' if gap <= 3 * error else 'DIFFER'}: mean rewards {np.mean(ours):.2f} and {np.mean(stock):.2f}"
    gap = np.max(np.abs(np.subtract(ours, stock)) / np.maximum(np.abs(stock), 1e-9))
    return f"{'agree' if gap < 0.01 else 'DIFFER'}: each episode's reward within {gap:.0e}"


def run_row(workload: Workload, options: argparse.Namespace) -> bool:
    folder = FOLDER / workload.name / "quickroll"
    shutil.rmtree(folder, ignore_errors=True)
    ours = measure(
        [sys.executable, "-m", "quickroll", "eval", *workload.flags(), *workload.our_flags, f"--output_dir={folder}"],
        folder / "log",
    )
    usage = open_run(folder).commands[-1].usage
    running, limit = usage["wall"] - usage["startup"], limit_seconds(workload)
    print(f"\n{workload.name}: {workload.tasks} × {workload.episodes} episodes, {workload.actions_per_call} a call")
    print(f"  quickroll        {ours.seconds:7.1f} s {ours.gigabytes:5.2f} GB, of which {running:.1f} s once started")
    print(f"  limit            {limit:7.1f} s, so {limit / running:.0%} of the limit once started", flush=True)
    if options.no_stock:
        return True

    stock = run_stock(workload, reuse=options.reuse_stock, batch_size=options.stock_batch_size)
    verdict = agreement(
        workload, [episode.sum_reward for episode in quickroll.load(folder).episodes], stock.sum_rewards
    )
    print(
        f"  stock, its best  {stock.cost.seconds:7.1f} s {stock.cost.gigabytes:5.2f} GB at batch {stock.batch_size}, "
        f"measured {stock.measured_at}\n"
        f"  speed-up         {stock.cost.seconds / ours.seconds:7.1f}× (target for the full row: {workload.target}×)\n"
        f"  results {verdict}",
        flush=True,
    )
    if not options.no_defaults:
        cost = run_stock(workload, defaults=True, reuse=options.reuse_stock).cost
        print(f"  stock, defaults  {cost.seconds:7.1f} s {cost.gigabytes:5.2f} GB, {cost.seconds / ours.seconds:.1f}×")
    return verdict.startswith("agree")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"from {', '.join(WORKLOADS)}; or all")
    parser.add_argument("--quick", action="store_true", help="one task and two episodes, cut short where stock allows")
    parser.add_argument("--no-stock", action="store_true", help="only quickroll and the limit")
    parser.add_argument("--no-defaults", action="store_true", help="skip stock with its default flags")
    parser.add_argument("--reuse-stock", action="store_true", help="take stock's figures from an earlier run here")
    parser.add_argument("--stock-batch-size", type=int, default=0, help="skip the search for stock's best")
    options = parser.parse_args()
    names = list(WORKLOADS) if options.rows == ["all"] else options.rows or USUAL_ROWS
    if unknown := set(names) - WORKLOADS.keys():
        parser.error(f"no such row: {', '.join(unknown)}")
    agreed = [run_row(WORKLOADS[name].quick() if options.quick else WORKLOADS[name], options) for name in names]
    sys.exit(0 if all(agreed) else "The results differ from stock's.")


main()
