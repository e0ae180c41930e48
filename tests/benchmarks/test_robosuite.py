"""The benchmarks on robosuite, against their own loops on a new environment.

MIMICGEN_PYTHON and ROBOCASA_PYTHON name the Pythons that have those, since no registry does.
"""

import contextlib
import os
import sys
from functools import cache

import av
import numpy as np
import pytest

from bench.robosuite_loops import chunk_for
from bench.standins import ROOT
from quickroll import QuickrollError
from quickroll.benchmarks.registry import open_benchmark
from quickroll.benchmarks.robocasa.benchmark import RoboCasa
from quickroll.benchmarks.robomimic.benchmark import MIMICGEN
from quickroll.interfaces.spaces import unpack_observation
from quickroll.process.guest import Guest, guest_command
from quickroll.results.store.folder import open_run
from tests.support.guests import guest_python
from tests.support.runs import command, evaluate_noting

WATCHFUL = {"entry": "bench.robosuite_loops:Watchful", "stateless": True, "chunk": 4}
BLIND = {"use_camera_obs": False, "has_offscreen_renderer": False}


def python_for(name):
    if name in ("1.4", "1.5"):
        return sys.executable if name == "1.4" else guest_python("py311")
    return os.environ.get(f"{name}_PYTHON") or pytest.skip(f"set {name}_PYTHON to the Python that has it")


@pytest.fixture(scope="module")
def ask():
    """Calls a function in a Python, which is kept."""
    with contextlib.ExitStack() as guests:

        @cache
        def guest_of(python):
            guest = guests.enter_context(contextlib.closing(Guest(guest_command(python, "its Python"))))
            guest.request("run", "site:addsitedir", [str(ROOT)])
            return guest

        yield lambda python, name, *given, **named: guest_of(python).request(
            "run", f"bench.robosuite_loops:{name}", given, named
        )


def assert_raw_episode_equal(ask, flags, seeds, steps=6, **arguments):
    """The last of these episodes, on a kept environment, with a policy that reads the whole observation."""
    benchmark = open_benchmark(flags)
    (task,) = benchmark.tasks()
    with contextlib.closing(benchmark.simulator(task)) as simulator:
        for seed in seeds:
            simulator.reset(0, seed)
            actions, rewards = [], []
            for step in range(steps):
                if step % 2 == 0:
                    seen = list(unpack_observation(simulator.raw_observation()).values())
                    actions.extend(chunk_for(seen, simulator.prompt() or "", (2, len(simulator.action_bounds[0]))))
                simulator.frames = "drawn" if step % 2 else "stale"
                rewards.append((result := simulator.step(actions[step].copy())).reward)
                if result.done:
                    break
        assert simulator.is_known
        assert len(seeds) == 1 or "reuse" in simulator.taken()
    name = benchmark.spec(task.name).env
    (theirs,) = ask(flags["python"], "robosuite_loop", name, seeds[-1:], steps, 2, raw=True, **arguments)
    np.testing.assert_array_equal(actions[: len(rewards)], theirs["actions"])
    assert rewards == theirs["rewards"]


def assert_run_equal(run, theirs):
    for episode, own in zip(run.episodes, theirs, strict=True):
        np.testing.assert_array_equal(episode.actions, own["actions"])


@pytest.mark.parametrize(
    ("version", "task"),
    [
        *(("1.5", task) for task in ("Wipe", "ToolHang", "TwoArmLift", "TwoArmPegInHole", "TwoArmHandover")),
        ("1.5", "TwoArmTransport"),
        ("1.4", "TwoArmLift"),
    ],
)
def test_a_task_equals_robosuites_loop(ask, version, task):
    flags = {"type": "robosuite", "task": task, "python": python_for(version), "cameras": "none"}
    robots = ["Panda"] * (1 + task.startswith("TwoArm"))
    flags["kwargs"] = {"reward_shaping": True}
    assert_raw_episode_equal(ask, flags, [0, 1], robots=robots, reward_shaping=True, **BLIND)


@pytest.mark.slow
def test_a_run_draws_only_what_is_read_and_is_filmed_and_replayed(ask, tmp_path):
    python, cameras = python_for("1.5"), ["frontview", "robot0_eye_in_hand"]
    env = {"type": "robosuite", "task": " lift", "robot": "ur5e", "python": python, "episode_length": 9}
    env |= {"cameras": "FrontView, robot0_eye_in_hand_image", "observation_height": 24, "observation_width": 32}
    run, _ = evaluate_noting(WATCHFUL, env, output_dir="out", n_episodes=2, workers=1, video="seen")
    sizes = {"camera_heights": 24, "camera_widths": 32}
    theirs = ask(python, "robosuite_loop", "Lift", [1000, 1001], 9, 4, robots="UR5e", camera_names=cameras, **sizes)
    assert_run_equal(run, theirs)
    assert open_run(tmp_path / "out").finished["Lift", 1].extra("shortcuts") == ["frames", "reuse"]
    assert command("replay", "out", "--index=1", "--video_size=64", "--video_fps=5", "--trust_remote_code") == 0
    for folder, width in (("videos", 32), ("replays", 64)):
        with av.open(tmp_path / "out" / folder / "Lift_0/eval_episode_1.mp4") as video:
            assert {frame.width for frame in video.decode()} == {width}


@pytest.mark.parametrize("version", ["1.4", "1.5"])
def test_absolute_actions_lift_the_cube_and_filming_changes_nothing(version):
    flags = {"type": "robomimic", "python": python_for(version), "cameras": "none", "control_mode": "absolute"}
    benchmark = open_benchmark(flags)
    with contextlib.closing(benchmark.simulator(benchmark.tasks()[0])) as simulator:
        ends = []
        for is_filmed in (False, True):
            simulator.reset(0, 3)
            cube, grasps = simulator.state()["environment_state"][:3], []
            for step in range(60):
                height, gripper = (0.05, -1) if step < 12 else (0, -1) if step < 25 else (0.15 * (step > 33), 1)
                if is_filmed and step == 5:
                    assert simulator.sketch(None, 32).std() > 10
                result = simulator.step(np.array([*cube[:2], cube[2] + height, 2.22, 2.22, 0, gripper]))
                grasps.append(simulator.measures()["grasped an object"])
                if result.done:
                    break
            assert result.success
            assert (any(grasps[:25]), grasps[-1]) == (False, True)
            ends.append(simulator.state())
    np.testing.assert_equal(*ends)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"task": "Lifd"}, "Did you mean 'Lift'"),
        ({"robot": "Pand"}, "Did you mean 'Panda'"),
        ({"controller": "osc"}, "robosuite controller 'OSC'"),
        ({"cameras": "agent_view"}, "agent_view.*robot0_eye_in_hand"),
        ({"kwargs": {"horizon": 5}}, "Use --env.episode_length"),
        ({"kwargs": {"shaping": True}}, "cannot build Lift.*shaping"),
        ({"controller": "JOINT_VELOCITY", "control_mode": "absolute"}, "does not go with"),
        ({"type": "mimicgen"}, "lacks mimicgen. Install it"),
        ({"type": "robocasa_v02"}, "lacks robocasa. Install the branch v0.2"),
    ],
)
def test_bad_flags_are_named(flags, message):
    with pytest.raises(QuickrollError, match=message):
        benchmark = open_benchmark({"type": "robosuite", "python": python_for("1.5")} | flags)
        benchmark.simulator(benchmark.tasks()[0]).reset(0, 0)


def test_a_departure_from_a_protocol_is_a_condition():
    assert RoboCasa(observation_height=256).conditions() == []
    changed = RoboCasa(task="drawers", episode_length=720, kwargs={"obj_instance_split": "A"}).conditions()
    assert changed == [
        "The step limit of OpenDrawer is 720, where RoboCasa's is 500. It differs on 2 tasks.",
        "The environment is RoboCasa's, but for --env.kwargs.obj_instance_split.",
    ]


@pytest.mark.parametrize(
    "flags",
    [
        {"control_mode": "absolute"},
        {"instruction": "open it"},
        {"protocol": "groot", "observation_height": 128},
        {"protocol": "groot", "episode_length": 500},
    ],
)
def test_so_is_each_flag_that_changes_the_actions_the_prompts_or_groots_loop(flags):
    *_, changed = flags
    assert f"--env.{changed}" in " ".join(RoboCasa(task="drawers", **flags).conditions())
    assert "--env." not in " ".join(RoboCasa(protocol="groot", episode_length=720, observation_height=512).conditions())


@pytest.mark.parametrize("task", ["all", "Doors, open_drawer", "doors,drawers", "pick and place", "knobs,buttons"])
def test_robocasas_last_mean_is_over_all_of_a_runs_tasks(task):
    benchmark = RoboCasa(task=task)
    groups = {one.group for one in benchmark.tasks()}
    assert [set(own) for own in benchmark.scoring().means.values() if set(own) <= groups][-1] == groups


@pytest.mark.parametrize("task", MIMICGEN)
def test_a_task_of_mimicgen_equals_its_loop(ask, task):
    flags = {"type": "mimicgen", "task": task, "python": python_for("MIMICGEN"), "cameras": "none"}
    robot = "Sawyer" if task in ("NutAssembly_D0", "PickPlace_D0") else "Panda"
    assert_raw_episode_equal(ask, flags, [0, 1], steps=4, robots=robot, **BLIND)


def test_a_run_on_mimicgen_equals_robomimics_rollout(ask):
    python = python_for("MIMICGEN")
    run, _ = evaluate_noting(WATCHFUL, {"type": "mimicgen", "python": python}, n_episodes=2, max_episode_steps=9)
    assert_run_equal(run, ask(python, "mimicgen_loop", "Square_D0", [1000, 1001], 9, 4))


@pytest.mark.parametrize("task", RoboCasa.specs)
def test_a_task_of_robocasa_equals_its_authors_loop(ask, task):
    """Their environment was built with another seed, so whatever a reset keeps of an earlier scene would show."""
    flags = {"type": "robocasa_v02", "task": task, "python": python_for("ROBOCASA")}
    assert_raw_episode_equal(ask, flags, [1 + list(RoboCasa.specs).index(task)], steps=3)


def test_a_run_on_robocasa_equals_its_authors_loop_with_a_prompt_for_each_episode(ask):
    env = {"type": "robocasa_v02", "task": "PnPCounterToCab", "python": python_for("ROBOCASA")}
    run, _ = evaluate_noting(WATCHFUL | {"size": 12}, env, n_episodes=2, workers=1, max_episode_steps=5)
    theirs = ask(env["python"], "robosuite_loop", env["task"], [1000, 1001], 5, 4)
    assert_run_equal(run, theirs)
    assert theirs[0]["prompt"] != theirs[1]["prompt"]


@pytest.mark.parametrize("name", ["robomimic", "mimicgen", "robocasa_v02"])
def test_the_step_limits_are_those_of_the_authors_registry(ask, name):
    python = python_for("ROBOCASA" if name == "robocasa_v02" else "MIMICGEN")
    ours = {
        task.name.lower().replace("_", ""): task.max_steps
        for task in open_benchmark({"type": name, "python": python}).catalog()
    }
    assert ours == ask(python, "step_limits", name)
