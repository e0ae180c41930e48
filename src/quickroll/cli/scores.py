"""The table that a command ends with."""

from collections.abc import Mapping

from quickroll.cli.display import say, show
from quickroll.interfaces.errors import INCOMPLETE_STATUS
from quickroll.interfaces.notices import count
from quickroll.process.timing import format_duration
from quickroll.reports.measures import describe_failures, measure_breakdowns, worst_first
from quickroll.reports.scores import score_table
from quickroll.results.request import shard_name
from quickroll.results.store.outputs import REPORT_FILE
from quickroll.results.summary import Summary, index_ranges
from quickroll.results.usage import LEAST_SECONDS, MODEL_PHASES, WORKER_PHASES, start_up_phases, total_usage

MOST_LISTED = 10
MOST_TASKS_LISTED = 50
MOST_EXPLAINED = 3


def print_scores(summary: Summary) -> None:
    show(score_table(summary))
    if summary.not_shown:
        say(f"To count every stored episode, run `quickroll status {summary.run.folder} --all`.")
    if not summary.lists_tasks:
        say(f"For all {len(summary.tasks):,} tasks, see the report, or `quickroll report` with --format=csv.")
    for result in worst_first(summary)[:MOST_EXPLAINED] if summary.lists_tasks else []:
        if story := describe_failures(summary, result):
            say(f"Failures of {result.label}: {story}.")
    if repeated := len(summary.tasks) - len(summary.distinct):
        say(f"Some tasks are in several groups, which repeats {count(repeated, 'row')}. Overall counts each task once.")
    if prefixes := [breakdown.metric.name for breakdown in measure_breakdowns(summary)]:
        say(f"The report breaks the episodes down by {' and '.join(prefixes)}.")


def print_episodes(indices: Mapping[str, list[int]], lead: str = "") -> None:
    most = MOST_TASKS_LISTED if len(indices) <= MOST_TASKS_LISTED else MOST_LISTED
    for name in list(indices)[:most]:
        say(f"  {lead}{name}: {index_ranges(indices[name])}")
    if len(indices) > most:
        say(f"  and in {count(len(indices) - most, 'more task')}")


def print_gaps(summary: Summary) -> None:
    print_episodes({task.name: indices for task, indices in summary.lacking.items()}, "missing from ")
    for (name, index), message in list(summary.errors.items())[:MOST_LISTED]:
        say(f"  error in episode {index} of {name}: {message}")


def print_usage(summary: Summary, since: float) -> None:
    usage = total_usage(commands := [command for command in summary.run.commands if command.started >= since])
    if usage is None:
        return

    def phases(names: tuple[str, ...]) -> str:
        return ", ".join(f"{name} {format_duration(usage.seconds[name])}" for name in names)

    shares = {"CPU": usage.cpu_use, "GPU": usage.gpu_use}
    use = "".join(f", {name} use {share:.0%}" for name, share in shares.items() if share is not None)
    say(f"Time:    start-up {format_duration(usage.startup)}, running {format_duration(usage.running)}{use}")
    if start_up := start_up_phases(commands):
        say("Start:   " + ", ".join(f"{name} {format_duration(seconds)}" for name, seconds in start_up.items()))
    say(f"Workers: {phases(WORKER_PHASES)}")
    if usage.frames_drawn:
        say(f"Frames:  {usage.frames_drawn:,} drawn, {usage.frames_read:,} read by the policy")
    if usage.mean_batch_size:
        say(f"Policy:  {phases(MODEL_PHASES)}, mean batch size {usage.mean_batch_size:.1f}")
    if usage.mean_batch_size and usage.under_way and usage.running > LEAST_SECONDS:
        say(usage.limit)
    if usage.shortcut_advice:
        say(usage.shortcut_advice)


def conclude(summary: Summary, since: float) -> int:
    """Print the scores, the times and the paths of the results, and return the command's exit status."""
    print_scores(summary)
    print_usage(summary, since)
    folder = summary.run.folder
    if summary.shard:
        say(f"Results: {folder / shard_name(summary.shard)}.json. `quickroll merge {folder}` joins the shards.")
    else:
        say(f"Results: {folder / 'eval_info.json'}\nReport:  {folder / REPORT_FILE}")
    if summary.complete:
        return 0
    flag = " with --resume=true" if summary.run.unverifiable else ""
    say(f"The run is incomplete. Running the evaluation's command again{flag} runs what is missing:")
    print_gaps(summary)
    return INCOMPLETE_STATUS
