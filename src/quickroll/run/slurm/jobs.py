"""A SLURM job array of shards, and a job that merges them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.files import write_whole
from quickroll.run.plan import Plan
from quickroll.settings.flags import to_arguments

DEFAULT_SHARDS = 4
OUR_OPTIONS = ("array", "wrap", "output", "error", "dependency", "chdir")


def submit(plan: Plan) -> list[str]:
    """The ids of the array and of the merge."""
    if not shutil.which("sbatch"):
        raise QuickrollError("--backend=slurm needs `sbatch`. Run it on the cluster's login node.")
    folder = plan.folder.resolve()
    count = plan.settings.eval.num_shards or DEFAULT_SHARDS
    flags = plan.settings.flags_without("backend", "overwrite", "slurm.", "eval.recording", "wandb.")
    flags |= {"output_dir": folder, "eval.num_shards": count}
    quickroll = [sys.executable, "-m", "quickroll"]
    shard = shlex.join([*quickroll, "eval", *to_arguments(flags)]) + ' --eval.shard_id="$SLURM_ARRAY_TASK_ID"'
    options = plan.settings.slurm.options
    for name in options:
        if name in OUR_OPTIONS or not re.fullmatch(r"[a-z_]+", name):
            raise QuickrollError(
                f"--slurm.{name} cannot be passed to sbatch. quickroll sets {', '.join(OUR_OPTIONS)} itself, "
                "and --eval.num_shards gives the size of the array."
            )

    # A pre-empted job is put back in the queue with the same environment, and so goes on as the same launch.
    array_options = [f"--array=0-{count - 1}", "--requeue", *_as_sbatch(options)]
    array = _sbatch(folder, "shard", "shard_%a", shard, array_options, plan.child_environment())
    # It needs far less than a shard, but a site that took a shard's request takes the same again.
    merge_options = [f"--dependency=afterany:{array}", *_as_sbatch(options)]
    try:
        return [
            array,
            _sbatch(folder, "merge", "merge", shlex.join([*quickroll, "merge", str(folder)]), merge_options, {}),
        ]
    except QuickrollError:
        cancel([array])
        raise


def _as_sbatch(options: Mapping[str, object]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if str(value).lower() == "true" else f"={value}")
        for name, value in options.items()
    ]


def _sbatch(folder: Path, name: str, log: str, command: str, options: list[str], environment: Mapping[str, str]) -> str:
    script = folder / "slurm" / f"{name}.sh"
    write_whole(script, f"#!/bin/sh\nexec {command}\n")
    output = f"{str(script.parent).replace('%', '%%')}/{log}.log"
    common = ["--parsable", f"--job-name=quickroll-{name}", f"--output={output}", "--open-mode=append"]
    result = subprocess.run(
        ["sbatch", *common, *options, str(script)], capture_output=True, text=True, env={**os.environ, **environment}
    )
    if result.returncode:
        raise QuickrollError(f"SLURM refuses the job: {result.stderr.strip()}\nEach --slurm.NAME is sbatch's --NAME.")
    return result.stdout.strip().partition(";")[0]


def is_queued(jobs: Sequence[str]) -> bool:
    result = subprocess.run(["squeue", "--noheader", f"--jobs={','.join(jobs)}"], capture_output=True, text=True)
    if result.returncode:  # Either it has forgotten the jobs, or the controller is busy and we ask again.
        return "Invalid job id" not in result.stderr
    return bool(result.stdout.strip())


def cancel(jobs: Sequence[str]) -> None:
    if jobs:
        subprocess.run(["scancel", *reversed(jobs)], capture_output=True)
