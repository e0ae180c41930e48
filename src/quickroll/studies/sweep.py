"""Evaluating every checkpoint of one or several training runs."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from quickroll.benchmarks.registry import benchmark_name
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Progress, count, listed
from quickroll.interfaces.records import Task
from quickroll.interfaces.simulation import Benchmark
from quickroll.reports.table.curve import Curve, curve_in, write_curve
from quickroll.reports.table.finding import Training
from quickroll.reports.wandb_log import log_summary, wandb_run
from quickroll.results.identity import task_terms
from quickroll.results.store.folder import read_folders, runs_inside
from quickroll.results.store.outputs import require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.run.folders import folder_name, fresh_notices, nests, own_folder
from quickroll.run.parts import benchmark_evidence
from quickroll.run.plan import Plan
from quickroll.run.planning import open_tasks
from quickroll.run.resuming import former_flags, with_former_flags
from quickroll.run.session import Session
from quickroll.settings.experiment import fingerprint
from quickroll.settings.flags import Flags
from quickroll.settings.options import Settings
from quickroll.settings.secrets import hidden
from quickroll.studies.design import MAX_CELLS
from quickroll.studies.race import StopRule, run_candidates
from quickroll.studies.training_runs import WILDCARD, Source, TrainingRun, find_training_runs

POLL_SECONDS = 2
CHECKPOINT = "{checkpoint}"
PLACEHOLDER = re.compile(r"\{(checkpoint|method|seed|step)\}")


@dataclass
class Sweep:
    folder: Path
    curves: dict[str, Curve] = field(default_factory=dict)  # By their folders inside it. A lone one's is "".
    verdict: str = ""  # The stop rule's.


def sweep(
    sources: Sequence[Source], settings: Settings, watch: bool, rule: StopRule, progress: Progress
) -> Sweep | None:
    """Returns None if it was left to SLURM."""
    _require_a_sweeps_flags(sources, settings, watch, rule)
    benchmark, tasks = open_tasks(settings)  # A wrong task is refused now, not when the first checkpoint comes.
    name = settings.job.job_name or Path(WILDCARD.split(sources[0].pattern)[0]).resolve().name
    doubt = benchmark_evidence(benchmark, benchmark_name(settings.env)).doubt
    result = Sweep(settings.job.output_dir or _default_folder(sources, name, settings, benchmark, tasks, doubt))
    require_no_foreign_results(folder := result.folder)
    for notice in fresh_notices(settings.job, folder, doubt):
        progress.notice(notice)
    settings = with_former_flags(settings, former_flags(settings, runs_inside(folder, depth=2)))

    points: dict[str, dict[int, Summary]] = {}
    with Session(progress) as session, contextlib.ExitStack() as lasting:
        board = None

        def plan(label: str, run: TrainingRun, step: int) -> Plan:
            own = {"output_dir": folder / run.name / run.folder_of(step), "job_name": f"{name} {label}"}
            return session.plan(settings.changed(_policy_flags(settings, run, step) | own))

        def begin() -> None:
            for run in {run.name: run for run, _ in new.values() if run.name}.values():
                Training(run.method, run.seed, list(map(run.folder_of, run.checkpoints))).write(folder / run.name)

        for new in _new_checkpoints(sources, watch, progress):
            if any(run.name for run, _ in new.values()) and (rule.stop == "decided" or settings.wandb.enable):
                raise QuickrollError(
                    "--stop=decided and --wandb.enable follow one training run. Drop them, or sweep each run by itself."
                )
            candidates = {label: [plan(label, *own)] for label, own in new.items()}
            if not (race := run_candidates(session, dict(candidates), rule, begin)):
                return None
            for label, (run, step) in new.items():
                (points.setdefault(run.name, {})[step],) = race.summaries[label]
            for own in dict.fromkeys(run.name for run, _ in new.values()):
                result.curves[own] = curve_in(folder / own, points[own], [new[label][1] for label in race.dropped])
                write_curve(result.curves[own], folder / own)
            result.verdict = race.verdict
            for _, step in new.values() if settings.wandb.enable else ():
                board = board or lasting.enter_context(wandb_run(settings.wandb, points[""][step], folder))
                log_summary(board, settings.wandb, points[""][step], step)
    return result


def _require_a_sweeps_flags(sources: Sequence[Source], settings: Settings, watch: bool, rule: StopRule) -> None:
    if not sources:
        raise QuickrollError(
            "Give a training run's folder, or a pattern for its checkpoints. See `quickroll sweep -h`."
        )
    if settings.eval.shard or settings.eval.recording:
        raise QuickrollError(
            "A sweep cannot run as one shard or record a data set. Drop --eval.shard_id and --eval.recording."
        )
    if not _takes_the_checkpoint(settings) and "entry" in settings.policy:
        raise QuickrollError(
            f"Say which argument of the policy takes the checkpoint's path, as in --policy.weights={CHECKPOINT}."
        )
    if not _takes_the_checkpoint(settings) and settings.policy.keys() & {"path", "type"}:
        raise QuickrollError(
            "A sweep takes its policies from the training run. Drop --policy.path and --policy.type, or put "
            f"{CHECKPOINT} into the flag that takes a checkpoint's path."
        )
    if watch and (rule.stop == "decided" or not settings.slurm.wait):
        raise QuickrollError(
            "--watch scores each checkpoint in full as it appears. Drop --stop=decided and --slurm.wait=false."
        )


def _takes_the_checkpoint(settings: Settings) -> bool:
    return any(CHECKPOINT in str(value) or "{step}" in str(value) for value in settings.policy.values())


def _policy_flags(settings: Settings, run: TrainingRun, step: int) -> Flags:
    values = {"checkpoint": str(run.checkpoints[step]), "method": run.method, "seed": run.seed, "step": str(step)}
    flags = {} if _takes_the_checkpoint(settings) else {"policy.path": values["checkpoint"]}
    for name, value in settings.policy.items():
        if isinstance(value, str) and (used := PLACEHOLDER.findall(value)):
            if "seed" in used and not run.seed:
                raise QuickrollError(f"--policy.{name} has {{seed}}, and the pattern has none. Add it there too.")
            flags[f"policy.{name}"] = PLACEHOLDER.sub(lambda found: values[found[1]], value)
    return flags


def _new_checkpoints(
    sources: Sequence[Source], watch: bool, progress: Progress
) -> Iterator[dict[str, tuple[TrainingRun, int]]]:
    """Yield those that are new by their labels, each time that there are some."""
    seen: set[str] = set()
    waiting = False
    while True:
        runs, stepless = find_training_runs(sources, watch)
        found = {f"{run.name} step {step}".strip(): (run, step) for run in runs for step in run.checkpoints}
        if len(found) > MAX_CELLS:
            raise QuickrollError(f"That is {len(found):,} checkpoints, over the limit of {MAX_CELLS:,}. Give fewer.")
        if watch and not runs and any(run.checkpoints for run in _without_watching(sources)):
            raise QuickrollError(
                "--watch can tell only of lerobot-train's folders when a checkpoint is whole. Give those folders, or "
                "drop --watch and run the sweep again later with --resume=true."
            )
        if not watch:
            _tell(runs, stepless, progress)
        if new := {label: own for label, own in found.items() if label not in seen}:
            seen.update(new)
            waiting = False
            yield new
        if not watch or (runs and not stepless and all(run.has_ended for run in runs)):
            return
        if not waiting:
            patterns = listed([source.pattern for source in sources])
            progress.notice(Notice(f"Waiting for the next checkpoint in {patterns}. Ctrl-C stops."))
            waiting = True
        time.sleep(POLL_SECONDS)


def _without_watching(sources: Sequence[Source]) -> list[TrainingRun]:
    with contextlib.suppress(QuickrollError):
        return [run for run in find_training_runs(sources, False)[0] if not run.is_lerobots]
    return []


def _tell(runs: Sequence[TrainingRun], stepless: Sequence[Path], progress: Progress) -> None:
    """Say how the paths were read."""
    for method in dict.fromkeys(run.method for run in runs if run.name or not run.is_lerobots):
        own = [run for run in runs if run.method == method]
        steps = sorted({step for run in own for step in run.checkpoints})
        kind = count(len(own), "training seed" if own[0].seed else "training run")
        progress.notice(Notice(f"{method}: {kind}, with {count(len(steps), 'step')} from {steps[0]} to {steps[-1]}."))
    if stepless:
        more = f" and {len(stepless) - 3} more" if stepless[3:] else ""
        progress.notice(Notice(f"Left out for naming no step: {', '.join(map(str, stepless[:3]))}{more}."))


def _default_folder(
    sources: Sequence[Source], name: str, settings: Settings, benchmark: Benchmark, tasks: list[Task], doubt: str
) -> Path:
    """Another selection of tasks gets a folder beside the first one's."""
    overrides = {flag: value for flag, value in settings.policy.items() if flag != "device"}
    patterns = ",".join(str(Path(source.pattern).resolve()) for source in sources)
    identity = [patterns, benchmark.experiment(), overrides, settings.job.seed, settings.job.rename_map]
    conditions = {name: settings.flags[name] for name in ("eval.latency", "tf32") if name in settings.flags}
    if conditions:
        identity.append(conditions)
    first = own_folder(f"sweep_{folder_name(name)}", hidden({"sweep": identity}), doubt, settings.job.resume)
    if all(nests(read_folders([folder], episodes=False), tasks) for folder in runs_inside(first, depth=2)):
        return first
    return first.with_name(f"{first.name}_{fingerprint(task_terms(tasks))}")
