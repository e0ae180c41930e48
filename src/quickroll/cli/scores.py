"""The table that a command ends with."""

from rich import box
from rich.table import Table

from quickroll.cli.display import console
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.core.request import shard_name
from quickroll.core.timing import format_duration
from quickroll.results.report import REPORT_FILE
from quickroll.results.summary import Summary, Tally, index_ranges
from quickroll.results.tables import rate_and_interval
from quickroll.results.usage import MODEL_PHASES, WORKER_PHASES, add_up

MOST_LISTED = 10


def new_table(labels: list[str], numbers: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for label in labels:
        table.add_column(label, overflow="fold")
    for number in numbers:
        table.add_column(number, justify="right", no_wrap=True)
    return table


def tally_cells(tally: Tally) -> list[str]:
    return [f"{tally.successes}/{tally.n}", *rate_and_interval(tally)]


def print_scores(summary: Summary) -> None:
    table = new_table(["Group", "Task"], ["Successes", "Rate", "95% interval"])
    for group, members in summary.members.items():
        for result in members:
            table.add_row(group, result.label, *tally_cells(result.tally))
        if len(members) > 1:
            table.add_row(group, "all", *tally_cells(summary.groups[group]), style="bold")
    table.add_row("overall", "", *tally_cells(summary.overall), style="bold")
    console().print(table)


def print_gaps(summary: Summary) -> None:
    if summary.complete:
        return
    missing = sum(map(len, summary.lacking.values()))
    print(
        f"The run is incomplete. Episodes missing from the scores: {missing}, of which errors: {len(summary.errors)}."
    )
    for task, indices in summary.lacking.items():
        print(f"  missing from {task.name}: {index_ranges(indices)}")
    for (name, index), message in list(summary.errors.items())[:MOST_LISTED]:
        print(f"  error in episode {index} of {name}: {message}")


def print_usage(summary: Summary, since: float) -> None:
    usage = add_up([command for command in summary.run.commands if command.started >= since])
    if usage is None:
        return

    def phases(names: tuple[str, ...]) -> str:
        return ", ".join(f"{name} {format_duration(usage.seconds[name])}" for name in names)

    shares = {"CPU": usage.cpu_use, "GPU": usage.gpu_use}
    use = "".join(f", {name} use {share:.0%}" for name, share in shares.items() if share is not None)
    print(f"Time:    start-up {format_duration(usage.startup)}, running {format_duration(usage.running)}{use}")
    print(f"Workers: {phases(WORKER_PHASES)}")
    if usage.mean_batch_size:
        print(f"Policy:  {phases(MODEL_PHASES)}, mean batch size {usage.mean_batch_size:.1f}")
    if usage.waited_for_policy:
        print("The workers mostly waited for the policy. `quickroll autotune` may find a faster set-up.")


def conclude(summary: Summary, since: float) -> int:
    """Print the end of a command that wrote results, and give its exit status."""
    print_scores(summary)
    print_usage(summary, since)
    folder = summary.run.folder
    if summary.shard:
        print(f"Results: {folder / shard_name(summary.shard)}.json. `quickroll merge {folder}` joins the shards.")
    else:
        print(f"Results: {folder / 'eval_info.json'}\nReport:  {folder / REPORT_FILE}")
    print_gaps(summary)
    if summary.complete:
        return 0
    print("Running the evaluation's command again runs what is missing.")
    return INCOMPLETE_STATUS
