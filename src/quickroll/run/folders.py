"""Where a run goes when no `--output_dir` is given."""

import contextlib
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import Experiment, differences, fingerprint
from quickroll.core.notices import Notice, warning
from quickroll.core.records import Task
from quickroll.reports.pages.report import REPORT_FILE
from quickroll.results.store.admission import read_to_continue
from quickroll.results.store.folder import StoredRun, read_folders, stored_facts, task_differences, task_terms
from quickroll.results.store.ownership import require_no_foreign_results
from quickroll.results.summary import Summary
from quickroll.run.plan import Plan

DEFAULT_ROOT = Path("outputs/eval")


def own_folder(name: str, identity: object, doubt: str = "") -> Path:
    """The one rule for a run, a study or a sweep that was given no folder.

    The same `identity` finds the same folder. But if the policy could have changed unseen, the folder is always a new
    one, since its episodes may be reused only in a folder that the user named.
    """
    return DEFAULT_ROOT / f"{name}_{uuid.uuid4().hex[:10] if doubt else fingerprint(identity)}"


def fresh_notice(folder: Path, doubt: str) -> Notice:
    return Notice(f"This is a new run, since {doubt}. --output_dir={folder} resumes it.")


def reuse_notice(folder: Path, doubt: str) -> Notice:
    text = (
        f"{folder} holds episodes already. They are reused, although {doubt}. "
        "To start afresh, choose another --output_dir."
    )
    return warning(text, "reuse")


def default_folder(job_name: str, experiment: Experiment, tasks: list[Task], doubt: str, on_slurm: bool) -> Path:
    """The folder that this run extends or repeats, or else its own. Another selection of tasks never displaces one."""
    stem = folder_name(job_name)
    groups = folder_name("_".join(dict.fromkeys(task.group for task in tasks)))
    own = own_folder(f"{stem}_{groups}", {"experiment": experiment, "tasks": task_terms(tasks)}, doubt)
    if doubt or own.exists():
        return own
    sizes = {}
    for folder in sorted(DEFAULT_ROOT.glob(f"{stem}_*")):
        with contextlib.suppress(QuickrollError):  # A damaged store is named when its own run opens it.
            run = read_folders([folder], episodes=False)
            if not run.commands or (on_slurm and not (folder / "slurm").is_dir()):
                continue
            theirs = {"simulator": run.experiment["simulator"]} if on_slurm else {}  # A login node cannot tell.
            if not differences(run.experiment, experiment | theirs) and nests(run, tasks):
                sizes[folder] = len(run.all_tasks())
    return min(sizes, key=lambda folder: abs(sizes[folder] - len(tasks)), default=own)


def nests(run: StoredRun, tasks: list[Task]) -> bool:
    """Whether one has all the tasks of the other, on the same terms."""
    held, wanted = task_terms(run.all_tasks().values()), task_terms(tasks)
    return (held.keys() <= wanted.keys() or wanted.keys() <= held.keys()) and not task_differences(held, wanted)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("._").encode(errors="ignore")[:50].decode(errors="ignore") or "run"


def require_room_for(plan: Plan) -> StoredRun:
    """Return what the plan's folder holds, or refuse a folder that the run could not enter."""
    require_no_foreign_results(plan.folder)
    experiment = plan.experiment
    if plan.settings.job.backend == "slurm" and (facts := stored_facts(plan.folder)):
        experiment = experiment | {"simulator": facts["experiment"]["simulator"]}  # Each shard checks its own node's.
    return read_to_continue(plan.folder, experiment, plan.request.tasks)


def finished_as_asked(run: StoredRun, plan: Plan, stop: Mapping[str, Any] | None) -> Summary | None:
    """The stored run, if its latest command was this very one and left its results, so that nothing needs writing."""
    if (
        plan.settings.eval.shard
        or not run.commands
        or (run.request, run.latest.usage.get("stop")) != (plan.request, stop)
    ):
        return None
    written = [plan.folder / name for name in ("eval_info.json", REPORT_FILE)]
    last_episode = max(store.stat().st_mtime_ns for store in run.stores)
    return Summary(run) if all(path.exists() and path.stat().st_mtime_ns > last_episode for path in written) else None
