"""Each row of the table of known environments, against its real package."""

import re
from functools import partial
from pathlib import Path

import gymnasium
import gymnasium_robotics  # noqa: F401
import metaworld
import numpy as np
import pytest
import shimmy  # noqa: F401
from dm_control import manipulation, suite
from dm_control.suite.wrappers import pixels
from gymnasium import wrappers

import quickroll
from quickroll.benchmarks.gym.objects import InMemory
from quickroll.benchmarks.gym.portable.known import KNOWN, known_shortcuts
from quickroll.process.guest import Guest
from tests.support import known_envs
from tests.support.guests import guest_python
from tests.support.known_envs import SEED, differences
from tests.support.runs import evaluate_noting

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = {"type": "random"}
TINY = {"render_mode": "rgb_array", "width": 24, "height": 24}
KEPT, BOTH = (["reuse"], []), (["frames", "reuse"], [])


def one_id_for_each_known_class():
    ids = {}
    for name, spec in gymnasium.registry.items():
        kind = str(spec.entry_point).replace(":", ".").replace("franka_kitchen.", "franka_kitchen.kitchen_env.")
        if any(re.fullmatch(pattern, kind) for pattern in KNOWN) and name != "Pusher-v4":  # That needs MuJoCo 2.
            ids.setdefault(kind, name)
    return list(ids.values())


@pytest.mark.parametrize("name", one_id_for_each_known_class())
def test_a_kept_environment_equals_a_new_one(name):
    assert differences(partial(gymnasium.make, name)) == KEPT


@pytest.mark.parametrize("name", ["Reacher-v5", "Ant-v5", "FetchPickAndPlace-v4", "HandReach-v3", "PointMaze_UMaze-v3"])
def test_its_rendered_camera_equals_a_new_ones(name):
    assert differences(partial(gymnasium.make, name, **TINY), renders=True) == BOTH


def hopper():
    return wrappers.AddRenderObservation(gymnasium.make("Hopper-v5", terminate_when_unhealthy=False, **TINY))


def pendulum():
    return gymnasium.make("Pendulum-v1")


@pytest.mark.parametrize(
    ("make", "taken"),
    [
        (lambda: wrappers.DtypeObservation(wrappers.ReshapeObservation(hopper(), (24, 72)), np.float32), BOTH),
        (lambda: wrappers.GrayscaleObservation(wrappers.ResizeObservation(hopper(), (8, 8))), BOTH),
        (lambda: wrappers.FrameStackObservation(hopper(), 3), KEPT),
        (lambda: wrappers.DelayObservation(hopper(), 1), KEPT),
        (lambda: wrappers.ClipAction(wrappers.RescaleAction(wrappers.ClipReward(pendulum(), -3, 0), 0, 1)), KEPT),
        (lambda: wrappers.TimeAwareObservation(wrappers.RecordEpisodeStatistics(pendulum())), KEPT),
        (
            lambda: wrappers.FlattenObservation(
                wrappers.FilterObservation(gymnasium.make("FetchReach-v4"), ["observation", "desired_goal"])
            ),
            KEPT,
        ),
    ],
)
def test_gymnasiums_wrappers(make, taken):
    assert differences(make) == taken


def metaworld_loop(make, actions):
    """The second of the goals that it was made with."""
    env = make()
    env.get_wrapper_attr("toggle_sample_tasks_on_reset")(False)
    env.unwrapped.set_task(env.get_wrapper_attr("tasks")[1])
    return known_envs.gymnasium_loop(lambda: env, actions)


def test_metaworlds_id_skips_frames():
    make = partial(gymnasium.make, "Meta-World/MT1", env_name="push-v3", seed=42, **TINY)
    assert differences(make, True, metaworld_loop) == (["frames"], [])


def test_metaworlds_episodes_take_its_goals_in_turn():
    def policy(observation):
        return np.append(observation["observation.state"][-3:], np.float32(0))  # The goal.

    env = {"type": "gym", "task": "metaworld:Meta-World/MT1", "env_name": "reach-v3", "seed": 42, "episode_length": 1}
    run = quickroll.evaluate(policy, env, n_episodes=4, use_async_envs=False, video="none")
    tasks = metaworld.MT1("reach-v3", seed=42).train_tasks
    own, wanted = metaworld.ALL_V3_ENVIRONMENTS["reach-v3"](), set()
    for task in tasks[:4]:
        own.set_task(task)
        wanted.add(own.reset()[0][-3:].astype(np.float32).tobytes())
    assert len(run.episodes) == len(wanted) == 4
    assert {episode.actions[0, :3].tobytes() for episode in run.episodes} == wanted


def dm_control_loop(wrap, domain, task, make, actions):
    env = wrap(suite.load(domain, task, task_kwargs={"random": SEED}))
    yield env, env.reset().observation, 0
    for step in map(env.step, actions):
        yield env, step.observation, step.reward


def is_known(domain):
    return any(re.fullmatch(pattern, f"dm_control.suite.{domain}.Task") for pattern in KNOWN)


@pytest.mark.parametrize(("domain", "task"), [pair for pair in suite.ALL_TASKS if is_known(pair[0])])
def test_dm_control(domain, task):
    own_loop = partial(dm_control_loop, lambda env: env, domain, task)
    assert differences(partial(suite.load, domain, task), own_loop=own_loop) == KEPT


def test_dm_controls_pixels_and_its_gymnasium_ids():
    wrap = partial(pixels.Wrapper, render_kwargs={"width": 24, "height": 24, "camera_id": 0})
    own_loop = partial(dm_control_loop, wrap, "cartpole", "swingup")
    assert differences(lambda: wrap(suite.load("cartpole", "swingup")), own_loop=own_loop) == BOTH
    assert differences(partial(gymnasium.make, "dm_control/reacher-easy-v0")) == KEPT


@pytest.fixture(scope="module")
def in_a_guest():
    guest = Guest([guest_python("py311")])
    guest.request("run", "site:addsitedir", [str(Path(known_envs.__file__).parent)])
    yield lambda function, **arguments: tuple(guest.request("run", f"known_envs:{function}", named=arguments))
    guest.close()


@pytest.mark.parametrize("task", ["Reach", "Push", "Slide", "PickAndPlace", "Stack"])
def test_panda_gym(task, in_a_guest):
    assert in_a_guest("of_panda", task=f"Panda{task}Dense-v3") == (["frames"], [])


@pytest.mark.parametrize("task", ["Lift", "Stack", "PickPlaceCan", "NutAssemblySquare", "Door"])
def test_robosuite(task):
    assert known_envs.of_robosuite(task, pixels=task == "Lift") == (BOTH if task == "Lift" else KEPT)


def test_robosuites_next_version_and_its_wrapper(in_a_guest):
    assert in_a_guest("of_robosuite", task="Lift", pixels=True, wrapped=True) == BOTH


def test_fetch_is_scored_at_its_last_step():
    def there_and_away(observation):
        gap = observation["observation.desired_goal"] - observation["observation.achieved_goal"]
        return [np.append(np.clip(10 * gap, -1, 1), 0)] if np.linalg.norm(gap) > 0.03 else [[0, 0, 1, 0]] * 50

    env = {"type": "gym", "task": "gymnasium_robotics:FetchReach-v4"}
    run = quickroll.evaluate(there_and_away, env, n_episodes=2, use_async_envs=False, video="none")
    assert [(one.success, one.measures["succeeded at any step"]) for one in run.episodes] == [(False, True)] * 2


def test_a_mazes_goal_comes_from_the_resets_options_and_a_solved_start_is_named():
    cells = {"goal_cell": [1, 1], "reset_cell": [1, 1]}
    env = {"type": "gym", "task": "gymnasium_robotics:PointMaze_UMaze-v3", "reset_options": cells, "episode_length": 2}
    run, notes = evaluate_noting(RANDOM, env, n_episodes=6, use_async_envs=False)
    assert sum(episode.success for episode in run.episodes) >= 4
    assert "solved at their start" in notes


def raw_robosuite():
    import robosuite

    return robosuite.make("Lift", "Panda", has_offscreen_renderer=False, use_camera_obs=False, horizon=3)


@pytest.mark.parametrize(
    ("make", "steps", "words"),
    [
        (raw_robosuite, 3, "_check_success() is true at any step"),
        (partial(suite.load, "cartpole", "balance", {"time_limit": 0.05}), 5, "5 steps, from its _step_limit"),
    ],
)
def test_an_environment_that_is_not_gymnasiums_runs_as_it_is(make, steps, words):
    run, notes = evaluate_noting(RANDOM, {"entry": InMemory.of(make)}, n_episodes=2, use_async_envs=False)
    assert [len(episode.rewards) for episode in run.episodes] == [steps] * 2
    assert words in notes
    assert "is known" in notes


def briefly(env, policy="random", n_episodes=2, **options):
    options = {"use_async_envs": False, "video": "none", "max_episode_steps": 8} | options
    return quickroll.evaluate(policy, env, n_episodes=n_episodes, **options)


def test_a_success_function_gets_every_frame_of_a_known_environment():
    def has_stood_still(env, frame, info):
        before, env.before = getattr(env, "before", None), frame.copy()
        return np.array_equal(before, frame)

    def make():
        return wrappers.AddRenderObservation(gymnasium.make("Reacher-v5", **TINY | {"width": 64, "height": 64}))

    run = briefly({"entry": make, "success_function": has_stood_still}, lambda seen: np.ones((8, 2)), 1)
    assert [episode.success for episode in run.episodes] == [False]


def test_what_a_maker_draws_is_not_kept_for_the_next_episode():
    def make():
        return gymnasium.make("Pendulum-v1", g=np.random.uniform(1, 20))

    usual, plain = ([one.sum_reward for one in briefly(make, env_shortcuts=flag).episodes] for flag in (None, False))
    assert usual == plain


def test_an_object_with_a_replaced_method_is_not_known():
    env = pendulum().unwrapped
    env._get_obs = lambda: np.zeros(3)
    assert known_shortcuts([env])[1] == "PendulumEnv"


def test_statistics_that_start_anew_in_each_episode_are_named_beside_the_score():
    run = briefly(lambda: wrappers.NormalizeObservation(pendulum()))
    assert "learns its statistics anew" in "".join(run.conditions)


def test_metaworld_with_one_goal_is_said_to_start_alike():
    def make():
        env = metaworld.ALL_V3_ENVIRONMENTS["reach-v3"]()
        env.set_task(task)
        return env

    task = metaworld.MT1("reach-v3", seed=42).train_tasks[0]
    assert "start alike" in "".join(briefly(make).conditions)


def test_dm_controls_composer_gets_a_start_for_each_episode():
    run = briefly(partial(manipulation.load, "reach_site_features", seed=3), lambda seen: np.zeros(9))
    assert len({episode.sum_reward for episode in run.episodes}) == 2
