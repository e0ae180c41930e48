"""Resumes a run from its folder alone. A folder may come from anyone, so it is never enough to make code run."""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from quickroll.benchmarks.registry import benchmark_name
from quickroll.interfaces.errors import QuickrollError
from quickroll.policies.python.robomimic import robomimic_checkpoint
from quickroll.policies.python.sb3 import saved_model
from quickroll.results.store.folder import open_run, read_folders, store_paths, stored_facts
from quickroll.results.summary import Summary
from quickroll.settings.decoding import decode_value
from quickroll.settings.flags import Flags
from quickroll.settings.options import Settings

NAME_A_RUN = ("policy.path", "policy.type", "policy.pretrained_path", "env.type", "env.hub_path")
RUN_CODE = ("policy.entry", "policy.python", "env.entry", "env.python")
NEVER_FROM_A_FOLDER = re.compile(
    r".*(trust_remote_code|discover_packages_path).*|(wandb|ray|slurm)\..*|eval\.recording_(repo_id|private)"
    r"|config_path|backend|resume|overwrite"
)


def names_a_run(flags: Mapping[str, Any]) -> bool:
    return not flags.keys().isdisjoint(NAME_A_RUN)


def code_flags(flags: Mapping[str, Any]) -> list[str]:
    """Return the flags that make quickroll import or run code. That includes a Gymnasium id like `module:Task-v0`."""
    return [name for name, value in flags.items() if name in RUN_CODE or (name == "env.task" and ":" in str(value))]


def require_consent(stored: Mapping[str, Any], given: Mapping[str, Any], folder: Path, lead: str = "--") -> None:
    """Refuse stored flags that run or trust code, unless the user has given them again."""
    paths = decode_value(str, stored.get("policy.path") or "", "--policy.path")  # A study's are joined by commas.
    for kind, is_one in (("a Stable-Baselines3 model", saved_model), ("a robomimic checkpoint", robomimic_checkpoint)):
        if "policy.path" not in given and any(is_one(one.strip()) for one in (paths, *paths.split(",")) if one.strip()):
            raise QuickrollError(
                f"The run in {folder} loads {kind}, and such a file can run code. If you trust it, give the whole "
                f"command again, with {lead}policy.path={shlex.quote(paths)}."
            )
    needed = [*code_flags(stored), *filter(NEVER_FROM_A_FOLDER.fullmatch, stored)]
    if lacking := [f"{lead}{name}={shlex.quote(str(stored[name]))}" for name in needed if name not in given]:
        raise QuickrollError(f"The run in {folder} imports code. If you trust it, add {' '.join(lacking)}.")


def consented(stored: Mapping[str, Any], given: Mapping[str, Any], folder: Path) -> Flags:
    """The stored flags without those that send or trust anything. Those that run code must have been given again."""
    kept = {name: value for name, value in stored.items() if not NEVER_FROM_A_FOLDER.fullmatch(name)}
    require_consent(kept, given, folder)
    if given.keys() & {"eval.n_episodes", "eval.sample"}:
        kept.pop("eval.precision", None)
    if "eval.recording" in given:  # The stored choices would be refused beside a false one.
        kept = {name: value for name, value in kept.items() if not name.startswith("eval.recording_")}
    return kept


def former_flags(settings: Settings, folders: Iterable[Path]) -> dict[str, Flags]:
    """By benchmark, the values that these runs' episodes had for flags whose defaults have changed since."""
    if settings.job.overwrite:
        return {}
    runs = (read_folders([folder]) for folder in folders if stored_facts(folder).get("former_flags"))
    return {run.experiment["env"]["type"]: run.facts["former_flags"] for run in runs if run.finished}


def with_former_flags(settings: Settings, former: Mapping[str, Flags]) -> Settings:
    flags = former.get(benchmark_name(settings.env)) if former else None
    return settings.changed(flags | settings.flags) if flags else settings


def with_stored_flags(settings: Settings) -> Settings:
    """If the settings name a run's folder, and neither a policy nor a benchmark, add that run's flags under them."""
    folder = settings.job.output_dir
    if names_a_run(settings.flags) or not folder or not store_paths(folder):
        return settings
    summary = Summary(run := open_run(folder))
    stored = summary.flags() | {f"policy.{name}": path for name, path in run.facts.get("policy_flags", {}).items()}
    kept = consented(stored, settings.flags, folder)
    if not summary.names_its_policy:
        raise QuickrollError(
            f"The run in {folder} scored a policy in memory. To resume it, pass that policy to quickroll.evaluate."
        )
    return Settings.from_flags(kept | settings.flags, settings.origins)
