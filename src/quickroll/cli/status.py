"""`quickroll status`."""

import time

from quickroll.cli.arguments import pop_switch, read, require_no_flags
from quickroll.cli.display import say
from quickroll.cli.scores import print_gaps, print_scores
from quickroll.core.timing import format_duration
from quickroll.results.folder import live_stores, open_run, stored_facts
from quickroll.results.summary import Summary


def run(arguments: list[str]) -> int:
    flags, (folder,) = read(arguments, "status DIR", 1, 1)
    everything = pop_switch(flags, "all")
    require_no_flags(flags, "status")
    live = [path.stem for path in live_stores(folder)]
    if live and not stored_facts(folder):
        say("The run is starting: its policy is loading.")
        return 0
    summary = Summary(open_run(folder), everything=everything)
    overall, shards = summary.overall, [name for name in live if name.startswith("shard")]
    state = "running" if live else "complete" if summary.complete else "stopped"
    line = f"{summary.request.job_name}: {state}, {overall.n}/{overall.asked} episodes"
    recent = [command for command in summary.run.commands[-max(1, len(shards)) :] if command.usage.get("episodes")]
    if live and recent:
        rate = sum(command.usage["episodes"] / (time.time() - command.started) for command in recent)
        line += f", about {format_duration(overall.missing / rate)} left"
    say(line + (f" ({', '.join(shards)})" if shards else ""))
    print_scores(summary)
    if not live:
        print_gaps(summary)
    if state == "stopped":
        say(f"To resume: {summary.command()}")
    return 0
