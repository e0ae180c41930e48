import contextlib
import json
import shutil
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pytest

import quickroll
from quickroll import QuickrollError
from tests.support.processes import cli
from tests.support.runs import contents, toy_run

FORMAT_1 = Path(__file__).parent / "format_1.sql"


def test_more_episodes_or_tasks_extend_a_run_and_the_results_follow_the_latest_command():
    small = toy_run(None, n_episodes=2, env={"task": "b", "group": "alone"}, video="seen")
    large = toy_run(None, n_episodes=4, video="seen")
    assert large.output_dir == small.output_dir
    assert large.output_dir.parent == Path("outputs/eval")
    assert large.output_dir.name.startswith("toy_random_")
    assert contents(small).items() < contents(large).items()
    assert large.info["per_task"][1]["metrics"]["video_paths"] == [
        f"{large.output_dir}/videos/toy_1/eval_episode_{index}.mp4" for index in range(4)
    ]

    toy_run(None, n_episodes=1)
    opened = quickroll.load(large.output_dir)
    assert json.loads((large.output_dir / "eval_info.json").read_text())["overall"]["n_episodes"] == 2
    assert (len(opened.episodes), len(opened.stored_episodes)) == (2, 8)


def test_another_experiment_is_refused_by_naming_what_differs():
    before = contents(toy_run("out"))
    with pytest.raises(QuickrollError, match=r"(?s)env\.steps: 12 there, 5 now.*seed: 1000 there, 7 now"):
        toy_run("out", env={"steps": 5}, seed=7)
    assert contents("out") == before


def test_eval_info_has_every_key_of_lerobots():
    toy_run("out", "expert", n_videos=2, video="seen")
    info, episodes = json.loads(Path("out/eval_info.json").read_text()), quickroll.load("out").episodes
    rates = {"n_episodes", "n_success", "pc_success", "pc_success_ci95"}
    paths = {"video_paths", "predicted_video_paths"}
    task, overall = info["per_task"][0], info["overall"]
    assert info.keys() == {"per_task", "per_group", "overall"}
    assert task.keys() >= {"task_group", "task_id", "metrics", *rates}
    assert task["metrics"].keys() == {"sum_rewards", "max_rewards", "successes", "per_episode", *paths}
    assert info["per_group"]["toy"].keys() == {"avg_sum_reward", "avg_max_reward", *rates, *paths}
    assert overall.keys() >= {"eval_s", "eval_ep_s", *info["per_group"]["toy"]}

    assert 0 < overall["n_success"] == sum(episode.success for episode in episodes) < 12
    assert overall["pc_success_ci95"][0] < overall["pc_success"] == 100 * overall["n_success"] / 12
    assert overall["avg_sum_reward"] == pytest.approx(np.mean([episode.rewards.sum() for episode in episodes]))
    assert task["metrics"]["max_rewards"] == [episode.rewards.max() for episode in episodes[:6]]
    assert len(overall["video_paths"]) == 4


def test_a_folder_of_format_1_opens_whole():
    Path("old").mkdir()
    with contextlib.closing(sqlite3.connect("old/episodes.sqlite")) as database:
        database.executescript(FORMAT_1.read_text())
    first, second = quickroll.load("old").episodes
    assert (first.task_group, first.task_id, first.index, second.seed, first.actions.shape) == (
        "toy",
        0,
        0,
        1001,
        (3, 2),
    )
    assert first.actions[0, 0] == np.float32(0.6)
    flags = ["--env.type=toy", "--env.task=a", "--env.steps=3", "--env.size=16", "--policy.type=expert"]
    assert "2 of them already stored" in cli("eval", *flags, "--eval.n_episodes=3", "--output_dir=old")
    resumed = quickroll.load("old").episodes
    assert [episode.actions.tobytes() for episode in resumed[:2]] == [first.actions.tobytes(), second.actions.tobytes()]
    assert (len(resumed), first.measures) == (3, {})


def test_a_store_from_the_future_asks_for_an_upgrade():
    toy_run("out")
    with contextlib.closing(sqlite3.connect("out/episodes.sqlite")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(QuickrollError, match="newer quickroll"):
        quickroll.load("out")


def test_reading_a_run_and_running_the_experts_import_no_pytorch():
    code = """
import sys, quickroll
assert "numpy" not in sys.modules
from quickroll.cli import compare, report, status
from quickroll.benchmarks.metaworld import simulator
quickroll.evaluate("expert", "metaworld", task="reach-v3", n_episodes=1, video="none", output_dir="out")
print(quickroll.load("out").episodes[0].actions.shape)
compare.run(["out", "out"]), report.run(["out"]), status.run(["out"])
assert "torch" not in sys.modules
"""
    assert ", 4)" in cli("-c", code, program=[sys.executable])


def test_folders_of_format_2_open_whole_and_go_on():
    shutil.copytree(FORMAT_1.with_name("format_2"), ".", dirs_exist_ok=True)
    for dump in Path().rglob("episodes.sql"):
        with contextlib.closing(sqlite3.connect(dump.with_suffix(".sqlite"))) as database:
            database.executescript(dump.read_text())
    assert "over 2 evaluation seeds, from 6 episodes a row" in cli("table", "study")
    shutil.copytree("study", "race")
    with contextlib.closing(sqlite3.connect("race/type-random_seed-1000/episodes.sqlite")) as database, database:
        stop = json.dumps({"n_episodes": 3, "why": "it was stopped once its study was decided"})
        database.execute("UPDATE usage SET json = json_set(json, '$.stop', json(?))", [stop])
    assert "ran with --stop=decided" in cli("study", "--output_dir=race", status=2)
    assert cli("study", "--output_dir=study", "--eval.n_episodes=4").count("3 of them already stored") == 4
    assert "Max reward" in cli("status", "pusht")
    assert quickroll.load("libero").info["per_task"][0]["init_states"] == 50

    with quickroll.Session() as session:
        env = {"type": "toy", "steps": 6, "size": 16, "task": "a"}
        session.evaluate("expert", env, n_episodes=3, video="none", step=3, output_dir="curve")
    assert [point["step"] for point in json.loads(Path("curve/sweep.json").read_text())["checkpoints"]] == [1, 2, 3]

    Path("pol.py").write_text(
        "class P:\n    def __init__(self, version: str): ...\n    def __call__(self, _): return [0.9, 0]"
    )
    output = cli("eval", "--output_dir=python", "--policy.entry=pol.py:P", "--eval.n_episodes=4")
    assert ("3 of them already stored" in output, "The toy creaks" in Path("python/report.html").read_text()) == (
        True,
        True,
    )
