"""ManiSkill 3, on whichever Vulkan driver the machine has.

It runs in a guest with NumPy 1, which its motion planners need. This process has loaded the system's Mesa for MuJoCo,
and conda-forge's lavapipe does not load after that.
"""

import os
import sys

import numpy as np
import pytest

import quickroll
from bench.sapien_speed import OnManiSkill, ask_plain
from quickroll import QuickrollError
from quickroll.benchmarks.maniskill.benchmark import STEP_LIMITS, ManiSkill
from quickroll.benchmarks.proxy import hold
from quickroll.process.vulkan import choose_vulkan
from tests.support.guests import guest_python
from tests.support.processes import require

HERE = {"use_async_envs": False, "workers": 1, "video": "none", "output_dir": "run"}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    try:
        os.environ.update(choose_vulkan().environment)
    except QuickrollError as error:
        require(False, str(error))
    return f"env MS_ASSET_DIR={tmp_path_factory.mktemp('no_assets')} {guest_python('py312')}"


@pytest.fixture
def witness(python):
    """Only the guest can import the class, so a namesake stands for it here."""
    namesake = type("Witness", (), {"__module__": "tests.support.maniskill_witness"})
    return lambda method, **given: getattr(hold(python, namesake), method)(**given)


@pytest.fixture
def started(python):
    def start(**flags):
        benchmark = ManiSkill(python=python, **flags)
        simulator = benchmark.simulator(benchmark.tasks()[0])
        simulator.reset(0, 0)
        return simulator

    return start


def assert_same(run, plain):
    np.testing.assert_equal(
        [(one.actions, one.rewards, one.success) for one in run.episodes],
        [(one["actions"], one["rewards"], one["success"]) for one in plain],
    )


@pytest.mark.parametrize(
    ("task", "text"), [("PickCube-v1", "pick cube"), pytest.param("StackCube-v1", "stack cube", marks=pytest.mark.slow)]
)
def test_episodes_equal_the_plain_loop_and_only_frames_that_are_read_are_drawn(python, witness, task, text):
    """The policy's actions depend on every pixel and state value. StackCube has two cameras."""
    witness("draws")
    env = {"type": "maniskill", "python": python, "task": task, "episode_length": 10}
    run = quickroll.evaluate(OnManiSkill(5), env, n_episodes=2, **HERE)
    assert 4 <= witness("draws") <= 4 + 2  # Two are drawn when the environment is built.
    seeds = [episode.seed for episode in run.episodes]
    assert_same(run, witness("plain_loop", task=task, seeds=seeds, chunk=5, text=text, steps=10))


@pytest.mark.slow
def test_whole_episodes_in_workers_equal_the_plain_loop(python):
    run = quickroll.evaluate(OnManiSkill(10), {"type": "maniskill"}, output_dir="run", n_episodes=6, workers=2)
    seeds = [episode.seed for episode in run.episodes]
    assert_same(
        run, ask_plain(sys.executable, "maniskill", task="PickCube-v1", seeds=seeds, chunk=10, text="pick cube")
    )


def test_the_motion_planner_succeeds(python):
    env = {"type": "maniskill", "python": python, "task": "pickcube-V1", "obs_mode": "state"}
    env |= {"control_mode": "pd_joint_pos", "episode_length": 100, "success_at": "last step"}
    (episode,) = quickroll.evaluate("expert", env, n_episodes=1, **HERE).episodes
    assert (episode.success, len(episode.actions), episode.rewards[0] < 0.5) == (True, 100, True)
    assert episode.measures.items() >= {"grasped": True, "progress": 1, "succeeded at any step": True}.items()


def test_the_planner_names_the_flags_that_it_needs(started):
    with pytest.raises(QuickrollError, match=r"pd_joint_pos.*numpy<2"):
        started(obs_mode="state").expert_action()


@pytest.mark.parametrize("control_mode", ["pd_joint_pos", "pd_joint_pos_vel", "pd_ee_delta_pose"])
def test_the_holding_action_keeps_the_robot_still(started, control_mode):
    simulator = started(obs_mode="state", control_mode=control_mode)
    before, action = simulator.state()["agent_pos"][:9], simulator.hold_action()
    for _ in range(5):
        simulator.step(action)
    np.testing.assert_allclose(simulator.state()["agent_pos"][:9], before, atol=0.005)


def test_two_robots_take_one_action_and_frames_have_the_size_asked_for(started):
    simulator = started(task="TwoRobotPickCube-v1", observation_height=32, observation_width=48)
    simulator.step(np.zeros(16, np.float32))
    assert [simulator.render(camera).shape for camera in simulator.cameras] == [(32, 48, 3)] * 3


def test_the_listed_step_limits_are_maniskills(witness):
    assert STEP_LIMITS.items() <= witness("step_limits").items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"control_mode": "pd_nothing"}, "pd_joint_delta_pos"),
        ({"kwargs": {"num_envs": 4}}, "cannot set num_envs"),
        ({"kwargs": {"colour": 4}}, "colour"),
        ({"episode_length": 0}, "--env.episode_length"),
    ],
)
def test_wrong_flags_are_refused(started, flags, message):
    with pytest.raises(QuickrollError, match=message):
        started(obs_mode="state", **flags)


def test_a_task_without_its_assets_names_the_download_and_asks_nothing(python):
    with pytest.raises(QuickrollError, match="download_asset PickSingleYCB-v1"):
        ManiSkill(python=python).simulator(quickroll.Task("PickSingleYCB-v1", "", 0, "", 1))


@pytest.mark.parametrize("typed", ["PutCarrotOnPlateInScene-v1", "putcarrotonplateinscene"])
def test_a_bridge_task_is_refused_by_name(typed):
    with pytest.raises(QuickrollError, match=r"PutCarrotOnPlateInScene-v1 .* --env\.type=simpler --env\.task=carrot"):
        ManiSkill(task=typed).tasks()
