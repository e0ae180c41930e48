import contextlib
import json
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pytest

import quickroll
from quickroll import QuickrollError
from tests.support.processes import cli
from tests.support.runs import contents, toy_run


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


def test_a_store_from_the_future_asks_for_an_upgrade():
    toy_run("out")
    with contextlib.closing(sqlite3.connect("out/episodes.sqlite")) as database:
        database.execute("PRAGMA user_version = 5")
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
