"""The engine alone, with a stand-in simulator and model: python -m bench.engine [scale|workers|rate|views]."""

import sys
import tempfile
from pathlib import Path

from bench.process import Cost, measure
from quickroll.results.store.folder import open_run

BIG_FRAMES = ["--env.cameras=2", "--env.size=360", "--policy.history=1"]


def run(folder: Path, *flags: str) -> tuple[Cost, dict[str, float]]:
    command = [sys.executable, "-m", "bench.standins", f"--output_dir={folder}", "--eval.video=none", *flags]
    cost = measure(command, folder.with_suffix(".log"))
    usage = open_run(folder).commands[-1].usage
    return cost, {**usage.get("totals", {}), "running": usage["wall"] - usage["startup"]}


def scale(scratch: Path) -> None:
    for episodes in (10_000, 100_000):
        flags = [f"--eval.n_episodes={episodes // 2}", "--env.steps=3"]
        cost, _ = run(scratch / str(episodes), *flags)
        resumed, _ = run(scratch / str(episodes), *flags, f"--eval.n_episodes={episodes // 2 + 1}")
        print(
            f"{episodes:,} episodes: {1000 * cost.seconds / episodes:.2f} ms each, peak {cost.gigabytes:.2f} GB; "
            f"resuming for two more takes {resumed.seconds:.1f} s in all"
        )


def workers(scratch: Path) -> None:
    """With 10 steps of 20 ms to a call of 5 ms, a worker that never waited would ask every 205 ms."""
    flags = ["--eval.workers=64", "--eval.n_episodes=3200", "--env.steps=100", "--env.step_seconds=0.02"]
    _, totals = run(
        scratch / "workers", *flags, *BIG_FRAMES, "--policy.actions_per_call=10", "--policy.call_seconds=0.005"
    )
    steps = sum(score.steps for score in open_run(scratch / "workers").finished.values())
    ideal = (steps * 0.02 + totals["rows"] * 0.005) / 64
    print(f"64 sleeping workers run at {ideal / totals['running']:.0%} of their ideal rate, their start included")


def rate(scratch: Path) -> None:
    flags = ["--eval.workers=16", "--eval.n_episodes=200", "--env.steps=200", "--policy.actions_per_call=1"]
    _, totals = run(scratch / "rate", *flags, *BIG_FRAMES)
    print(f"With two 360×360 cameras it saturates at {totals['rows'] / totals['running']:,.0f} observations a second")


def views(scratch: Path) -> None:
    """Two runs of 40 tasks × 50 episodes."""
    tasks = ",".join(chr(0x410 + number) for number in range(40))  # The toy takes a task's id from its first letter.
    first, second = scratch / "first", scratch / "second"
    for folder, actions_per_call in ((first, 50), (second, 60)):
        run(folder, f"--env.task={tasks}", "--env.steps=300", f"--policy.actions_per_call={actions_per_call}")
    for arguments in (["report", first], ["compare", first, second], ["status", first]):
        cost = measure([sys.executable, "-m", "quickroll", *map(str, arguments)], scratch / "view.log")
        print(f"{arguments[0]} on {len(open_run(first).finished):,} episodes takes {cost.seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as folder:
        parts = {part.__name__: part for part in (scale, workers, rate, views)}
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))
