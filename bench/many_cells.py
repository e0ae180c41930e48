"""The CPU time of a study of many tiny cells, and of resuming it: python -m bench.many_cells [CELLS]"""

import os
import resource
import subprocess
import sys
import tempfile

from bench.standins import SEARCH_PATH

FLAGS = ["--env.type=toy", "--policy.type=expert", "--eval.video=none", "--eval.n_episodes=2", "--eval.workers=1"]


def cpu_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(SEARCH_PATH)}
    subprocess.run([sys.executable, "-m", "quickroll", *arguments], env=environment, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(cells: int = 300) -> None:
    with tempfile.TemporaryDirectory() as folder:
        values = ",".join(str(10 + cell) for cell in range(cells))
        study = ["study", *FLAGS, f"--vary=env.steps={values}", f"--output_dir={folder}"]
        for title, command in {
            "first run": study,
            "the same command again": study,
            "resumed from its folder": ["study", f"--output_dir={folder}"],
            "table": ["table", folder],
        }.items():
            print(f"{title:24} {cpu_seconds(*command):5.1f} s of CPU", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
