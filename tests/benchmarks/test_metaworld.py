import json

import numpy as np
import pytest

import quickroll
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.bridge.imports import package_folder
from tests.support import reference
from tests.support.sensors import point_cloud, sensed

ALL = "easy,medium,hard,very_hard"


def test_groups_and_tasks_are_numbered_as_in_lerobot():
    from lerobot.envs import make_env, make_env_config

    selection = "medium,push-back-v3,metaworld-push-v3"
    envs = make_env(make_env_config("metaworld", task=selection))
    inner = {(group, number): reference.inner_env(env) for group in envs for number, env in envs[group].items()}
    stock = [(*place, env.task, env.task_description) for place, env in inner.items()]
    assert [(task.group, task.id, task.name, task.text) for task in MetaWorld(selection).tasks()] == stock
    assert MetaWorld(" Very-Hard, REACH_v3 ,").tasks() == MetaWorld("very_hard,reach-v3").tasks()


def test_the_table_and_the_experts_are_this_lerobots():
    from metaworld.policies import ENV_POLICY_MAP

    theirs = json.loads(next(package_folder("lerobot").rglob("metaworld_config.json")).read_text())
    assert [(task.group, task.name, task.text) for task in MetaWorld().catalog()] == [
        (group, name, theirs["TASK_DESCRIPTIONS"][name])
        for group, names in theirs["DIFFICULTY_TO_TASKS"].items()
        for name in names
    ]
    assert {name: expert.__name__ for name, expert in ENV_POLICY_MAP.items()} == theirs["TASK_POLICY_MAPPING"]


def expert_episode(simulator, index, steps):
    simulator.reset(index, 1000 + index)
    first, actions, rewards = simulator.render("pixels"), [], []
    for _ in range(steps):
        actions.append(simulator.expert_action())
        step = simulator.step(actions[-1])
        rewards.append(step.reward)
        if step.done:
            break
    return first, actions, rewards, simulator.state()


def play_blind(simulator, index):
    simulator.reset(index, 1000 + index)
    for _ in range(500):
        if simulator.step(simulator.expert_action()).done:
            break


@pytest.mark.parametrize("task", MetaWorld(ALL).tasks()[::5], ids=lambda task: task.name)
def test_an_episode_on_a_used_worker_equals_it_on_a_fresh_one(task):
    simulator = MetaWorld().simulator(task)
    fresh = expert_episode(simulator, 1, 500)
    play_blind(simulator, 0)
    np.testing.assert_equal(expert_episode(simulator, 1, 500), fresh)
    simulator.close()


def assert_has_named_segments(simulator):
    simulator.reset(0, 1000)
    depth, segmentation, *matrices = sensed(simulator, "pixels")
    names, hand = simulator.segment_names(), simulator.state()["agent_pos"][:3]
    assert all(names)
    assert 2 <= segmentation.max() < len(names)
    assert np.linalg.norm(point_cloud(depth, *matrices)[segmentation == 1] - hand, axis=1).min() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("task", MetaWorld(ALL).tasks(), ids=lambda task: task.name)
def test_every_task_equals_stocks_on_a_fresh_and_a_used_worker_and_has_named_segments(task):
    _, env = reference.stock_env({"type": "metaworld", "task": task.name}, task.name, 0, 1)
    stock = reference.inner_env(env)
    simulator = MetaWorld().simulator(task)
    fresh = expert_episode(simulator, 1, 500)
    play_blind(simulator, 0)
    used = expert_episode(simulator, 1, 500)
    last = simulator.render("pixels")
    assert_has_named_segments(simulator)
    simulator.close()

    np.testing.assert_equal(used, fresh)
    first, actions, rewards, _ = used
    np.testing.assert_array_equal(stock.reset(seed=1001)[0]["pixels"], first)
    precision = np.float64 if reference.ON_0_6 else np.float32
    assert [precision(stock._env.step(action)[1]) for action in actions] == rewards
    np.testing.assert_array_equal(stock.render(), last)
    del stock
    reference.close(env)


@pytest.mark.slow
def test_the_experts_solve_491_of_500():
    run = quickroll.evaluate("expert", "metaworld", task=ALL, n_episodes=10, video="none")
    assert (run.info["overall"]["n_success"], run.info["overall"]["n_episodes"]) == (491, 500)
    worst = min(run.info["per_task"], key=lambda task: task["n_success"])
    assert (worst["task_name"], worst["n_success"]) == ("peg-insert-side-v3", 7)


@pytest.mark.parametrize(("obs_type", "frames"), [("state", []), ("pixels_state", ["observation.image"])])
def test_the_full_state_is_all_that_meta_worlds_own_expert_needs(obs_type, frames):
    from metaworld.policies import SawyerReachV3Policy

    def expert(observation):
        assert [key for key in observation if "image" in key] == frames
        assert observation["observation.state"].shape == (39,)
        return np.tile(SawyerReachV3Policy().get_action(observation["observation.state"]), (5, 1))

    env = {"type": "metaworld", "task": "reach-v3", "obs_type": obs_type}
    run = quickroll.evaluate(expert, env, n_episodes=1, video="none" if frames else "seen", use_async_envs=False)
    assert run.episodes[0].success
