"""What differs between runs, and whether their scores may be ranked all the same.

A setting is the policy's, the seed, or a condition such as the step limit or the simulator's version. Runs are ranked
across a condition only if the user chose to vary it.
"""

import itertools
import json
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from quickroll.interfaces.notices import listed
from quickroll.reports.imported import ImportedRun
from quickroll.reports.table.finding import Entry
from quickroll.results.identity import task_differences, task_terms
from quickroll.results.summary import Summary
from quickroll.settings.experiment import DETAILS, Differences, differences, fingerprint
from quickroll.settings.flags import flag_name, split_values
from quickroll.settings.options import SETTING_FLAG

MOST_NAMED = 8
NO_CONDITIONS = ("policy", "seed", "versions", DETAILS)
WEIGHTS = ("policy.weights", "policy.named_files", "policy.vec_normalize")
CONDITION_OF_FLAG = {"eval.max_episode_steps": "max_steps", "eval.latency": "latency"}
IN_WORDS = {"max_steps": "step limits", "prompt": "prompts"}
CHOOSE_A_SIMULATOR = {"env.type", "env.task", "env.entry", "env.python", "env.renderer"}


def run_differences(first: Sequence[Summary], second: Sequence[Summary]) -> Differences:
    """Find each setting of which the sides hold other values on some task that both ran. Several values are a list."""
    first, second = ([run for run in side if not isinstance(run, ImportedRun)] for side in (first, second))
    terms = {run: _task_terms(run) for run in (*first, *second)}
    shared: dict[tuple[tuple[Summary, ...], ...], list[str]] = {}
    for task in dict.fromkeys(task for run in first for task in terms[run]):
        sides = tuple(tuple(run for run in side if task in terms[run]) for side in (first, second))
        if sides[1]:
            shared.setdefault(sides, []).append(task)
    found: Differences = {}
    for sides, tasks in shared.items():
        settings = {
            run: run.run.experiment
            | {"versions": run.request.versions}
            | {f"task {one}": terms[run][one] for one in tasks}
            for side in sides
            for run in side
        }
        changes = {run: differences(settings[sides[0][0]], own) for run, own in settings.items()}
        for name, (usual, _) in sorted(ChainMap(*changes.values()).items()):
            mine, theirs = (_distinct(changes[run].get(name, (usual, usual))[1] for run in side) for side in sides)
            if mine != theirs:
                found.setdefault(name, (mine, theirs))
    return found


def _task_terms(run: Summary) -> dict[str, Any]:
    return task_terms(run.request.tasks) | run.run.finished_terms()


def _distinct(values: Iterable[Any]) -> Any:
    by_text = {json.dumps(value, sort_keys=True): value for value in values}
    distinct = [by_text[text] for text in sorted(by_text)]
    return distinct if len(distinct) > 1 else distinct[0]


def conditions_among(settings: Iterable[str]) -> list[str]:
    """The conditions among the names of these settings. Every task's step limit is "max_steps", and so on."""
    names = (name.rpartition(".")[2] if name.startswith("task ") else name for name in settings)
    return [name for name in dict.fromkeys(names) if name.partition(".")[0] not in NO_CONDITIONS]


def policy_settings_among(settings: Iterable[str], runs: Iterable[Summary] = ()) -> list[str]:
    """Apart from the weights. If the family differs, so does every setting of it, and only the family is named."""
    files = {f"policy.{name}" for run in runs for name in run.run.experiment["policy"].get("named_files", ())}
    own = [name for name in settings if name.startswith("policy.") and not (name.startswith(WEIGHTS) or name in files)]
    return ["policy.type"] if "policy.type" in own else own


def in_words(conditions: Sequence[str]) -> str:
    words = [IN_WORDS.get(name, name) for name in conditions[:MOST_NAMED]]
    return listed([*words, "more"] if conditions[MOST_NAMED:] else words)


def read_varied(typed: Iterable[str]) -> frozenset[str]:
    """From each value of `--vary`."""
    return frozenset(flag_name(name.strip().removeprefix("--")) for text in typed for name in split_values(text))


def unchosen_differences(entries: Sequence[Entry], varied: Collection[str]) -> Iterator[tuple[Entry, Entry, list[str]]]:
    """Yield each two runs that share a task, and differ in conditions which the user did not choose to vary."""
    alike: dict[str, list[Entry]] = {}
    for entry in (entry for entry in entries if not entry.is_imported):
        alike.setdefault(fingerprint([_conditions(entry.run), _task_terms(entry.run)]), []).append(entry)
    setups = [(own, _conditions(own[0].run), _task_terms(own[0].run)) for own in alike.values()]
    flags = cache(_condition_flags)
    for (first, conditions, terms), (second, their_conditions, their_terms) in itertools.combinations(setups, 2):
        if terms.keys().isdisjoint(their_terms):
            continue
        differing = conditions_among(differences(conditions, their_conditions) | task_differences(terms, their_terms))
        for one, other in itertools.product(first, second) if differing else ():
            typed = differences(flags(one.run), flags(other.run)).keys()
            if unchosen := _unexplained(differing, typed, {*varied, *_chosen(one, other, typed)}):
                yield one, other, unchosen


def _conditions(run: Summary) -> dict[str, Any]:
    return {name: value for name, value in run.run.experiment.items() if name not in NO_CONDITIONS}


def _condition_flags(run: Summary) -> Mapping[str, Any]:
    """Those of its command."""
    flags = {name: value for name, value in run.flags().items() if SETTING_FLAG.fullmatch(name)}
    return {name: value for name, value in flags.items() if not name.startswith(("policy.", "rename_map"))}


def _chosen(one: Entry, other: Entry, typed: Collection[str]) -> Collection[str]:
    """The flags that their study varies, or all that differ between two rows of what is known to be one policy."""
    if one.cell and other.cell and one.study == other.study:
        return {*one.cell.flags, *other.cell.flags}
    first, second = one.run.run, other.run.run
    if first.unverifiable or second.unverifiable or (one.row and one.row == other.row):
        return ()
    return () if differences(first.experiment["policy"], second.experiment["policy"]) else typed


def _unexplained(differing: Sequence[str], typed: Collection[str], chosen: Collection[str]) -> list[str]:
    """`typed` are the flags that differ. A chosen `env.*` flag explains what it implies, such as a step limit."""
    causes = {flag for flag in typed if flag in chosen and flag.startswith("env.")}
    named, own_flag = ({CONDITION_OF_FLAG.get(flag, flag) for flag in flags} for flags in (chosen, typed))

    def follows(name: str) -> bool:
        return name not in own_flag and bool(causes & CHOOSE_A_SIMULATOR if name.startswith("simulator.") else causes)

    return [name for name in differing if flag_name(name) not in named and not follows(name)]


def how_to_vary(conditions: Sequence[str]) -> str:
    return f"Evaluate them alike, or pass --vary={','.join(conditions)} if you mean to compare across that."
