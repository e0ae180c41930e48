"""Stock `lerobot-eval` on a workload."""

import json
import os
import sys
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from bench.process import Cost, measure
from bench.workloads import FOLDER, Workload

COMMAND = [sys.executable, "-m", "bench.lerobot_eval"]
RENDERER = {"MUJOCO_GL": os.environ.get("MUJOCO_GL", "egl")}


@dataclass(frozen=True)
class StockRun:
    cost: Cost
    batch_size: int  # 0 is its default.
    sum_rewards: list[float]
    measured_at: str
    actions: list[np.ndarray]


def command_for(workload: Workload, batch_size: int, folder: Path) -> list[str]:
    command = [*COMMAND, *workload.flags(for_stock=True), f"--eval.batch_size={batch_size}", f"--output_dir={folder}"]
    # Its worker processes never import gym_pusht, and fail.
    return [*command, "--eval.use_async_envs=false"] if workload.benchmark == "pusht" else command


def best_batch_size(workload: Workload) -> int:
    """Time a few steps at each batch size that wastes no episode, and pick the shortest whole run."""
    sizes = [size for size in range(1, workload.episodes + 1) if workload.episodes % size == 0]
    steps = min(max(workload.actions_per_call, 20), workload.steps - 1)
    predicted, environment = {}, RENDERER | workload.stock_environment()
    for size in sizes:
        folder = FOLDER / workload.name / f"trial-{size}"
        command = command_for(workload, size, folder)
        measure(command, folder / "log", BENCH_VIDEOS="0", BENCH_TRIAL_STEPS=str(steps), **environment)
        pace = json.loads((folder / "log").read_text().split("PACE ")[1].splitlines()[0])
        predicted[size] = pace["task_start"] + pace["step"] * workload.steps * workload.episodes / size
        print(f"{workload.name}: stock at batch size {size} needs about {predicted[size]:.0f} s a task")
    return min(predicted, key=lambda size: predicted[size])


def run_stock(workload: Workload, *, defaults: bool = False, reuse: bool = False, batch_size: int = 0) -> StockRun:
    """Run it with its defaults, or else with videos off at `batch_size` (0 finds the best)."""
    folder = FOLDER / workload.name / ("stock-defaults" if defaults else "stock")
    saved = folder / "measured.json"
    if not (reuse and saved.exists()):
        batch_size = 0 if defaults else batch_size or best_batch_size(workload)
        switches = {"BENCH_VIDEOS": str(int(defaults)), "BENCH_ACTIONS": str(folder / "actions.npz")}
        switches |= workload.stock_environment()
        cost = measure(command_for(workload, batch_size, folder), folder / "log", **switches, **RENDERER)
        now = datetime.now().isoformat(timespec="minutes")
        saved.write_text(json.dumps({"cost": asdict(cost), "batch_size": batch_size, "measured_at": now}))
    fields = json.loads(saved.read_text())
    tasks = json.loads((folder / "eval_info.json").read_text())["per_task"]
    rewards = [reward for task in tasks for reward in task["metrics"]["sum_rewards"]]
    with np.load(folder / "actions.npz") as actions:
        return StockRun(
            Cost(**fields["cost"]), fields["batch_size"], rewards, fields["measured_at"], [*actions.values()]
        )
