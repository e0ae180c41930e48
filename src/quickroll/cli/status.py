"""`quickroll status`."""

import time
from datetime import datetime
from pathlib import Path

from quickroll.cli.display import say, show
from quickroll.cli.parser import COMMANDS
from quickroll.cli.scores import MOST_LISTED, print_gaps, print_scores
from quickroll.interfaces.errors import QuickrollError
from quickroll.process.timing import format_duration
from quickroll.reports.labels import PATH_FLAGS
from quickroll.reports.layout import TextTable
from quickroll.reports.reproduction import python_call
from quickroll.results.store.folder import live_stores, open_run, runs_inside, store_paths, stored_facts
from quickroll.results.summary import Summary


def run(arguments: list[str]) -> int:
    options, _ = COMMANDS["status"].parse(arguments)
    folder = options.folder
    if not store_paths(folder) and (runs := runs_inside(folder)):
        _list(folder, runs)
        return 0
    live = [path.stem for path in live_stores(folder)]
    if live and not stored_facts(folder):
        say("The run is starting: its policy is loading.")
        return 0
    summary = Summary(open_run(folder), everything=options.all)
    overall, shards = summary.overall, [name for name in live if name.startswith("shard")]
    state = "running" if live else "complete" if summary.complete else "stopped"
    line = f"{summary.request.job_name}: {state}, {overall.n}/{overall.asked} episodes"
    recent = [command for command in summary.run.commands[-max(1, len(shards)) :] if command.usage.get("episodes")]
    if live and recent:
        rate = sum(command.usage["episodes"] / (time.time() - command.started) for command in recent)
        line += f", about {format_duration(overall.missing / rate)} left"
    named = f"{len(shards)} shards" if len(shards) > MOST_LISTED else ", ".join(shards)
    say(line + (f" ({named})" if shards else ""))
    print_scores(summary)
    if not live:
        print_gaps(summary)
    if state == "stopped":
        say(f"To resume: {summary.command() if summary.names_its_policy else python_call(summary, True)}")
    return 0


def _list(folder: Path, runs: list[Path]) -> None:
    """The newest last."""
    summaries, problems = [], []
    for path in runs:
        try:
            summaries.append(Summary(open_run(path)))
        except QuickrollError as error:
            problems.append(str(error))
    table = TextTable(["Run", "Policy", "Benchmark"], ["Date", "Episodes", "Score", "Conditions"])
    for summary in sorted(summaries, key=lambda summary: summary.run.latest.last_active):
        run, tally, flags = summary.run, summary.overall, summary.flags()
        source = next((str(flags[name]).removesuffix("/pretrained_model") for name in PATH_FLAGS if name in flags), "")
        groups = list(summary.groups)
        state = "" if summary.complete else " running" if live_stores(run.folder) else " stopped"
        guess = summary.headline.estimate_range(summary.estimate) if summary.estimate else "–"
        table.add(
            str(run.folder.relative_to(folder)),
            f"{run.experiment['policy']['type']} {source}",
            f"{run.experiment['env']['type']}: {', '.join(groups[:3])}{', …' if groups[3:] else ''}",
            datetime.fromtimestamp(run.latest.last_active).strftime("%Y-%m-%d %H:%M"),
            f"{tally.n}/{tally.asked}{state}",
            summary.headline.text(tally.value(summary.headline)) if summary.complete else guess,
            ", ".join(dict.fromkeys(notice.kind for notice in summary.conditions if notice.kind != "success")),
        )
    show(table, whole=True)
    for problem in problems:
        say(problem)
