"""Where a run goes when no `--output_dir` is given."""

import contextlib
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Task
from quickroll.results.identity import Identity, task_differences, task_terms
from quickroll.results.store.admission import Admission, read_to_continue
from quickroll.results.store.folder import StoredRun, read_folders, stored_facts
from quickroll.results.store.outputs import REPORT_FILE
from quickroll.results.summary import Summary
from quickroll.run.plan import Plan
from quickroll.settings.experiment import fingerprint
from quickroll.settings.options import JobSettings

DEFAULT_ROOT = Path("outputs/eval")


def own_folder(name: str, identity: object, doubt: str = "", resume: bool = False) -> Path:
    """The one rule for a run, a study or a sweep that was given no folder.

    The same `identity` finds the same folder. But if a part of it is not verified, the folder is a new one, or with
    `resume` the latest of those.
    """
    own = f"{name}_{fingerprint(identity)}"
    if not doubt:
        return DEFAULT_ROOT / own
    earlier = DEFAULT_ROOT.glob(f"{own}_{'?' * 6}") if resume else ()
    return max(earlier, key=lambda path: path.stat().st_mtime, default=DEFAULT_ROOT / f"{own}_{uuid.uuid4().hex[:6]}")


def fresh_notices(job: JobSettings, folder: Path, doubt: str) -> list[Notice]:
    """Say so if the same command will not find this folder again."""
    text = f"This is a new run, since {doubt}. To resume it, add --output_dir={folder} --resume=true."
    return [Notice(text)] if doubt and not (job.output_dir or job.resume) else []


def default_folder(job_name: str, identity: Identity, tasks: list[Task], job: JobSettings) -> Path:
    """The folder that this run extends or repeats, or else its own. Another selection of tasks never displaces one."""
    stem, on_slurm = folder_name(job_name), job.backend == "slurm"
    groups = folder_name("_".join(dict.fromkeys(task.group for task in tasks)))
    named = {"experiment": identity.experiment, "tasks": identity.tasks}
    own = own_folder(f"{stem}_{groups}", named, identity.unverified, job.resume)
    if own.exists() or job.overwrite or (identity.unverified and not job.resume):
        return own
    sizes = {}
    for folder in sorted(DEFAULT_ROOT.glob(f"{stem}_*")):
        with contextlib.suppress(QuickrollError):  # A damaged store is named when its own run opens it.
            run = read_folders([folder], episodes=False)
            if not run.commands or (on_slurm and not (folder / "slurm").is_dir()):
                continue
            now = identity.with_simulator_of(run.experiment) if on_slurm else identity
            if not run.identity.changes(now) and (job.resume or not run.identity.doubt(now)) and nests(run, tasks):
                sizes[folder] = len(run.all_tasks())
    return min(sizes, key=lambda folder: abs(sizes[folder] - len(tasks)), default=own)


def nests(run: StoredRun, tasks: list[Task]) -> bool:
    """Whether one has all the tasks of the other, on the same terms."""
    held, wanted = task_terms(run.all_tasks().values()), task_terms(tasks)
    return (held.keys() <= wanted.keys() or wanted.keys() <= held.keys()) and not task_differences(held, wanted)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("._").encode(errors="ignore")[:50].decode(errors="ignore") or "run"


def check_resumable(plan: Plan) -> Admission:
    """Return what the plan would go on from, or refuse a folder that the run could not enter."""
    identity = plan.identity
    if plan.settings.job.backend == "slurm":
        with contextlib.suppress(QuickrollError):  # The next read names a damaged store, unless it is to be discarded.
            if facts := stored_facts(plan.folder):
                identity = identity.with_simulator_of(facts["experiment"])
    return read_to_continue(plan.folder, identity, plan.launch)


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
