"""`quickroll autotune`."""

import json
import shlex
from dataclasses import asdict

from quickroll.cli.display import Display
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import QuickrollError
from quickroll.run.session import Session
from quickroll.settings.flags import to_arguments
from quickroll.settings.options import Settings
from quickroll.tools.autotune import tune


def run(arguments: list[str]) -> int:
    options, flags = COMMANDS["autotune"].parse(arguments)
    settings = Settings.from_flags(flags)
    if settings.job.backend != "local":
        raise QuickrollError("Autotune measures this machine. Drop --backend, and run it on one of the nodes.")
    with Display() as display, Session(display) as session:
        timings, best = tune(session, session.plan(settings))

    tuned = settings.flags_without("eval.shard_id", "eval.num_shards") | best.flags
    command = shlex.join(["quickroll", "eval", *to_arguments(tuned)])
    if options.json:
        print(json.dumps({"timings": list(map(asdict, timings)), "flags": best.flags, "command": command}, indent=2))
        return 0
    print("\nWorkers  Replicas  Batch size  Steps a second")
    for one in timings:
        mark = "  (chosen)" if one is best else ""
        print(f"{one.workers:>7}  {one.replicas:>8}  {one.batch_size:>10}  {one.steps_a_second:>14,.1f}{mark}")
    print(f"\n{command}")
    return 0
