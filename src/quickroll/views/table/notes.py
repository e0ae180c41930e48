"""What stands under a table, so that no figure can be misread."""

from collections.abc import Sequence

from quickroll.core.wording import count
from quickroll.stats.ranking import FEWEST_SHARED, Ranking
from quickroll.views.columns import Column, results_in
from quickroll.views.table.rows import Row, row_notes


def table_notes(rows: Sequence[tuple[Row, str]], columns: Sequence[Column]) -> list[str]:
    """Each row comes with its label."""
    runs, notes = [run for row, _ in rows for run in row.runs], []
    for row, label in rows:
        notes += row_notes(row, label)
        notes += [caveat.text for run in row.runs for caveat in run.caveats if caveat.kind != "sample"]
        if missing := sum(run.overall.missing for run in row.runs):
            notes.append(f"† {label} lacks {missing:,} of its episodes, which are left out.")
    if any(run.stopped_early for run in runs):
        notes.append("‡ A sample: a rule stopped it early, which its interval does not allow for.")
    if any(run.is_drawn for run in runs):
        notes.append("‡ A stratified sample, drawn with --eval.sample.")
    apart = [row.runs[0].run for row, _ in rows if not row.name and not row.entries[0].cell]
    if sum(bool(run.unverifiable) for run in apart) > 1:
        notes.append(
            "Each run of a Python policy or a server has its own row, since nothing shows that two ran the same "
            "policy. --row joins them."
        )
    for column in (column for column in columns if column.by == "group" and len(column.parts) == 1):
        tasks = {
            frozenset(one.task.name for run in row.runs for own in results_in(column, run).values() for one in own)
            for row, _ in rows
        }
        if len(tasks - {frozenset()}) > 1:
            notes.append(f"The rows did not all run the same tasks of {column.name}.")
    return notes


def ranking_note(ranking: Ranking, column: str = "") -> list[str]:
    """Why there is no best, or on which episodes it was chosen."""
    where, shared = f" in {column}" if column else "", count(ranking.shared or 0, "start")
    reasons = {
        "missing episodes": "the missing episodes could change which it is. Run the command again",
        "too few shared starts": f"the candidates share {shared}, and that takes {FEWEST_SHARED} that cover every "
        "group. Evaluate them with the same --seed, tasks and --eval.n_episodes",
        "contradiction": "each candidate is worse than another on the episodes that the two share",
    }
    if ranking.doubt:
        return [f"No best is named{where}, because {reasons[ranking.doubt]}."]
    return [f"The best{where} was chosen on the {shared} that the leading candidates share."] * bool(ranking.shared)
