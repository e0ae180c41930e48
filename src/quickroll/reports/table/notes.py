"""What stands under a table, so that no figure can be misread."""

import itertools
from collections.abc import Sequence

from quickroll.interfaces.notices import count, listed
from quickroll.reports.columns import Column, results_in
from quickroll.reports.comparability import conditions_among, in_words, run_differences
from quickroll.reports.conditions import conditions_of
from quickroll.reports.layout import INCOMPLETE, SAMPLE
from quickroll.reports.table.rows import Row, checkpoint_notes, row_author_notes, row_notes
from quickroll.results.stats.ranking import FEWEST_SHARED, Ranking

INCOMPLETE_MARK = f"{INCOMPLETE} A score of the finished episodes. An interval allows for any outcome of the rest."


def table_notes(rows: Sequence[tuple[Row, str]], columns: Sequence[Column]) -> list[str]:
    """Each row comes with its label."""
    runs = [run for row, _ in rows for run in row.runs]
    notes = conditions_of({label: row.runs for row, label in rows})
    notes += [note for row, label in rows for note in row_notes(row, label)]
    notes += checkpoint_notes(rows)
    if imported := [label for row, label in rows if any(entry.is_imported for entry in row.entries)]:
        notes.append(
            f"The settings of {listed(imported)} were not recorded, and are taken to be the same as any other's."
        )
    if not all(run.complete for run in runs):
        notes.append(INCOMPLETE_MARK)
    if any(run.stopped_early for run in runs):
        notes.append(f"{SAMPLE} A sample: a rule stopped it early, which its interval does not allow for.")
    if any(run.is_drawn for run in runs):
        notes.append(f"{SAMPLE} A stratified sample, drawn with --eval.sample.")
    notes += _unequal_rows(rows)
    mean = columns[-1]
    if any(
        len(
            {sum(len(one.asked) for run in row.runs for one in run.members.get(group, ())) for group in mean.parts}
            - {0}
        )
        > 1
        for row, _ in rows
    ):
        notes.append(f"Every group counts the same in {mean.name}, although their numbers of episodes differ.")
    for column in (column for column in columns if column.by == "group" and len(column.parts) == 1):
        tasks = {
            frozenset(one.task.name for run in row.runs for own in results_in(column, run).values() for one in own)
            for row, _ in rows
        }
        if len(tasks - {frozenset()}) > 1:
            notes.append(f"The rows did not all run the same tasks of {column.name}.")
    return notes


def _unequal_rows(rows: Sequence[tuple[Row, str]]) -> list[str]:
    """A name that the user gave hides the settings that would otherwise label its row."""
    notes = []
    for place, (row, label) in enumerate(rows):
        alike = (
            (other, name) for other, name in rows[:place] if (row.name or other.name) and other.varied == row.varied
        )
        for other, name in itertools.islice(alike, 1):
            if unequal := in_words(conditions_among(run_differences(other.runs, row.runs))):
                notes.append(
                    f"{name} and {label} were not evaluated under the same conditions: they differ in {unequal}."
                )
    return notes


def author_notes_of(rows: Sequence[tuple[Row, str]]) -> list[str]:
    """Say how the folders became rows, which concerns the table's author and not its readers."""
    author_notes = [note for row, label in rows for note in row_author_notes(row, label)]
    unnamed = [row for row, _ in rows if not row.name]
    groups = [frozenset(group for run in row.runs for group in run.members) for row in unnamed]
    if any(one.isdisjoint(other) for one, other in itertools.combinations(set(groups), 2)):
        author_notes.append("To make one row with a mean from a checkpoint for each suite, pass --row 'NAME=RUN,RUN'.")
    if (
        sum(
            bool(row.runs[0].run.unverifiable)
            for row in unnamed
            if not (row.entries[0].cell or row.entries[0].is_imported)
        )
        > 1
    ):
        author_notes.append(
            "Each run of a Python policy or a server has its own row, since nothing shows that two ran the same "
            "policy. --row makes them the repeats of one method."
        )
    if any(run.not_shown for row, _ in rows for run in row.runs):
        author_notes.append("`quickroll table --all` counts every stored episode.")
    return author_notes


def ranking_note(ranking: Ranking, column: str = "") -> list[str]:
    """Why there is no best, or on which episodes it was chosen."""
    where, shared = f" in {column}" if column else "", count(ranking.shared or 0, "start")
    reasons = {
        "missing episodes": "the missing episodes could change which it is. Run the command again",
        "too few shared starts": f"the candidates share {shared}, and that takes {FEWEST_SHARED} that cover every "
        "group and policy. Evaluate them with the same --seed, tasks and --eval.n_episodes",
        "contradiction": "each candidate is worse than another on the episodes that the two share",
    }
    if ranking.doubt:
        return [f"No best is named{where}, because {reasons[ranking.doubt]}."]
    return [f"The best{where} was chosen on the {shared} that the leading candidates share."] if ranking.shared else []
