"""Reading what formats 1 and 2 wrote, by filling in what they did not record. Their files are left as they are."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from quickroll.bridge.results import LIBERO_INIT_STATES
from quickroll.core.notices import WARNING_PREFIX, Notice, warning
from quickroll.core.records import Task
from quickroll.core.scoring import MAX_REWARD, Scoring
from quickroll.results.store import task_lists

PERTURBATIONS = ["camera", "robot", "object", "position", "language", "goal", "light", "background", "noise", "layout"]
UNVERIFIABLE = {"python": "a Python policy may have changed", "remote": "its server may hold other weights"}


def facts(stored: dict[str, Any]) -> dict[str, Any]:
    if not stored or "unverifiable" in stored:
        return stored
    experiment = stored["experiment"]
    served = "its environment's server may have changed" if "server" in experiment["env"] else ""
    return stored | {"unverifiable": UNVERIFIABLE.get(experiment["policy"].get("type"), served)}


def request(fields: dict[str, Any], env: dict[str, Any]) -> dict[str, Any]:
    """The fields of a request that has no scoring, on a benchmark with the settings `env`."""
    scoring = Scoring(bounds={MAX_REWARD: (0, 1)}, columns=[MAX_REWARD]) if env.get("type") == "pusht" else Scoring()
    stored, init_states = fields["tasks"], LIBERO_INIT_STATES if env.get("init_states") else None
    if isinstance(stored, str):
        tasks = _unpacked(stored, init_states)
    else:
        tasks = [Task(**task, init_states=init_states) for task in stored]
    return fields | {"tasks": tasks, "scoring": scoring, "perturbations": PERTURBATIONS}


@lru_cache(maxsize=8)
def _unpacked(text: str, init_states: int | None) -> list[Task]:
    return [replace(task, init_states=init_states) for task in task_lists.unpack(text)]


def notice(text: str) -> Notice:
    return warning(text) if text.startswith(WARNING_PREFIX) else Notice(text)
