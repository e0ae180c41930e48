"""Evaluating every checkpoint of a training run."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import fingerprint
from quickroll.core.plan import Plan
from quickroll.core.progress import Progress
from quickroll.core.records import Task
from quickroll.core.settings import Settings
from quickroll.core.simulation import Benchmark
from quickroll.engine.base import Engine
from quickroll.results.curve import Curve, rank, write_curve
from quickroll.results.folder import read_folders, task_terms
from quickroll.results.ownership import require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.results.wandb_log import log_summary, wandb_run
from quickroll.workflows.default_folders import DEFAULT_ROOT, folder_name, nests
from quickroll.workflows.evaluation import new_engine, run_plan
from quickroll.workflows.planning import make_plan, open_tasks

POLL_SECONDS = 2


def whole_checkpoints(folder: Path, training: bool) -> dict[int, Path]:
    """By step. `lerobot-train` writes the model, then its training state, and then moves the link `last`."""
    found = {int(path.name): path for path in folder.glob("[0-9]*") if path.name.isdigit() and path.is_dir()}
    if found:
        newest, last = found[max(found)], folder / "last"
        is_last = last.resolve() == newest.resolve() if last.is_symlink() else not training
        if not is_last and not (newest / "training_state").exists():
            del found[max(found)]
    return dict(sorted(found.items()))


def _is_final(step: int, checkpoint: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, KeyError):
        return bool(step >= json.loads((checkpoint / "pretrained_model/train_config.json").read_bytes())["steps"])
    return False


def _checkpoints(train_dir: Path, watch: bool, progress: Progress) -> Iterator[tuple[int, Path]]:
    seen: set[int] = set()
    waiting = False
    while True:
        folder = train_dir / "checkpoints" if (train_dir / "checkpoints").is_dir() else train_dir
        found = whole_checkpoints(folder, watch)
        if not found and not watch:
            raise QuickrollError(
                f"{train_dir} has no checkpoints. Give lerobot-train's --output_dir, or add --watch to wait for some."
            )
        for step in sorted(found.keys() - seen):
            seen.add(step)
            waiting = False
            yield step, found[step]
        if not watch or (found and _is_final(max(found), found[max(found)])):
            return
        if not waiting:
            progress.notice(f"Waiting for the next checkpoint in {train_dir}. Ctrl-C stops.")
            waiting = True
        time.sleep(POLL_SECONDS)


def _default_folder(train_dir: Path, name: str, settings: Settings, benchmark: Benchmark, tasks: list[Task]) -> Path:
    """Another selection of tasks gets a folder beside the first one's."""
    overrides = {flag: value for flag, value in settings.policy.items() if flag != "device"}
    identity = [train_dir.resolve(), benchmark.experiment(), overrides, settings.job.seed, settings.job.rename_map]
    first = DEFAULT_ROOT / f"sweep_{folder_name(name)}_{fingerprint({'sweep': identity})}"
    runs = (read_folders([folder], episodes=False) for folder in first.glob("[0-9]*"))
    if all(nests(run, tasks) for run in runs):
        return first
    return first.with_name(f"{first.name}_{fingerprint(task_terms(tasks))}")


def sweep(train_dir: Path, settings: Settings, watch: bool, progress: Progress) -> tuple[Curve, Path]:
    if settings.eval.shard or settings.job.backend != "local" or settings.eval.recording:
        raise QuickrollError(
            "A sweep runs on this machine and records nothing. Drop the shard, backend or recording flags."
        )
    if settings.policy.keys() & {"path", "type"}:
        raise QuickrollError("A sweep takes its policies from the training run. Drop --policy.path and --policy.type.")
    benchmark, tasks = open_tasks(settings)  # A wrong task is refused now, not when the first checkpoint comes.
    name = settings.job.job_name or train_dir.resolve().name
    folder = settings.job.output_dir or _default_folder(train_dir, name, settings, benchmark, tasks)
    require_no_foreign_results(folder)

    points: dict[int, Summary] = {}
    with contextlib.ExitStack() as lasting:
        engines: list[Engine] = []
        board = None

        def lend_engine(plan: Plan, _: int) -> contextlib.nullcontext[Engine]:
            if not engines:
                episodes = len(plan.request.tasks) * plan.request.n_episodes
                engines.append(lasting.enter_context(new_engine(plan, episodes)))
            return contextlib.nullcontext(engines[0])

        for step, checkpoint in _checkpoints(train_dir, watch, progress):
            own = {"policy.path": checkpoint, "output_dir": folder / checkpoint.name, "job_name": f"{name} step {step}"}
            began = time.time()
            points[step] = run_plan(make_plan(settings.changed(own)), progress, began, lend_engine)
            curve = rank(points)
            write_curve(curve, folder)
            if settings.wandb.enable:
                board = board or lasting.enter_context(wandb_run(settings.wandb, points[step], folder))
                log_summary(board, settings.wandb, points[step], step)
    return curve, folder
