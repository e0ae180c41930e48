"""Evaluating every checkpoint of a training run."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from quickroll.benchmarks.registry import benchmark_name
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Progress
from quickroll.interfaces.records import Task
from quickroll.interfaces.simulation import Benchmark
from quickroll.reports.table.curve import Curve, curve_in, write_curve
from quickroll.reports.wandb_log import log_summary, wandb_run
from quickroll.results.identity import task_terms
from quickroll.results.store.folder import read_folders, runs_inside
from quickroll.results.store.outputs import require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.run.folders import folder_name, fresh_notices, nests, own_folder
from quickroll.run.parts import benchmark_evidence
from quickroll.run.planning import open_tasks
from quickroll.run.resuming import former_flags, with_former_flags
from quickroll.run.session import Session
from quickroll.settings.experiment import fingerprint
from quickroll.settings.options import Settings
from quickroll.settings.secrets import hidden
from quickroll.studies.race import Candidates, StopRule, run_candidates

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


def _checkpoints(train_dir: Path, watch: bool, progress: Progress) -> Iterator[dict[int, Path]]:
    """Those that are new, each time that there are some."""
    seen: set[int] = set()
    waiting = False
    while True:
        folder = train_dir / "checkpoints" if (train_dir / "checkpoints").is_dir() else train_dir
        found = whole_checkpoints(folder, watch)
        if not found and not watch:
            raise QuickrollError(
                f"{train_dir} has no checkpoints. Give lerobot-train's --output_dir, or add --watch to wait for some."
            )
        if new := {step: path for step, path in found.items() if step not in seen}:
            seen.update(new)
            waiting = False
            yield new
        if not watch or (found and _is_final(max(found), found[max(found)])):
            return
        if not waiting:
            progress.notice(Notice(f"Waiting for the next checkpoint in {train_dir}. Ctrl-C stops."))
            waiting = True
        time.sleep(POLL_SECONDS)


def _default_folder(
    train_dir: Path, name: str, settings: Settings, benchmark: Benchmark, tasks: list[Task], doubt: str
) -> Path:
    """Another selection of tasks gets a folder beside the first one's."""
    overrides = {flag: value for flag, value in settings.policy.items() if flag != "device"}
    identity = [train_dir.resolve(), benchmark.experiment(), overrides, settings.job.seed, settings.job.rename_map]
    conditions = {name: settings.flags[name] for name in ("eval.latency", "tf32") if name in settings.flags}
    if conditions:
        identity.append(conditions)
    first = own_folder(f"sweep_{folder_name(name)}", hidden({"sweep": identity}), doubt, settings.job.resume)
    runs = (read_folders([folder], episodes=False) for folder in first.glob("[0-9]*"))
    if all(nests(run, tasks) for run in runs):
        return first
    return first.with_name(f"{first.name}_{fingerprint(task_terms(tasks))}")


def sweep(
    train_dir: Path, settings: Settings, watch: bool, rule: StopRule, progress: Progress
) -> tuple[Curve, Path, str] | None:
    """Returns the curve, its folder and the stop rule's verdict, or None if it was left to SLURM."""
    if settings.eval.shard or settings.eval.recording:
        raise QuickrollError(
            "A sweep cannot run as one shard or record a data set. Drop --eval.shard_id and --eval.recording."
        )
    if settings.policy.keys() & {"path", "type"}:
        raise QuickrollError("A sweep takes its policies from the training run. Drop --policy.path and --policy.type.")
    if watch and (rule.stop == "decided" or not settings.slurm.wait):
        raise QuickrollError(
            "--watch scores each checkpoint in full as it appears. Drop --stop=decided and --slurm.wait=false."
        )
    benchmark, tasks = open_tasks(settings)  # A wrong task is refused now, not when the first checkpoint comes.
    name = settings.job.job_name or train_dir.resolve().name
    doubt = benchmark_evidence(benchmark, benchmark_name(settings.env)).doubt
    folder = settings.job.output_dir or _default_folder(train_dir, name, settings, benchmark, tasks, doubt)
    require_no_foreign_results(folder)
    for notice in fresh_notices(settings.job, folder, doubt):
        progress.notice(notice)
    settings = with_former_flags(settings, former_flags(settings, runs_inside(folder, depth=1)))

    points: dict[int, Summary] = {}
    with Session(progress) as session, contextlib.ExitStack() as lasting:
        board = None
        for found in _checkpoints(train_dir, watch, progress):
            steps = {f"step {step}": step for step in found}
            candidates: Candidates = {}
            for label, step in steps.items():
                own = {"policy.path": found[step], "output_dir": folder / found[step].name}
                candidates[label] = [session.plan(settings.changed(own | {"job_name": f"{name} {label}"}))]
            if not (race := run_candidates(session, candidates, rule)):
                return None
            points |= {steps[label]: summary for label, (summary,) in race.summaries.items()}
            curve = curve_in(folder, points, [steps[label] for label in race.dropped])
            verdict = race.verdict
            write_curve(curve, folder)
            for step in found if settings.wandb.enable else ():
                board = board or lasting.enter_context(wandb_run(settings.wandb, points[step], folder))
                log_summary(board, settings.wandb, points[step], step)
    return curve, folder, verdict
