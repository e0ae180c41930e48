"""Whether two runs are of the same experiment, and whether stored episodes may count for a command.

An identity is built from the parts of an experiment: the policy, the benchmark, and what they name. A part is verified
if it is hashed as it is loaded, or pinned by an installed version. Stored episodes are reused by themselves only if
every part is verified. A part that is known to have changed is always refused.
"""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from quickroll.bridge.families import family_of
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, condition
from quickroll.interfaces.records import Task
from quickroll.results.request import Shard
from quickroll.settings.experiment import (
    DETAILS,
    Differences,
    Experiment,
    Partial,
    canonical,
    differences,
    list_differences,
)
from quickroll.settings.secrets import NEW_SALT, hidden

LAUNCH_VARIABLE = "QUICKROLL_LAUNCH"  # Tells a shard which command started it.
WAY_OUT = "pass --overwrite=true to discard that run, or choose another --output_dir."


def task_terms(tasks: Iterable[Task]) -> dict[str, Any]:
    """Each task's own part of the experiment."""
    return {task.name: {"prompt": task.text, "max_steps": task.max_steps} for task in tasks}


def task_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> Differences:
    shared = [name for name in first if name in second and first[name] != second[name]]
    return differences({name: first[name] for name in shared}, {name: second[name] for name in shared}, "task ")


def as_stored(parts: Mapping[str, Any], salt: str = NEW_SALT) -> Experiment:
    """The experiment as JSON reads it back, without its secrets, and with the chunk that really runs."""
    experiment: Experiment = canonical(parts)
    experiment |= {name: hidden(experiment[name], salt) for name in ("policy", "env", DETAILS)}
    return as_run(experiment)


@dataclass(frozen=True)
class Identity:
    experiment: Experiment
    tasks: dict[str, Any]  # Their terms. Two identities need agree only on the tasks that both have.
    unverified: str = ""  # Why a part could change without the experiment changing, if one could.

    def with_simulator_of(self, stored: Experiment) -> Self:
        """For a cluster's login node, which cannot tell what the compute nodes have. Each shard checks its own."""
        return replace(self, experiment=self.experiment | {"simulator": stored["simulator"]})

    def changes(self, now: "Identity") -> Differences:
        return differences(self.experiment, now.experiment) | task_differences(self.tasks, now.tasks)

    def doubt(self, now: "Identity") -> str:
        """Why the two could differ although no change shows, if they could."""
        unrecorded = (
            f"the stored run did not record its {name}"
            for part, stored in self.experiment.items()
            if isinstance(stored, Partial)
            for name, value in now.experiment[part].items()
            if value and stored.is_silent_on(name)
        )
        return now.unverified or self.unverified or next(unrecorded, "")

    def require_unchanged(self, now: "Identity", folder: Path, verb: str = "holds") -> None:
        found = self.changes(now)
        edited = [f"--policy.{name.split('.')[2]}" for name in found if name.startswith("policy.named_files.")]
        if list(found) == [f"{DETAILS}.source"]:
            edited.append("--policy.entry")
        if edited:
            raise QuickrollError(
                f"The file that {edited[0]} names has changed since the episodes in {folder} were stored, or is "
                f"another file. Put the old one back to go on with that run, {WAY_OUT}"
            )
        if found:
            raise QuickrollError(
                f"{folder} {verb} another experiment:\n{list_differences(found, ('there', 'now'))}\n"
                f"Use its settings to resume it, {WAY_OUT}"
            )


@dataclass(frozen=True)
class Launch:
    """One command of the user's for one folder. Its shards and its rounds belong to it."""

    shard: Shard | None = None
    resume: bool = False
    overwrite: bool = False
    id: str = field(default_factory=lambda: os.environ.get(LAUNCH_VARIABLE) or uuid.uuid4().hex)
    slurm_job: str = field(default_factory=lambda: os.environ.get("SLURM_JOB_ID", ""))
    restarts: int = field(default_factory=lambda: int(os.environ.get("SLURM_RESTART_COUNT") or 0))

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "shard": stored["shard"] and tuple(stored["shard"])})

    @property
    def is_a_lone_shard(self) -> bool:
        """Whether it is one of several shards that the user starts one by one."""
        return bool(self.shard and self.shard[1] > 1 and LAUNCH_VARIABLE not in os.environ)

    def continues(self, earlier: Sequence["Launch"]) -> bool:
        """Whether the folder's latest command was this one, or this very job before SLURM requeued it."""
        starts = [one.restarts for one in earlier if self.slurm_job and one.slurm_job == self.slurm_job]
        return bool(earlier) and (earlier[-1].id == self.id or (bool(starts) and max(starts) < self.restarts))

    def completes(self, others: Iterable["Launch"]) -> bool:
        """Whether all the others are other shards of the same split, whose episodes are none of this one's."""
        own = self.shard
        return bool(own and all(one.shard and one.shard != own and one.shard[1] == own[1] for one in others))


def reuse(there: Identity, now: Identity, folder: Path, resume: bool) -> list[Notice]:
    """Refuse to count the episodes of another command unless they are verified, or the user vouches for them."""
    if not (doubt := there.doubt(now)):
        return []
    if not resume:
        raise QuickrollError(
            f"{folder} holds episodes that cannot be verified to be of this experiment, since {doubt}. "
            f"If nothing has changed, pass --resume=true to keep them. Otherwise {WAY_OUT}"
        )
    return [resumed(doubt)]


def resumed(doubt: str) -> Notice:
    return condition(f"Episodes of an earlier command were kept with --resume=true, although {doubt}.", "reuse")


def as_run(experiment: Experiment) -> Experiment:
    """With the number of actions that a call really gives: a policy with a horizon cuts its chunk short silently."""
    policy = experiment["policy"]
    sizes = [policy.get(name) for name in ("n_action_steps", "horizon", "n_obs_steps")]
    if not family_of(policy.get("type")).cuts_chunk_at_horizon or not all(isinstance(size, int) for size in sizes):
        return experiment
    asked, horizon, observed = sizes
    return experiment | {"policy": policy | {"n_action_steps": min(asked, horizon - observed + 1)}}
