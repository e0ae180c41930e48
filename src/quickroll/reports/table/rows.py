"""Which runs make one row of a table. No run is merged into another in silence."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from quickroll.core.experiment import Differences, differences, fingerprint
from quickroll.core.wording import count
from quickroll.reports.conditions import conditions_among, run_differences
from quickroll.reports.table.finding import Entry
from quickroll.results.store.folder import task_differences, task_terms
from quickroll.results.summary import Summary

NOT_A_SETTING = ("policy.weights", "policy.named_files", "details")  # What a training seed changes.


@dataclass(eq=False)
class Row:
    """One policy with one setting, or in a row that the user named, one method."""

    name: str = ""
    varied: dict[str, str] = field(default_factory=dict)  # In a study's named row, its values of the varied flags.
    setups: list[list[Entry]] = field(default_factory=list)  # The runs of each differ only in their seeds and tasks.

    @property
    def entries(self) -> list[Entry]:
        return [entry for setup in self.setups for entry in setup]

    @property
    def runs(self) -> list[Summary]:
        return [entry.run for entry in self.entries]

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    def trainings(self) -> list[list[Summary]]:
        """Policies that ran the same tasks are repeats of the method. Those that ran other tasks share a repeat."""
        repeats: list[tuple[set[str], list[Summary]]] = []
        for setup in self.setups:
            tasks = {result.task.name for entry in setup for result in entry.run.distinct}
            if (repeat := next((one for one in repeats if one[0].isdisjoint(tasks)), None)) is None:
                repeats.append(repeat := (set(), []))
            repeat[0].update(tasks)
            repeat[1].extend(entry.run for entry in setup)
        return [runs for _, runs in repeats]

    def repeats(self) -> tuple[list[list[Summary]], bool]:
        """The runs of each repeat, and whether those are training seeds and not evaluation seeds."""
        if len(trainings := self.trainings()) > 1:
            return trainings, True
        return [[run for run in self.runs if run.seed == seed] for seed in self.seeds], False


def rows_of(entries: Sequence[Entry]) -> list[Row]:
    rows: dict[object, Row] = {}
    setups: dict[object, list[list[Entry]]] = {}
    for entry in entries:
        cell = entry.cell
        varied = {name: cell.flags[name] for name in cell.varied} if cell and cell.row == entry.row else {}
        named = entry.row and (entry.row, *varied.items())
        alike = setups.setdefault((named, _roughly(entry.run)), [])
        if setup := next((setup for setup in alike if all(_belong_together(entry, other) for other in setup)), None):
            setup.append(entry)
        else:
            alike.append(setup := [entry])
            rows.setdefault(named or id(setup), Row(entry.row, varied)).setups.append(setup)
    return list(rows.values())


def _roughly(run: Summary) -> str:
    """Runs that differ in this cannot belong together, which saves comparing every pair."""
    return fingerprint({"env": run.run.experiment["env"], "weights": run.run.experiment["policy"].get("weights")})


def _belong_together(one: Entry, other: Entry) -> bool:
    in_one_study = one.cell and other.cell and one.study == other.study
    if one.cell and other.cell and in_one_study and one.cell.flags != other.cell.flags and not one.row:
        return False
    first, second = one.run.run, other.run.run
    if first.unverifiable and not (one.row or (in_one_study and first.source == second.source)):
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


def row_asides(row: Row, label: str) -> list[str]:
    """Say which folders the row treats as one run, and what makes its repeats differ."""
    notes = []
    for setup in row.setups:
        for seed in dict.fromkeys(entry.run.seed for entry in setup):
            if len(runs := [entry.run for entry in setup if entry.run.seed == seed]) > 1:
                twice = sum(run.overall.n for run in runs) - len({key for run in runs for key in _episodes(run)})
                once = f" {count(twice, 'episode')} that another of them holds too count once." * bool(twice)
                notes.append(f"{label} joins the runs {', '.join(str(run.run.folder) for run in runs)}.{once}")
    own = [
        name for name in repeat_differences(row) if name.startswith("policy.") and not name.startswith(NOT_A_SETTING)
    ]
    listed = "policy.type" if "policy.type" in own else ", ".join(own[:6])
    return notes + [f"The repeats of {label} count as training seeds, and differ in {listed}."] * bool(listed)


def row_notes(row: Row, label: str) -> list[str]:
    """Say what the table's reader should know about the row's repeats."""
    listed = conditions_among(repeat_differences(row))
    unequal = f"The repeats of {label} were not evaluated under the same conditions: they differ in {listed}."
    return [unequal] * bool(listed) + _seed_notes(row, label)


def repeat_differences(row: Row) -> Differences:
    """Return what differs between the row's separately trained policies, on the tasks that they share."""
    first, *others = row.trainings()
    return {name: values for other in others for name, values in run_differences(first, other).items()}


def _seed_notes(row: Row, label: str) -> list[str]:
    repeats, retrained = row.repeats()
    if len(repeats) < 2 or retrained:
        return []
    by_seed = [{key: outcome for run in runs for key, outcome in _episodes(run).items()} for runs in repeats]
    if by_seed[0] and all(one == by_seed[0] for one in by_seed):
        return [f"Every seed gave the same episodes in {label}, so its spread over seeds says nothing."]
    if any(task.init_states for task in row.runs[0].request.tasks):
        return ["The seeds share their init states, so the tests and intervals count each init state once."]
    most = max(run.request.n_episodes for run in row.runs)
    return [
        f"Seeds {one} and {other} share {most - (other - one)} of each task's {most} episodes, since episode i uses "
        "seed + i, so the spread is too small. `quickroll study --seeds=N` chooses seeds that share none."
        for one, other in itertools.pairwise(row.seeds)
        if other - one < most
    ][:1]
