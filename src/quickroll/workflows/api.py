"""`quickroll.evaluate`."""

import os
from collections.abc import Mapping
from typing import Any

from quickroll.bridge.versions import installed_version, version_warning
from quickroll.core.errors import QuickrollError, unknown
from quickroll.core.flags import flatten
from quickroll.core.progress import Progress
from quickroll.core.settings import EvalSettings, JobSettings, Settings
from quickroll.results.run import Run
from quickroll.workflows import evaluation

POLICY_TYPES = ("expert", "random")
KEYWORDS = (*JobSettings.__dataclass_fields__, "config_path", "eval", "ray", "slurm", "wandb")


def evaluate(
    policy: Any = None,
    env: str | Mapping[str, Any] | None = None,
    *,
    task: str | None = None,
    preprocessor: Any = None,
    postprocessor: Any = None,
    **settings: Any,
) -> Run:
    """Do what `quickroll eval` does, and resume as it does.

    Args:
        policy: A checkpoint's folder or Hub repository; "expert" or "random"; a mapping of `--policy.*`
            flags; or a LeRobot policy in memory, with its `preprocessor` and `postprocessor`.
        env: A benchmark's name, or a mapping of `--env.*` flags.
        task: Short for `env={"task": ...}`.
        **settings: Any `--eval.*` flag by its last name (`n_episodes=10`); `seed`, `output_dir`, `job_name`,
            `rename_map`, `config_path`, `tf32`, `trust_remote_code` and `backend`; and `eval`, `ray`, `slurm` and
            `wandb` as mappings.

    Returns:
        The run. If an episode kept ending in an error, its `complete` is false.

    Raises:
        QuickrollError: With the cause and the way out.
    """
    progress = Progress()
    if warning := version_warning(installed_version()):
        progress.notice(f"Warning: {warning}")
    in_memory = not (policy is None or isinstance(policy, str | os.PathLike | Mapping))
    if isinstance(policy, str | os.PathLike):
        policy = {"type" if policy in POLICY_TYPES else "path": os.fspath(policy)}
    flags = flatten({"policy": None if in_memory else policy, "env": {"type": env} if isinstance(env, str) else env})
    flags |= flatten({"env.task": task})
    for name, value in settings.items():
        if name not in (*KEYWORDS, *EvalSettings.__dataclass_fields__):
            raise unknown("argument", name, (*KEYWORDS, *EvalSettings.__dataclass_fields__))
        flags |= flatten({name if name in KEYWORDS else f"eval.{name}": value})
    resolved = Settings.from_flags(flags)
    if "slurm.wait" in resolved.flags:
        raise QuickrollError("evaluate() returns a finished run, so it always waits for SLURM.")

    source = None
    if in_memory:
        from quickroll.policies.lerobot.in_memory import InMemorySource

        source = InMemorySource(policy, preprocessor, postprocessor, resolved.job.rename_map)
    elif preprocessor is not None or postprocessor is not None:
        raise QuickrollError("Processors go with a policy in memory. A checkpoint brings its own.")
    summary = evaluation.evaluate(resolved, progress, source)
    assert summary is not None
    return Run(summary)
