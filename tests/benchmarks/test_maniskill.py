"""ManiSkill 3, on whichever Vulkan driver the machine has."""

from importlib import util

import numpy as np
import pytest

import quickroll
from bench import sapien_loops
from bench.sapien_speed import OnManiSkill
from quickroll import QuickrollError
from quickroll.benchmarks.maniskill import STEP_LIMITS, ManiSkill
from quickroll.guest.inside import maniskill
from quickroll.machine.vulkan import choose_vulkan
from tests.support.guests import guest_python
from tests.support.processes import require


@pytest.fixture
def installed():
    require(util.find_spec("mani_skill"), "ManiSkill is not installed")
    try:
        choose_vulkan()
    except QuickrollError as error:
        require(False, str(error))


@pytest.fixture
def started(installed):
    simulators = []

    def start(**flags):
        benchmark = ManiSkill(**flags)
        simulators.append(benchmark.simulator(benchmark.tasks()[0]))
        simulators[-1].reset(0, 0)
        return simulators[-1]

    yield start
    for simulator in simulators:
        simulator.close()


@pytest.mark.parametrize(("task", "text"), [("PickCube-v1", "pick cube"), ("StackCube-v1", "stack cube")])
def test_episodes_equal_the_plain_loop_and_only_frames_that_are_read_are_drawn(installed, monkeypatch, task, text):
    """The policy's actions depend on every pixel and state value. StackCube has two cameras."""
    from mani_skill.sensors.camera import Camera

    drawn, capture = [], Camera.capture
    monkeypatch.setattr(Camera, "capture", lambda camera: drawn.append(camera.uid) or capture(camera))
    env = {"type": "maniskill", "task": task, "episode_length": 12}
    run = quickroll.evaluate(OnManiSkill(6), env, output_dir="run", n_episodes=2, use_async_envs=False, workers=1, video="none")
    ours = drawn.count("base_camera")
    plain = sapien_loops.maniskill(task, [episode.seed for episode in run.episodes], 6, text, steps=12)
    np.testing.assert_equal(
        [(one.actions, one.rewards, one.success) for one in run.episodes],
        [(one["actions"], one["rewards"], one["success"]) for one in plain],
    )
    assert ours <= 2 + 2 * 2 + 1 < 24 < drawn.count("base_camera") - ours


def test_the_motion_planner_succeeds_in_a_guest_with_numpy_1(installed):
    env = {"type": "maniskill", "python": guest_python("py312"), "task": "pickcube", "obs_mode": "state"}
    env |= {"control_mode": "pd_joint_pos", "episode_length": 100, "success_at": "last step"}
    run = quickroll.evaluate("expert", env, output_dir="run", n_episodes=2, workers=1, video="none")
    assert len(run.episodes) == 2
    for episode in run.episodes:
        assert (episode.success, len(episode.actions), episode.rewards[0] < 0.5) == (True, 100, True)
        assert episode.measures.items() >= {"grasped": True, "progress": 1, "succeeded at any step": True}.items()


def test_the_planner_is_refused_where_it_would_crash(started):
    with pytest.raises(QuickrollError, match="numpy<2"):
        started(obs_mode="state", control_mode="pd_joint_pos").expert_action()


@pytest.mark.parametrize("control_mode", ["pd_joint_pos", "pd_ee_delta_pose"])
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


def test_the_listed_step_limits_are_maniskills(installed):
    assert STEP_LIMITS.items() <= maniskill.step_limits().items()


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


def test_a_task_without_its_assets_names_the_download_and_asks_nothing(installed, monkeypatch):
    monkeypatch.setattr("mani_skill.utils.assets.is_data_source_downloaded", lambda source: False)
    with pytest.raises(QuickrollError, match="download_asset PickSingleYCB-v1"):
        maniskill.ManiSkillTask("PickSingleYCB-v1", {"obs_mode": "state"})
