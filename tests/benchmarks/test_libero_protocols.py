"""`--env.protocol`, held to the unmodified LIBERO as the authors' loops drive it."""

import contextlib

import numpy as np
import pytest

import quickroll
from quickroll import QuickrollError
from quickroll.benchmarks.libero import files
from quickroll.benchmarks.registry import open_benchmark
from quickroll.bridge.configs import env_config
from tests.support import authors_loop
from tests.support.processes import cli
from tests.support.runs import evaluate_noting

pytestmark = pytest.mark.usefixtures("libero_assets")

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (2, 7)).astype(np.float32)
SEEDS = {"openvla": 0, "openpi": 7}
OPEN_DRAWER = {"task": "libero_10", "task_ids": [3]}  # Two fixtures, and a drawer whose initializer draws a number.
slow = pytest.mark.slow


def libero(**flags):
    return open_benchmark({"type": "libero", **flags})


def assert_as_in_the_loop(flags, order, size=256):
    benchmark = libero(**flags, texture_colors="installed")
    (task,) = benchmark.tasks()
    init_states = files.start_states(files.start_states_file(task.name))[: max(order) + 1]
    seed, settling = flags.get("fixture_seed", SEEDS[flags["protocol"]]), flags.get("num_steps_wait", 10)
    with contextlib.closing(benchmark.simulator(task)) as simulator:
        ours = [authors_loop.quickrolls_episode(simulator, index, ACTIONS, bool(size)) for index in order]
    theirs = authors_loop.episodes(files.problem_file(task.name), init_states, seed, ACTIONS, size, settling)
    np.testing.assert_equal(ours, [theirs[index] for index in order])
    return theirs


@pytest.mark.parametrize(
    "flags",
    [
        {"protocol": "openvla", **OPEN_DRAWER},
        pytest.param({"protocol": "openpi", **OPEN_DRAWER}, marks=slow),
        pytest.param({"protocol": "openpi", "task": "libero_spatial", "task_ids": [4]}, marks=slow),
        pytest.param({"protocol": "openvla", "task": "libero_goal", "task_ids": [7], "num_steps_wait": 0}, marks=slow),
    ],
    ids=str,
)
def test_the_first_three_episodes_equal_the_authors_in_any_order(flags):
    theirs = assert_as_in_the_loop(flags, order=[2, 0, 1, 2])
    assert len({episode[0]["fixtures"].tobytes() for episode in theirs}) == 3


@slow
def test_the_seed_and_the_settling_steps_can_be_given():
    assert_as_in_the_loop({"protocol": "openpi", "fixture_seed": 3, "num_steps_wait": 2, **OPEN_DRAWER}, [0], size=0)


@slow
def test_the_last_episode_equals_the_authors():
    assert_as_in_the_loop({"protocol": "openpi", **OPEN_DRAWER}, [49, 20], size=0)


def test_the_resets_before_an_episode_are_run_once_and_episode_50_is_episode_0(monkeypatch):
    benchmark = libero(protocol="openpi", **OPEN_DRAWER)
    with contextlib.closing(benchmark.simulator(benchmark.tasks()[0])) as simulator:
        resets, reset = [], simulator._env.reset
        monkeypatch.setattr(simulator._env, "reset", lambda: resets.append(reset()))
        simulator.reset(49, 0)
        resets.clear()
        played = [authors_loop.quickrolls_episode(simulator, index, ACTIONS, frames=False) for index in (30, 0, 50)]
    assert len(resets) == 3
    np.testing.assert_equal(played[1], played[2])


@pytest.mark.parametrize("protocol", SEEDS)
def test_all_four_suites_get_their_own_step_limits(protocol):
    benchmark = libero(protocol=f" {protocol.upper()}", task="libero_spatial,libero_object,libero_goal,libero_10")
    assert [task.max_steps for task in benchmark.tasks()[::10]] == [220, 280, 300, 520]
    assert f"--env.observation_width=256 --env.num_steps_wait=10 --env.fixture_seed={SEEDS[protocol]}" in (
        benchmark.how_it_runs()
    )
    assert not benchmark.conditions()
    assert env_config(benchmark.lerobot_flags()).observation_height == 256


def test_a_flag_that_is_given_wins_even_at_its_usual_default():
    benchmark = libero(protocol="openvla", observation_height="360", observation_width=None, episode_length=9)
    assert (benchmark.observation_height, benchmark.observation_width, benchmark.tasks()[0].max_steps) == (360, 256, 9)
    assert "by --env.episode_length=9 --env.observation_height=360," in benchmark.conditions()[-1]
    assert not any(words in benchmark.how_it_runs() for words in ("observation_height", "step limits"))
    assert [libero(protocol="openpi", fixture_seed=null).fixture_seed for null in (None, "null")] == [None, None]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"protocol": "openvla_oft"}, "Did you mean 'openvla'"),
        ({"protocol": "openpi", "init_states": False}, "Drop --env.init_states"),
        ({"protocol": "openvla", "hard_reset": False}, "Drop --env.hard_reset"),
        ({"fixture_seed": -1}, "between 0 and"),
        ({"num_steps_wait": -1}, "between 0 and"),
    ],
)
def test_what_does_not_fit_a_protocol_is_refused(flags, message):
    with pytest.raises(QuickrollError, match=message):
        libero(**flags)


def test_a_departure_from_the_default_protocol_is_a_condition_too():
    assert not libero(observation_height=256, control_mode="absolute").conditions()
    (text,) = libero(episode_length=600, init_states=False).conditions()
    assert "--env.protocol=lerobot by --env.episode_length=600 --env.init_states=false," in text


def test_the_default_protocol_adds_nothing_to_the_experiment():
    assert not libero(protocol="lerobot").experiment().keys() & {"protocol", "num_steps_wait", "fixture_seed"}
    assert libero().how_it_runs() == ""


def test_a_run_says_what_was_set_and_its_folder_takes_no_other_protocol():
    env = {"type": "libero", "protocol": "openvla", **OPEN_DRAWER}
    options = {"output_dir": "out", "n_episodes": 1, "max_episode_steps": 2, "use_async_envs": False}
    _, notes = evaluate_noting({"type": "random"}, env, **options)
    assert "follows OpenVLA-OFT's evaluation loop. It sets --env.observation_height=256" in notes
    with pytest.raises(QuickrollError, match=r"env\.fixture_seed: 0 there, 7 now"):
        evaluate_noting({"type": "random"}, env | {"protocol": "openpi"}, **options)


@slow
def test_a_checkpoint_runs_under_a_protocol_and_resumes_and_replays(checkpoint):
    env = ["--env.type=libero", "--env.protocol=openpi", "--env.task=libero_goal", "--env.task_ids=7"]
    cameras = {f"observation.images.{name}": (3, 256, 256) for name in ("image", "image2")}
    policy = f"--policy.path={checkpoint('act', 'libero', cameras=cameras, n_action_steps=4)}"
    cli("eval", policy, *env, "--eval.max_episode_steps=8", "--eval.n_episodes=1", "--output_dir=out")
    assert "--env.fixture_seed=7" in cli("eval", "--output_dir=out", "--eval.n_episodes=3")
    assert len(quickroll.load("out").episodes) == 3
    cli("replay", "out", "--index=2")
