"""A run as a comparison needs it, from its folder or from a bare `eval_info.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.files import read_at_most
from quickroll.core.records import Key
from quickroll.settings import notation
from quickroll.store.folder import open_run, store_paths
from quickroll.views.summary import BREAKDOWNS, Summary, part_of, start_states

MAX_FILE_BYTES = 400_000_000  # A million episodes.


@dataclass(frozen=True)
class Entrant:
    label: str
    successes: dict[Key, bool]
    missing: set[Key]  # Asked for, and ended in an error or never ran.
    task_names: dict[str, str]  # From "group_id", which is all that a stock file has.
    seed: int | None
    index_picks_start: bool  # As on LIBERO. Elsewhere the seed does.
    settings: dict[str, Any] | None = None  # None for a bare eval_info.json.
    terms: dict[str, Any] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    measures: dict[Key, dict[str, float]] = field(default_factory=dict)
    parts: dict[str, list[str]] = field(default_factory=dict)  # Each task's group, kind of change and difficulty.
    summary: Summary | None = None


def entrant_from(label: str, summary: Summary) -> Entrant:
    run = summary.run
    tasks = list(run.listed_tasks())[::-1]
    return Entrant(
        label,
        {key: score.success for key, score in run.finished.items()},
        {(task.name, index) for task, indices in summary.lacking.items() for index in indices} | run.errors.keys(),
        {f"{task.group}_{task.id}": task.name for task in tasks},
        run.experiment["seed"],
        bool(start_states(run.experiment)),
        run.experiment | {"versions": summary.request.versions},
        run.finished_terms(),
        summary.caveats,
        {key: score.measures for key, score in run.finished.items()},
        {task.name: list(filter(None, (part_of(task, by) for by in ("group", *BREAKDOWNS)))) for task in tasks},
        summary,
    )


def read_entrant(path: Path) -> Entrant:
    """From a run's folder, or from an eval_info.json or the folder that holds one."""
    folder = path.parent if path.name == "eval_info.json" and path.is_file() else path
    if store_paths(folder):
        return entrant_from(str(path), Summary(open_run(folder)))
    file = path / "eval_info.json" if path.is_dir() else path
    try:
        content = notation.read_json(read_at_most(file, MAX_FILE_BYTES))
    except ValueError as error:
        raise QuickrollError(f"Cannot read {file}: {error}. Give a run's folder or an eval_info.json.") from None
    try:
        return _from_eval_info(str(path), content)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise QuickrollError(
            f"{file} is not an eval_info.json with each task's successes under 'per_task' ({error!r})."
        ) from None


def _from_eval_info(label: str, content: Any) -> Entrant:
    successes, missing, names, seed = {}, set(), {}, None
    measures, parts = {}, {}
    for task in content["per_task"]:
        place = f"{task['task_group']}_{task['task_id']}"
        name = names[place] = str(task.get("task_name", place))
        flags = task["metrics"]["successes"]
        for index, flag in zip(task.get("episode_indices", range(len(flags))), flags, strict=True):
            successes[name, int(index)] = {0: False, 1: True}[flag]
        missing |= {(name, int(index)) for index in task.get("missing_indices", [])}
        parts[name] = [str(task[by]) for by in ("task_group", "perturbation") if task.get(by)]
        for episode in task["metrics"].get("per_episode", []):
            reported = (episode.get("metrics") or {}).items()
            measures[name, int(episode["episode_ix"])] = {one: value for one, value in reported if type(value) is float}
        for first in task["metrics"].get("per_episode", [])[:1]:
            seed = None if first["seed"] is None else int(first["seed"]) - int(first["episode_ix"])
    if not content.get("overall", {}).get("complete", True) and not missing:
        raise QuickrollError(f"{label} is incomplete, and does not say what it lacks. Give the run's folder instead.")
    index_picks_start = any(place.startswith("libero") for place in names)
    return Entrant(label, successes, missing, names, seed, index_picks_start, measures=measures, parts=parts)
