"""Which runs make one row of a table. No run is merged into another in silence."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from quickroll.interfaces.notices import count, listed
from quickroll.reports.comparability import conditions_among, in_words, policy_settings_among, run_differences
from quickroll.reports.table.finding import Entry
from quickroll.results.identity import task_differences, task_terms
from quickroll.results.summary import Summary
from quickroll.settings.experiment import differences, fingerprint

# What a row's repeats are known to be. Runs that nothing shows to be one policy, or several, count as several.
type RepeatKind = Literal["evaluation seed", "training seed", "policy", "run"]

MOST_LISTED = 4


@dataclass(eq=False)
class Row:
    """One policy with one setting, or in a row that the user named, one method."""

    name: str = ""
    varied: dict[str, str] = field(default_factory=dict)  # In a study's named row, its values of the varied flags.
    setups: list[list[Entry]] = field(default_factory=list)  # The runs of each differ only in their seeds and tasks.
    earlier: list[Entry] = field(default_factory=list)  # Left out for a later checkpoint of the same training run.

    @property
    def entries(self) -> list[Entry]:
        return [entry for setup in self.setups for entry in setup]

    @property
    def runs(self) -> list[Summary]:
        return [entry.run for entry in self.entries]

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    def by_policy(self) -> list[list[Summary]]:
        """Policies that ran the same tasks are repeats of the method. Those that ran other tasks share a repeat."""
        repeats: list[tuple[set[str], list[Summary]]] = []
        for setup in self.setups:
            tasks = {result.task.name for entry in setup for result in entry.run.distinct}
            if (repeat := next((one for one in repeats if one[0].isdisjoint(tasks)), None)) is None:
                repeats.append(repeat := (set(), []))
            repeat[0].update(tasks)
            repeat[1].extend(entry.run for entry in setup)
        return [runs for _, runs in repeats]

    @property
    def repeats(self) -> list[list[Summary]]:
        """The runs of each policy, or if there is only one, of each evaluation seed."""
        if len(policies := self.by_policy()) > 1:
            return policies
        return [[run for run in self.runs if run.seed == seed] for seed in self.seeds]

    @cached_property
    def repeat_kind(self) -> RepeatKind:
        if len(policies := self.by_policy()) == 1:
            return "evaluation seed"
        seeds = {entry.training.seed if entry.training else "" for entry in self.entries}
        if "" not in seeds and len(seeds) == len(policies):
            return "training seed"
        distinct = {fingerprint(runs[0].run.experiment["policy"]) for runs in policies}
        return "policy" if len(distinct) == len(policies) else "run"

    @property
    def across_policies(self) -> bool:
        return self.repeat_kind != "evaluation seed"

    @cached_property
    def repeat_differences(self) -> list[str]:
        """The settings that differ between its policies, on the tasks that they share."""
        first, *others = self.by_policy()
        return list(dict.fromkeys(name for other in others for name in run_differences(first, other)))


def rows_of(entries: Sequence[Entry]) -> list[Row]:
    named: dict[object, list[Entry]] = {}
    for entry in entries:
        named.setdefault(_row_key(entry), []).append(entry)
    rows: dict[object, Row] = {}
    setups: dict[object, list[list[Entry]]] = {}
    for entry in entries:
        key = _row_key(entry)
        if key and any(_is_earlier(entry, other) for other in named[key]):
            rows.setdefault(key, Row(entry.row, _varied(entry))).earlier.append(entry)
            continue
        alike = setups.setdefault((key, _rough_identity(entry.run)), [])
        if setup := next((setup for setup in alike if all(_belong_together(entry, other) for other in setup)), None):
            setup.append(entry)
        else:
            alike.append(setup := [entry])
            rows.setdefault(key or id(setup), Row(entry.row, _varied(entry))).setups.append(setup)
    return list(rows.values())


def _varied(entry: Entry) -> dict[str, str]:
    cell = entry.cell
    return {name: cell.flags[name] for name in cell.varied} if cell and cell.row == entry.row else {}


def _row_key(entry: Entry) -> object:
    return entry.row and (entry.row, *_varied(entry).items())


def _is_earlier(one: Entry, other: Entry) -> bool:
    """Checkpoints of one training run are no repeats of a method, so on each task only the last stands for it."""
    if not (one.checkpoint and other.checkpoint) or one.checkpoint.training != other.checkpoint.training:
        return False
    is_before = (not one.is_outdated, one.checkpoint) < (not other.is_outdated, other.checkpoint)
    return is_before and not one.run.parts("task").keys().isdisjoint(other.run.parts("task"))


def _rough_identity(run: Summary) -> str:
    """Runs that differ in this cannot belong together, which saves comparing every pair."""
    return fingerprint({"env": run.run.experiment["env"], "weights": run.run.experiment["policy"].get("weights")})


def _belong_together(one: Entry, other: Entry) -> bool:
    first, second = one.run.run, other.run.run
    seeds_of_one_cell = False
    if one.cell and other.cell and one.study == other.study:
        if one.cell.flags != other.cell.flags and not one.row:
            return False
        seeds_of_one_cell = one.cell.flags == other.cell.flags and not (one.is_left_over or other.is_left_over)
    if (first.unverifiable or second.unverifiable) and not seeds_of_one_cell:
        return False
    if differences(first.experiment, second.experiment).keys() - {"seed"}:
        return False
    terms = (task_terms(entry.run.request.tasks) for entry in (one, other))
    return not task_differences(*terms) and _agree(one.run, other.run)


def _agree(one: Summary, other: Summary) -> bool:
    """Whether every episode that both hold came out the same."""
    mine, theirs = (_episodes(run) if one.seed == other.seed else {} for run in (one, other))
    return all(mine[key] == theirs[key] for key in mine.keys() & theirs.keys())


def _episodes(run: Summary) -> dict[tuple[str, int], str]:
    return {
        (result.task.name, index): repr(score[2:5]) for result in run.distinct for index, score in result.scores.items()
    }


def row_author_notes(row: Row, label: str) -> list[str]:
    """Say which folders the row treats as one run, and what makes its repeats differ."""
    notes = []
    for setup in row.setups:
        for seed in dict.fromkeys(entry.run.seed for entry in setup):
            if len(runs := [entry.run for entry in setup if entry.run.seed == seed]) > 1:
                twice = sum(run.overall.n for run in runs) - len({key for run in runs for key in _episodes(run)})
                once = f" {count(twice, 'episode')} that another of them holds too count once." if twice else ""
                notes.append(f"{label} joins the runs {', '.join(str(run.run.folder) for run in runs)}.{once}")
    if settings := policy_settings_among(row.repeat_differences, row.runs):
        notes.append(f"The policies of {label} differ in {in_words(settings)}.")
    if row.repeat_kind == "run":
        notes.append(f"Nothing shows that runs of {label} ran the same code, so each counts as a policy of its own.")
    if row.earlier:
        folders = [str(entry.run.run.folder) for entry in row.earlier]
        more = f" and {len(folders) - MOST_LISTED} more" if folders[MOST_LISTED:] else ""
        episodes = count(sum(len(entry.run.run.finished) for entry in row.earlier), "episode")
        notes.append(
            f"Left out of {label}: {', '.join(folders[:MOST_LISTED])}{more}. That is {episodes} of earlier checkpoints."
        )
    return notes


def row_notes(row: Row, label: str) -> list[str]:
    """Say what the table's reader should know about the row's repeats."""
    notes = _seed_notes(row, label)
    if unequal := in_words(conditions_among(row.repeat_differences)):
        notes.append(f"The repeats of {label} were not evaluated under the same conditions: they differ in {unequal}.")
    return notes


def checkpoint_notes(rows: Sequence[tuple[Row, str]]) -> list[str]:
    """Say which checkpoint of each training run the rows have. Each row comes with its label."""
    rules: dict[str, dict[str, str]] = {}
    for row, label in rows:
        if rule := next((entry.chosen for entry in row.entries if entry.chosen), "last" if row.earlier else ""):
            steps = sorted({entry.checkpoint.step for entry in row.entries if entry.checkpoint})
            rules.setdefault(rule, {})[label] = f"step{'s' if steps[1:] else ''} {listed(list(map(str, steps)))}"
    notes = []
    for rule, own in rules.items():
        where = ", ".join(set(own.values()))
        if len(set(own.values())) > 1:
            where = "; ".join(f"{label}: {steps}" for label, steps in own.items())
        sentences = {
            "last": f"Each training run is scored at its last checkpoint ({where}).",
            "best": f"Each training run's best checkpoint ({where}) was chosen on half of the starts, and is scored "
            "on the other half.",
        }
        notes.append(sentences.get(rule, f"Each training run is scored at {where}."))
    return notes


def _seed_notes(row: Row, label: str) -> list[str]:
    repeats = row.repeats
    if len(repeats) < 2:
        return []
    by_seed = [{key: outcome for run in runs for key, outcome in _episodes(run).items()} for runs in repeats]
    if by_seed[0] and all(one == by_seed[0] for one in by_seed):
        kind, over = (row.repeat_kind, "them") if row.across_policies else ("seed", "seeds")
        return [f"Every {kind} gave the same episodes in {label}, so its spread over {over} says nothing."]
    if row.across_policies and (row.repeat_kind != "run" or len(row.seeds) < 2):  # Runs may be of one policy.
        return []
    if any(task.init_states for task in row.runs[0].request.tasks):
        return ["The seeds share their init states, so the tests and intervals count each init state once."]
    most = max(run.request.n_episodes for run in row.runs)
    return [
        f"Seeds {one} and {other} share {most - (other - one)} of each task's {most} episodes, since episode i uses "
        "seed + i, so the spread is too small. `quickroll study --seeds=N` chooses seeds that share none."
        for one, other in itertools.pairwise(row.seeds)
        if other - one < most
    ][:1]
