"""What every adapter must do, and the example plugin as its guide installs it."""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

import quickroll
from bench import forks
from bench.standins import ROOT, Toy
from quickroll import QuickrollError
from quickroll.benchmarks.registry import open_benchmark
from quickroll.interfaces.records import Staged
from quickroll.process.vulkan import choose_vulkan
from quickroll.settings.experiment import canonical
from tests.support.guests import guest_python
from tests.support.processes import cli
from tests.support.stand_ins import STAND_INS

SMALL = {"observation_height": 64, "observation_width": 96}
FOGGY = 1801  # Its noise draws random numbers.
ADAPTERS = {
    "toy": {},
    "reacher": {},
    "metaworld": {"task": "push-v3"},
    "libero": {"task": "libero_goal", "task_ids": [7], **SMALL},
    "libero_plus": {"files": forks.PLUS, "task": "libero_goal", "task_ids": [FOGGY], **SMALL},
    "libero_pro": {"files": forks.PRO, "task": "libero_goal_swap", "task_ids": [7], **SMALL},
    "pusht": {},
    "aloha": {},
    "gym": {"task": "Hopper-v5", "render_camera": True, "width": 48, "height": 32},
    "maniskill": {"task": "PickCube-v1"},
    "calvin": {"task": "0,1", "renderer": "tiny"},
    "simpler": {"task": "carrot"},
    "slider": {"discover_packages_path": "tests.support.plugin"},
}


@pytest.fixture(scope="module")
def reacher_site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", f"--target={site}"]
    cli(*install, ROOT / "examples/reacher", program=[sys.executable, "-m", "pip"])
    return site


@pytest.fixture(scope="module", params=ADAPTERS)
def scene(request, reacher_site):
    if request.param.startswith("libero"):
        request.getfixturevalue("libero_assets" if request.param == "libero" else "fork_files")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(reacher_site)
        flags = {"type": request.param, **ADAPTERS[request.param]}
        if request.param == "maniskill":  # Its Vulkan driver does not load beside MuJoCo's OpenGL.
            flags["python"] = guest_python("py312")
            for name, value in choose_vulkan().environment.items():
                patch.setenv(name, value)
        if request.param in STAND_INS:
            STAND_INS[request.param](patch)
        benchmark = open_benchmark(flags)
        simulator = benchmark.simulator(benchmark.tasks()[0])
        yield benchmark, simulator
        simulator.close()


def observe(simulator):
    return simulator.state() | {camera: simulator.render(camera) for camera in simulator.cameras}


def trace(scene, index, look_every_step=False):
    benchmark, simulator = scene
    if isinstance(benchmark.tasks()[0], Staged):  # Each start is a task of its own.
        simulator.vary(benchmark.tasks()[index])
    simulator.reset(index, 1000 + index)
    first, rewards = observe(simulator), []
    kept = {key: value.copy() for key, value in first.items()}
    generator = np.random.default_rng(0)
    for _ in range(3):
        step = simulator.step(generator.uniform(*simulator.action_bounds).astype(np.float32))
        rewards.append(step.reward)
        if step.done:
            break
        if look_every_step:
            simulator.picture({})
    np.testing.assert_equal(first, kept)
    return first, rewards, observe(simulator)


def test_tasks_are_distinct_and_the_experiment_is_plain_data(scene):
    benchmark, _ = scene
    catalog = benchmark.catalog()
    # A task may be in two groups, as SimplerEnv's are, and is then the same task in both.
    assert len({(task.group, task.name) for task in catalog}) == len(catalog)
    assert len({replace(task, group="", id=0) for task in catalog}) == len({task.name for task in catalog})
    assert {task.name for task in benchmark.tasks()} <= {task.name for task in catalog}
    assert canonical(benchmark.experiment()) == benchmark.experiment()


def test_an_episode_depends_on_neither_earlier_ones_nor_on_being_watched(scene):
    fresh, other, used = trace(scene, 0), trace(scene, 1), trace(scene, 0, look_every_step=True)
    np.testing.assert_equal(used, fresh)
    assert any(not np.array_equal(other[0][key], fresh[0][key]) for key in fresh[0])


def test_frames_are_as_declared(scene):
    _, simulator = scene
    simulator.reset(0, 0)
    for camera, shape in simulator.cameras.items():
        frame = simulator.render(camera)
        assert (frame.shape, frame.dtype, camera in simulator.state()) == (shape, np.uint8, False)
    assert simulator.picture({}).shape[2] == 3
    assert simulator.fps > 0


def test_a_field_that_hides_a_method_is_refused():
    @dataclass(frozen=True)
    class Dense(Toy):
        scoring: str = "dense"

    with pytest.raises(QuickrollError, match=r"Dense\.scoring hides the method"):
        quickroll.evaluate("random", Dense)


def test_the_example_plugin_runs_once_installed(reacher_site):
    env = {"PYTHONPATH": str(reacher_site)}
    assert "go to the left" in cli("list", "reacher", env=env)
    assert "6/6" in cli("eval", "--env.type=reacher", "--policy.type=expert", "--eval.n_episodes=3", env=env)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"type": "gym_manipulator"}, "real robot"),
        ({"type": "metawrld"}, "Did you mean 'metaworld'"),
        ({"type": "metaworld", "task": "reach-v2"}, "Did you mean 'reach-v3'"),
        ({"type": "metaworld", "task": ""}, "--env.task"),
        ({"type": "metaworld", "tsk": "easy"}, "Did you mean '--env.task'"),
        ({"type": "libero", "task": "libero_spacial"}, "Did you mean 'libero_spatial'"),
        ({"type": "libero", "task_ids": "[10]"}, "between 0 and 9"),
        ({"type": "libero", "observation_width": "100000"}, "between 4 and 4,096"),
        ({"type": "libero", "camera_name_mapping": '{"agentview_image": "a"}'}, "no name for robot0_eye_in_hand"),
        ({"type": "isaaclab_arena"}, "--env.trust_remote_code"),
        ({"hub_path": "someone/somewhere"}, "--env.trust_remote_code"),
    ],
)
def test_a_wrong_benchmark_is_refused(flags, message):
    with pytest.raises(QuickrollError, match=message):
        open_benchmark(flags).tasks()
