"""The table that a command ends with."""

from collections.abc import Mapping

from quickroll.cli.display import Table, say
from quickroll.core.errors import INCOMPLETE_STATUS
from quickroll.core.request import shard_name
from quickroll.core.timing import format_duration
from quickroll.core.wording import count
from quickroll.views.failures import how_far, worst_first
from quickroll.views.pages.report import REPORT_FILE
from quickroll.views.scores import measure_cells, rate_and_interval, shown_measures
from quickroll.views.summary import MOST_TASKS_SHOWN, Summary, Tally, index_ranges
from quickroll.views.usage import MODEL_PHASES, WORKER_PHASES, add_up

MOST_LISTED = 10
MOST_TASKS_LISTED = 50
MOST_EXPLAINED = 3


def tally_cells(tally: Tally) -> list[str]:
    """What has finished of an incomplete run is no fair sample, so it gets no interval."""
    rate, interval = rate_and_interval(tally)
    return [f"{tally.successes}/{tally.n}", rate, f"{tally.missing:,} missing" if tally.missing else interval]


def print_scores(summary: Summary) -> None:
    measures, lists_tasks = shown_measures(summary), len(summary.tasks) <= MOST_TASKS_SHOWN
    table = Table(["Group", "Id", "Task"], ["Successes", "Rate", "95% interval", *map(str.capitalize, measures)])

    def add(labels: tuple[str, str, str], tally: Tally, bold: bool = False) -> None:
        table.add(*labels, *tally_cells(tally), *measure_cells(tally, measures), bold=bold)

    for group, members in list(summary.members.items())[:MOST_TASKS_SHOWN]:
        for result in members if lists_tasks else []:
            add((group, str(result.task.id), result.label), result.tally)
        if len(members) > 1 or not lists_tasks:
            add((group, "", "all"), summary.groups[group], bold=lists_tasks)
    for by, tallies in summary.breakdowns.items():
        for part, tally in tallies.items():
            add((by, "", part), tally)
    overall = tally_cells(summary.overall)
    if not summary.complete:
        guess = summary.estimate
        overall[1:] = [f"~{guess.percent:.0f}%", f"{guess.low:.1f}–{guess.high:.1f}%"] if guess else ["–", "too early"]
    table.add("overall", "", "", *overall, *measure_cells(summary.overall, measures), bold=True)
    table.show()
    if not lists_tasks:
        say(f"For all {len(summary.tasks):,} tasks, see the report, or `quickroll report` with --format=csv.")
    for result in worst_first(summary)[:MOST_EXPLAINED] if lists_tasks else []:
        if story := how_far(result):
            say(f"Failures of {result.label}: {story}.")
    if repeated := len(summary.tasks) - len(summary.distinct):
        say(f"Overall counts each task once, though {count(repeated, 'row')} here repeat another group's.")
    for remark in filter(None, [*summary.caveats, not_shown(summary)]):
        say(remark)


def not_shown(summary: Summary) -> str:
    if not summary.not_shown:
        return ""
    return (
        f"The folder holds {count(summary.not_shown, 'more episode')} than these. To see all: "
        f"`quickroll status {summary.run.folder} --all`, or `quickroll report` with the same flag."
    )


def print_episodes(indices: Mapping[str, list[int]], lead: str = "") -> None:
    most = MOST_TASKS_LISTED if len(indices) <= MOST_TASKS_LISTED else MOST_LISTED
    for name in list(indices)[:most]:
        say(f"  {lead}{name}: {index_ranges(indices[name])}")
    if len(indices) > most:
        say(f"  and in {count(len(indices) - most, 'more task')}")


def print_gaps(summary: Summary) -> None:
    if summary.complete:
        return
    say(summary.gap)
    print_episodes({task.name: indices for task, indices in summary.lacking.items()}, "missing from ")
    for (name, index), message in list(summary.errors.items())[:MOST_LISTED]:
        say(f"  error in episode {index} of {name}: {message}")


def print_usage(summary: Summary, since: float) -> None:
    usage = add_up([command for command in summary.run.commands if command.started >= since])
    if usage is None:
        return

    def phases(names: tuple[str, ...]) -> str:
        return ", ".join(f"{name} {format_duration(usage.seconds[name])}" for name in names)

    shares = {"CPU": usage.cpu_use, "GPU": usage.gpu_use}
    use = "".join(f", {name} use {share:.0%}" for name, share in shares.items() if share is not None)
    say(f"Time:    start-up {format_duration(usage.startup)}, running {format_duration(usage.running)}{use}")
    say(f"Workers: {phases(WORKER_PHASES)}")
    if usage.mean_batch_size:
        say(f"Policy:  {phases(MODEL_PHASES)}, mean batch size {usage.mean_batch_size:.1f}")
    if usage.waited_for_policy:
        say("The workers mostly waited for the policy. `quickroll autotune` may find a faster set-up.")


def conclude(summary: Summary, since: float) -> int:
    """Print the end of a command that wrote results, and give its exit status."""
    print_scores(summary)
    print_usage(summary, since)
    folder = summary.run.folder
    if summary.shard:
        say(f"Results: {folder / shard_name(summary.shard)}.json. `quickroll merge {folder}` joins the shards.")
    else:
        say(f"Results: {folder / 'eval_info.json'}\nReport:  {folder / REPORT_FILE}")
    print_gaps(summary)
    if summary.complete:
        return 0
    say("Running the evaluation's command again runs what is missing.")
    return INCOMPLETE_STATUS
