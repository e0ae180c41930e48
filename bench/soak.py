"""Kill workers and the main process at seeded random moments, and check that no episode is lost or changed.

python -m bench.soak [KILLS] [SEED]
"""

import contextlib
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

import quickroll
from quickroll.results.store.folder import read_folders

EPISODES_A_KILL = 12


def soak(folder: Path, kills: int, seed: int) -> Counter[str]:
    chance = random.Random(seed)
    command = [
        sys.executable,
        "-m",
        "bench.standins",
        f"--eval.n_episodes={kills * EPISODES_A_KILL}",
        "--eval.n_videos=3",
    ]
    broken, unbroken = folder / "broken", folder / "unbroken"
    done: Counter[str] = Counter()
    kept: set[tuple[str, int]] = set()
    while done["main"] + done["worker"] < kills:
        flags = [f"--output_dir={broken}", f"--eval.workers={chance.randint(1, 4)}", "--env.step_seconds=0.004"]
        main = psutil.Popen([*command, *flags], stderr=subprocess.DEVNULL)
        if chance.random() < 0.8:  # Or else, on a slow machine, nearly every kill would land in the start-up.
            while len(read_folders([broken]).finished) == len(kept) and main.poll() is None:
                time.sleep(0.05)
        while True:
            time.sleep(chance.uniform(0, 0.6))
            workers = main.children()
            if main.poll() is not None:
                break
            if not workers or chance.random() < 0.35:
                main.kill()
                main.wait()
                done["main"] += 1
                break
            with contextlib.suppress(psutil.NoSuchProcess):
                chance.choice(workers).kill()
                done["worker"] += 1
        assert main.returncode != 0, "The run ended before the kills did."
        assert not survivors(workers), "A worker outlived the main process."
        stored = set(read_folders([broken]).finished)
        assert kept <= stored, "A stored episode was lost."
        kept = stored

    for output_dir in (broken, unbroken):
        subprocess.run([*command, f"--output_dir={output_dir}"], check=True, stderr=subprocess.DEVNULL)
    episodes = [
        [(one.task_name, one.index, one.success, one.actions.tobytes(), one.rewards.tobytes()) for one in run.episodes]
        for run in map(quickroll.load, (broken, unbroken))
    ]
    assert episodes[0] == episodes[1], "An episode changed."
    with contextlib.closing(sqlite3.connect(broken / "episodes.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM episodes").fetchone()[0] == len(episodes[1]), "One was doubled."
    return done + Counter(episodes=len(episodes[0]), stored_between_kills=len(kept))


def survivors(processes: list[psutil.Process], patience: float = 10) -> list[psutil.Process]:
    def alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + patience
    while (processes := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return processes


if __name__ == "__main__":
    kills, seed = map(int, sys.argv[1:] + ["120", "0"][len(sys.argv) - 1 :])
    with tempfile.TemporaryDirectory() as scratch:
        print("No episode lost, doubled or changed:", dict(soak(Path(scratch), kills, seed)))
