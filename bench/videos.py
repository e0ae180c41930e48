"""What the default videos add to a run whose policy costs nothing, which is where they weigh most."""

import argparse
import shutil
import sys

from bench.process import Cost, measure
from bench.workloads import FOLDER

TARGET = 0.15
ROWS = {
    "metaworld": [
        *("--policy.type=expert", "--env.type=metaworld", "--eval.n_episodes=10"),
        "--env.task=reach-v3,push-v3,pick-place-v3,door-open-v3,drawer-open-v3,drawer-close-v3,"
        "button-press-topdown-v3,peg-insert-side-v3,window-open-v3,window-close-v3",
    ],
    "panda": [
        *("--policy.type=random", "--env.type=gym", "--env.task=panda_gym:PandaPush-v3"),
        *("--env.python=.guests/py311/bin/python", "--eval.n_episodes=100"),
    ],
    "libero": [
        *("--policy.type=random", "--env.type=libero", "--env.task=libero_spatial"),
        *("--env.task_ids=[0]", "--eval.n_episodes=10"),
    ],
}


def run(row: str, name: str, *flags: str) -> tuple[Cost, int]:
    folder = FOLDER / f"videos-{row}" / name
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "quickroll", "eval", *ROWS[row], *flags, f"--output_dir={folder}"]
    return measure(command, folder / "log"), len(list(folder.glob("videos/*/*.mp4")))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.videos", description=__doc__)
    parser.add_argument("rows", nargs="*", choices=ROWS)
    parser.add_argument("--all-videos", action="store_true", help="also time --eval.video=seen, which has no limit")
    options = parser.parse_args()
    for row in options.rows or ROWS:
        run(row, "warm-up", "--eval.n_episodes=1", "--eval.max_episode_steps=2")
        bare, _ = run(row, "none", "--eval.video=none")
        print(f"{row}: no videos, {bare}")
        for name, flags in ({"default": []} | ({"all": ["--eval.video=seen"]} if options.all_videos else {})).items():
            cost, videos = run(row, name, *flags)
            added, cpu = cost.seconds / bare.seconds - 1, cost.cpu_seconds / bare.cpu_seconds - 1
            print(f"  {name}: {videos} videos, {cost}: adds {added:.0%}, and {cpu:.0%} CPU (target: {TARGET:.0%})")


main()
