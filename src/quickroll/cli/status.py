"""`quickroll status`."""

import time

from quickroll.cli.arguments import read, require_no_flags
from quickroll.cli.scores import print_gaps, print_scores
from quickroll.core.timing import format_duration
from quickroll.results.folder import open_run, read_folders, store_paths
from quickroll.results.locks import is_live
from quickroll.results.summary import Summary


def run(arguments: list[str]) -> int:
    flags, (folder,) = read(arguments, "status DIR", 1, 1)
    require_no_flags(flags, "status")
    live = [path.stem for path in store_paths(folder) if is_live(path)]
    if live and not read_folders([folder]).commands:
        print("The run is starting: its policy is loading.")
        return 0
    summary = Summary(open_run(folder))
    overall, shards = summary.overall, [name for name in live if name.startswith("shard")]
    state = "running" if live else "complete" if summary.complete else "stopped"
    line = f"{summary.run.request.job_name}: {state}, {overall.n}/{overall.asked} episodes"
    recent = [command for command in summary.run.commands[-max(1, len(shards)) :] if command.usage.get("episodes")]
    if live and recent:
        rate = sum(command.usage["episodes"] / (time.time() - command.started) for command in recent)
        line += f", about {format_duration((overall.asked - overall.n) / rate)} left"
    print(line + (f" ({', '.join(shards)})" if shards else ""))
    print_scores(summary)
    if not live:
        print_gaps(summary)
    if state == "stopped":
        print(f"To resume: {summary.run.request.command}")
    return 0
