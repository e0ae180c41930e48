"""What each command costs at LIBERO-plus's size, with a trivial simulator: python -m bench.many_tasks [SHARDS]"""

import os
import sys
import tempfile
from pathlib import Path

import quickroll
from bench.process import measure
from bench.standins import SEARCH_PATH

FLAGS = ["--env.type=many_toys", "--policy.type=expert", "--eval.video=none"]


def main(shards: int = 128) -> None:
    sys.path += SEARCH_PATH
    with tempfile.TemporaryDirectory() as home:
        whole, parts, log = (Path(home, name) for name in ("whole", "parts", "log"))

        def timed(title: str, *arguments: object) -> None:
            command = [sys.executable, "-m", "quickroll", *map(str, arguments)]
            cost = measure(command, log, PYTHONPATH=os.pathsep.join(SEARCH_PATH))
            print(
                f"{title:24} {cost.seconds:5.1f} s {cost.gigabytes:5.2f} GB {len(log.read_text().splitlines()):4} lines"
            )

        timed("all tasks, unsharded", "eval", *FLAGS, "--policy.type=random", f"--output_dir={whole}")
        with quickroll.Session() as session:
            for shard in range(shards - 1):
                session.evaluate(
                    "expert", "many_toys", video="none", num_shards=shards, shard_id=shard, output_dir=parts
                )
        last = f"--eval.num_shards={shards}", f"--eval.shard_id={shards - 1}"
        timed("the last shard", "eval", *FLAGS, *last, f"--output_dir={parts}")
        for command in ("merge", "status", "report", "table"):
            timed(command, command, parts)
        timed("compare", "compare", whole, parts)
        print(f"The stores hold {sum(path.stat().st_size for path in parts.glob('*.sqlite')) / 1e6:.0f} MB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
