import os
import pty
import subprocess
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import quickroll
from bench.process import measure
from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.benchmark import SUITE_STEPS, Libero
from tests.support import reference
from tests.support.processes import QUICKROLL
from tests.support.runs import evaluate_noting

pytestmark = pytest.mark.usefixtures("libero_assets")

SMALL = {"observation_height": 96, "observation_width": 96, **reference.STOCK_COLORS}
KITCHEN_SCENE4 = {
    "type": "libero",
    "task": "libero_10",
    "task_ids": [3],
    "episode_length": 12,
    **reference.STOCK_COLORS,
}


def test_tasks_texts_and_start_states_are_lerobots():
    theirs = import_module("lerobot.envs.libero" if reference.ON_0_6 else "lerobot.sim.integrations.libero")
    assert SUITE_STEPS == theirs.TASK_SUITE_MAX_STEPS
    suites = {name: theirs._get_suite(name) for name in SUITE_STEPS}
    catalog = Libero().catalog()
    assert len(catalog) == 130
    for task in catalog:
        stock = suites[task.group].get_task(task.id)
        assert (task.name, task.text) == (f"{task.group}/{stock.name}", stock.language)
        np.testing.assert_array_equal(
            files.start_states(files.start_states_file(task.name)),
            theirs.get_task_init_states(suites[task.group], task.id),
        )


def test_a_later_episode_of_kitchen_scene4_equals_the_reference(checkpoint):
    path = checkpoint("act", "libero", n_action_steps=4)
    run = quickroll.evaluate(path, KITCHEN_SCENE4, n_episodes=3, workers=1)
    assert "KITCHEN_SCENE4" in run.episodes[2].task_name
    reference.assert_equals_reference(run.episodes[2], path, KITCHEN_SCENE4)


def test_the_papers_name_for_a_suite_is_taken():
    assert Libero("LIBERO-Long").tasks() == Libero("libero_10").tasks()


def test_other_flags_keep_their_meaning(checkpoint):
    cameras = {"observation.images.wrist": (3, 96, 96)}
    path = checkpoint("diffusion", "libero", cameras=cameras, n_action_steps=3)
    flags = {"type": "libero", "task": "libero_object", "task_ids": [1], "episode_length": 7, **SMALL}
    flags |= {"fps": 10, "control_mode": "absolute", "hard_reset": False}
    flags["camera_name_mapping"] = {"agentview_image": "front", "robot0_eye_in_hand_image": "wrist"}
    run, notes = evaluate_noting(path, flags, n_episodes=2, workers=1)
    stock_flags = flags | {"camera_name": "robot0_eye_in_hand_image"}
    reference.assert_equals_reference(run.episodes[1], path, stock_flags)
    assert all(words in notes for words in ("observation.images.front → (unused)", "control rate", "hard_reset=false"))


def test_success_comes_on_the_same_step_as_in_lerobot():
    """Both simulators get the stove's knob set turning, and it passes the mark some steps later."""
    flags = {"task": "libero_goal", "task_ids": [7], **SMALL}

    def steps_to_success(sim, step):
        for count in range(1, 30):
            sim.data.set_joint_qpos("flat_stove_1_button", 0.06 * count)
            reward, success, done = step(np.zeros(7, np.float32))
            if success or done or reward:
                return count, reward, bool(success), bool(done)
        return None

    simulator = Libero(**flags).simulator(Libero(**flags).tasks()[0])
    simulator.reset(0, 1000)
    ours = steps_to_success(simulator._env.sim, simulator.step)
    last_frame = simulator.render("pixels/image")
    simulator.close()

    _, env = reference.stock_env({"type": "libero", **flags}, "libero_goal", 7, 0)
    stock = reference.inner_env(env)
    stock.reset(seed=1000)
    frames = []

    def stock_step(action):
        observation, reward, terminated, _, info = stock.step(action)
        frames.append(observation["pixels"]["image"])
        return reward, info["is_success"], terminated

    assert ours == steps_to_success(stock._env.sim, stock_step)
    reference.close(env)
    assert ours[0] > 3
    assert ours[1:] == (1, True, True)
    np.testing.assert_array_equal(last_frame, frames[-1])


def test_workers_start_together_on_a_terminal_in_an_empty_home(tmp_path):
    (tmp_path / ".cache/libero").mkdir(parents=True)
    (tmp_path / ".cache/libero/assets").symlink_to(files.assets_folder())
    flags = ["--env.type=libero", "--env.task=libero_spatial", "--env.task_ids=0,1", "--env.episode_length=2"]
    command = [*QUICKROLL, "eval", "--policy.type=random", *flags, "--eval.n_episodes=1", "--eval.video=none"]
    ours, terminal = pty.openpty()
    process = subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, env=os.environ | {"HOME": str(tmp_path)}
    )
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError):  # The end of a terminal's output.
        while True:
            shown += os.read(ours, 4096)
    assert process.wait() == 0, shown
    assert b"2/2 episodes" in shown


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITE_STEPS)
def test_frames_and_states_equal_stocks_while_the_arm_swings(suite):
    flags = {"task": suite, "task_ids": [2], "init_states": suite != "libero_90", **reference.STOCK_COLORS}
    actions = np.repeat(np.random.default_rng(0).uniform(-1, 1, (4, 7)), 10, axis=0).astype(np.float32)
    simulator = Libero(**flags).simulator(Libero(**flags).tasks()[0])
    simulator.reset(0, 1000)
    simulator.reset(1, 1001)
    ours = []
    for action in actions:
        simulator.step(action)
        ours.append(simulator.state() | {camera: simulator.render(camera) for camera in simulator.cameras})
    simulator.close()

    from quickroll.interfaces.observations import flatten

    _, env = reference.stock_env({"type": "libero", **flags}, suite, 2, 1)
    stock = reference.inner_env(env)
    stock.reset(seed=1001)
    for action, seen in zip(actions, ours, strict=True):
        np.testing.assert_equal(seen, flatten(stock.step(action)[0]))
    reference.close(env)


@pytest.mark.slow
def test_memory_follows_the_workers_and_not_the_tasks(checkpoint):
    command = [
        *QUICKROLL,
        "eval",
        f"--policy.path={checkpoint('act', 'libero', n_action_steps=10)}",
        "--env.type=libero",
    ]
    command += ["--env.episode_length=20", "--eval.n_episodes=1", "--eval.workers=2"]
    forty = "--env.task=libero_spatial,libero_object,libero_goal,libero_10"
    few = measure([*command, "--env.task_ids=0,1", "--output_dir=two"], Path("two.log"))
    many = measure([*command, forty, "--output_dir=forty"], Path("forty.log"))
    print(few, many)
    assert len(quickroll.load("forty").episodes) == 40
    assert many.gigabytes <= 1.15 * few.gigabytes
