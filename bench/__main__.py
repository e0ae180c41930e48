"""quickroll, stock `lerobot-eval` and the hardware's limit, side by side."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import quickroll
from bench.limit import ONE_THREAD
from bench.process import Cost, measure
from bench.startup import cache_entries, in_words
from bench.stock import StockRun, run_stock
from bench.workloads import FOLDER, TARGET_SHARE, WORKLOADS, Workload
from quickroll.process.hardware import usable_cores
from quickroll.results.store.folder import open_run
from quickroll.results.usage import total_usage

USUAL_ROWS = ["metaworld-50", "metaworld-10", "metaworld-1", "libero-10", "pusht", "pusht-batched", "pusht-large"]
USUAL_ROWS += ["libero-plus", "libero-pro"]
NOISY_FAMILIES = ("diffusion", "smolvla")


def unavoidable_work(workload: Workload, folder: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "bench.limit", *workload.flags(), f"--output_dir={folder}"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | ONE_THREAD).stdout
    return dict(json.loads(printed.splitlines()[-1]))


def agreement(workload: Workload, episodes: Sequence[quickroll.Episode], stock: StockRun) -> str:
    """Stock's batch changes its rounding, and it seeds a policy's noise once for the whole run."""
    ours, theirs = [episode.sum_reward for episode in episodes], stock.sum_rewards
    if workload.family in NOISY_FAMILIES:
        gap = abs(np.mean(ours) - np.mean(theirs))
        error = np.sqrt((np.var(ours, ddof=1) + np.var(theirs, ddof=1)) / len(ours))
        return f"{'agree' if gap <= 3 * error else 'DIFFER'}: mean rewards {np.mean(ours):.2f}, {np.mean(theirs):.2f}"
    gap = np.max(np.abs(np.subtract(ours, theirs)) / np.maximum(np.abs(theirs), 1e-9))
    # An untrained policy earns nothing on LIBERO, so each episode's actions must also be nearest to its own twin's.
    steps = min(len(actions) for actions in [*stock.actions, *(episode.actions for episode in episodes)])
    apart = np.array(
        [[np.abs(one.actions[:steps] - other[:steps]).mean() for other in stock.actions] for one in episodes]
    )
    twins, strangers = apart.diagonal().max(), apart[~np.eye(len(apart), dtype=bool)].min()
    agree = gap < 0.01 and (apart.diagonal() == apart.min(axis=1)).all()  # Reworded tasks are alike to ACT.
    return (
        f"{'agree' if agree else 'DIFFER'}: each episode's reward within {gap:.0e}, and its actions within "
        f"{twins:.0e} on average (different episodes are at least {strangers:.0e} apart)"
    )


def run_ours(workload: Workload, folder: Path) -> Cost:
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "quickroll", *workload.ours, *workload.flags(), f"--output_dir={folder}"]
    return measure(command, folder / "log")


def run_row(workload: Workload, options: argparse.Namespace) -> bool:
    folder = FOLDER / workload.name / "quickroll"
    workload.flags()  # It may have to make the checkpoint.
    cached = cache_entries()
    ours = run_ours(workload, folder)
    usage = total_usage(commands := open_run(folder).commands)
    running = usage.running
    print(f"\n{workload.name}: {workload.tasks} × {workload.episodes} episodes, {workload.actions_per_call} a call")
    print(f"  quickroll        {ours.seconds:7.1f} s {ours.gigabytes:5.2f} GB, of which {running:.1f} s once started")
    print(f"  start-up         {usage.startup:7.1f} s: {in_words(commands)}")
    added = len(cache_entries() - cached)
    print(f"  its caches were  {f'cold (entries added: {added})' if added else 'warm'}", flush=True)
    if workload.general:
        own = run_ours(replace(workload, general=False), folder.with_name("built-in"))
        print(f"  built-in adapter {own.seconds:7.1f} s {own.gigabytes:5.2f} GB", flush=True)
    if workload.most_gigabytes:
        print(f"  memory target    {workload.most_gigabytes:15.2f} GB at most")
    # With one episode a task the work is the building of scenes, which the limit takes for start-up.
    if workload.episodes > 1 and not (options.no_limit or workload.general):
        work = unavoidable_work(workload, folder)
        limit = sum(work.values()) / usable_cores()
        target = f" (target: {TARGET_SHARE:.0%})" * (workload.benchmark != "pusht")  # Its targets are speed-ups.
        print(f"  limit            {limit:7.1f} s, so {limit / running:.0%} of the limit once started{target}")
        print(f"  its CPU seconds  {', '.join(f'{kind} {seconds:.1f}' for kind, seconds in work.items())}", flush=True)
    if options.no_stock:
        return True

    stock = run_stock(workload, reuse=options.reuse_stock, batch_size=options.stock_batch_size)
    verdict = agreement(workload, quickroll.load(folder).episodes, stock)
    print(
        f"  stock, its best  {stock.cost.seconds:7.1f} s {stock.cost.gigabytes:5.2f} GB at batch {stock.batch_size}, "
        f"measured {stock.measured_at}\n"
        f"  speed-up         {stock.cost.seconds / ours.seconds:7.2f}× (target for the full row: {workload.target}×)\n"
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
    parser.add_argument("--no-limit", action="store_true", help="skip the measurement of the hardware's limit")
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
