"""Measures, and the videos of failures."""

import csv
import io
import itertools
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quickroll
from bench.standins import StandIn
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.engine.measures import Measures
from tests.support.processes import cli
from tests.support.runs import contents, evaluate_noting, toy_run

MEASURED = {"measured": True}


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans(), st.floats(-9, 9)), min_size=1, max_size=200))
def test_an_episode_keeps_its_best_progress_what_ever_held_and_the_last_number(steps):
    measures = Measures()
    for step, (progress, held, number) in enumerate(steps):
        measures.note(step, {"progress": progress, "held": np.bool_(held), "number": number})
    progress, held, numbers = zip(*steps, strict=True)
    assert measures.kept == {"progress": max(progress), "held": any(held), "number": numbers[-1]}
    assert len(measures.rises) <= 21
    assert max(progress) - max([0, *(share for _, share in measures.rises)]) < 0.051


def test_measures_appear_in_every_view():
    poor, good = toy_run("poor", env=MEASURED), toy_run("good", "expert", MEASURED)
    means = [np.mean([episode.measures["progress"] for episode in run.episodes]) for run in (poor, good)]
    assert 0 < means[0] < means[1] < 1
    assert good.info["overall"]["avg_measures"]["progress"] == pytest.approx(means[1])
    assert good.info["per_task"][0]["metrics"]["per_episode"][0]["metrics"] == good.episodes[0].measures
    assert good.rows[0]["measures.progress"] == good.episodes[0].measures["progress"]
    for second in ("good", Path("good/eval_info.json").rename("bare.json")):
        assert quickroll.compare(poor, second)["overall"]["measures"]["progress"] == pytest.approx(means)
    assert f"{means[0]:.0%} → {means[1]:.0%}" in cli("compare", "poor", "good")
    for command in (["status", "good"], ["report", "good", "--format=markdown"], ["table", "poor", "good"]):
        assert f"{means[1]:.1%}" in cli(*command)
    *_, overall = csv.DictReader(io.StringIO(cli("report", "good", "--format=csv")))
    assert float(overall["avg_progress"]) == pytest.approx(means[1], abs=1e-4)
    behind = sum(not episode.measures["passed the middle"] for episode in poor.episodes if episode.task_name == "a")
    assert f"a: {behind} of 6 never passed the middle" in cli("status", "poor")


def filmed(run):
    paths = [Path(path) for path in run.info["overall"]["video_paths"]]
    assert sorted(paths) == sorted(run.output_dir.glob("videos/*/*"))
    return {(path.parent.name[-1], int(path.stem.rpartition("_")[2])) for path in paths}


def pushing(observation):
    return [[0.9, 0]] * 4


@pytest.mark.parametrize("policy", ["expert", pushing])
@pytest.mark.parametrize(("video", "workers"), [("seen", 1), ("seen", 4), ("full", 2), ("failures", 2)])
def test_videos_are_of_the_first_failures_and_then_of_the_first_successes(policy, video, workers):
    env = {"steps": 12 if policy is pushing else 18}
    run = toy_run("out", policy, env, n_episodes=12, n_videos=3, video=video, workers=workers)
    expected = set()
    for task_id, episodes in itertools.groupby(run.episodes, lambda episode: episode.task_id):
        ranked = sorted((episode.success, episode.index) for episode in episodes)[:3]
        expected |= {(str(task_id), index) for success, index in ranked if not (success and video == "failures")}
    assert any(index >= 3 for _, index in expected)
    assert filmed(run) == expected
    for path in run.info["overall"]["video_paths"]:
        with av.open(path) as container:
            assert len(list(container.decode())) > 1
    assert contents(run) == contents(toy_run("blind", policy, env, n_episodes=12))


def test_a_lower_number_of_videos_removes_none():
    options = {"source": StandIn(), "output_dir": "out", "video": "seen"}
    before = filmed(evaluate_noting({}, {"type": "toy"}, n_episodes=3, **options)[0])
    assert filmed(evaluate_noting({}, {"type": "toy"}, n_episodes=5, n_videos=1, **options)[0]) == before


def test_on_metaworld_progress_is_near_grasped_and_placed():
    def measures(policy, steps):
        options = {"n_episodes": 1, "video": "none", "max_episode_steps": steps, "use_async_envs": False}
        return quickroll.evaluate(policy, "metaworld", task="pick-place-v3", **options).episodes[0].measures

    assert measures("expert", 2) == {"near": False, "grasped": False, "placed": False, "progress": 0}
    assert measures("expert", 25) == {"near": True, "grasped": False, "placed": False, "progress": 1 / 3}
    assert measures("expert", 45) == {"near": True, "grasped": True, "placed": False, "progress": 2 / 3}
    assert measures("expert", 500)["progress"] == 1


@pytest.mark.usefixtures("libero_assets")
def test_on_libero_progress_is_the_share_of_the_goals_predicates():
    benchmark = Libero("libero_10", task_ids=[2], control_mode="absolute")
    simulator = benchmark.simulator(benchmark.tasks()[0])
    simulator.reset(0, 1000)
    hold, before = simulator.hold_action(), simulator.state()["robot_state/eef/pos"]
    simulator._env.sim.data.set_joint_qpos("flat_stove_1_button", 1.0)
    for _ in range(10):
        assert not simulator.step(hold).success
    np.testing.assert_allclose(simulator.state()["robot_state/eef/pos"], before, atol=1e-3)
    assert simulator.measures() == {
        "grasped the moka pot": False,
        "turned on the flat stove": True,
        "had the moka pot on the flat stove cook region": False,
        "progress": 0.5,
    }
    simulator.close()


@pytest.mark.usefixtures("libero_assets")
def test_on_libero_a_grasp_is_seen():
    benchmark = Libero("libero_object", task_ids=[0])
    simulator = benchmark.simulator(benchmark.tasks()[0])
    simulator.reset(0, 1000)
    can, grasps = simulator._env.sim.data.get_body_xpos("alphabet_soup_1_main").copy(), []
    for height, gripper in [(0.15, -1)] * 30 + [(0, -1)] * 25 + [(0, 1)] * 15:
        move = np.clip(10 * (can + np.array([0, 0, height]) - simulator.state()["robot_state/eef/pos"]), -1, 1)
        simulator.step(np.array([*move, 0, 0, 0, gripper], np.float32))
        grasps.append(simulator.measures()["grasped the alphabet soup"])
    simulator.close()
    assert (any(grasps[:55]), grasps[-1]) == (False, True)


def test_no_mean_is_given_of_only_some_episodes():
    toy_run("out", n_episodes=2)
    run = toy_run("out", env=MEASURED)
    assert [bool(episode.measures) for episode in run.episodes[:3]] == [False, False, True]
    assert "avg_measures" not in run.info["overall"]
    assert "Progress" not in cli("status", "out")
    assert "Progress" not in cli("compare", "out", "out")
