"""Environments that quickroll does not know get the score of their own loop, or a refusal."""

from pathlib import Path

import gymnasium
import pytest
from gymnasium import wrappers

import quickroll
from quickroll import QuickrollError
from quickroll.benchmarks.gym.lerobot_env import LeRobotEnvironment
from quickroll.benchmarks.gym.portable.player import Player
from tests.support import habits
from tests.support.runs import evaluate_noting

RANDOM = {"type": "random"}


def flags(name, **arguments):
    return {"entry": f"tests.support.habits:{name}", **arguments}


def score(policy, name, n_episodes=8, options=None, **arguments):
    options = {"use_async_envs": False, "video": "none"} | (options or {})
    return quickroll.evaluate(policy, flags(name, **arguments), n_episodes=n_episodes, **options)


def stand(observation):
    return [0.0]


def own_loop(make, run):
    """Each episode's rewards and success, on a new environment."""
    played = []
    for episode in run.episodes:
        env = make()
        env.reset(seed=episode.seed)
        steps = [env.step(action) for action in episode.actions]
        played.append(([step[1] for step in steps], any(step[4].get("is_success") for step in steps)))
    return played


def played(run):
    return [(episode.rewards.tolist(), episode.success) for episode in run.episodes]


@pytest.mark.parametrize("name", ["Latch", "Drifts", "NoisyRender", "KeywordsOnly"])
def test_episodes_equal_those_of_a_new_environment_while_videos_are_made(name):
    run = score("random", name, 12, {"video": "seen"})
    assert played(run) == own_loop(getattr(habits, name), run)
    assert 0 < sum(episode.success for episode in run.episodes) < 12


def test_a_declared_shortcut_that_changes_an_episode_stops_the_run():
    with pytest.raises(QuickrollError, match="depends on an earlier episode"):
        score("random", "Latch", 50, {"env_shortcuts": True})


@pytest.mark.parametrize(
    "source", ["numpy", "python", "module", "counter", "added to the seed's", "counter and the seed's"]
)
def test_starts_that_the_seed_does_not_reach_differ_and_repeat(source):
    first = score(stand, "OwnStarts", 40, source=source)
    starts = [round(episode.rewards[0], 7) for episode in first.episodes]
    assert len(set(starts)) == 40
    shard = score(stand, "OwnStarts", 40, {"output_dir": "out", "num_shards": 2, "shard_id": 1}, source=source)
    assert len(shard.episodes) == 20
    assert all(round(episode.rewards[0], 7) == starts[episode.index] for episode in shard.episodes)


def test_a_start_that_changes_only_after_some_resets_is_reached():
    assert [episode.success for episode in score(stand, "Rounds", 7).episodes] == [False] * 5 + [True] * 2


def test_an_environment_that_ends_its_own_episodes_needs_no_limit(monkeypatch):
    assert [len(episode.rewards) for episode in score(stand, "Terminates", 2, limit=0).episodes] == [5, 5]
    monkeypatch.setattr("quickroll.benchmarks.gym.portable.player.MAX_STEPS", 50)
    with pytest.raises(QuickrollError, match=r"has not ended after 50 steps.*--env\.episode_length"):
        score(stand, "Stuck", 1, limit=0)


@pytest.mark.parametrize("name", ["OwnNoise", "LateNoise"])
def test_noise_from_a_generator_of_the_constructor_differs_between_episodes(name):
    assert len({episode.rewards.tobytes() for episode in score(stand, name).episodes}) == 8


@pytest.mark.parametrize(("inner", "steps"), [("own", 8), ("wrapped", 6)])
def test_a_wrappers_horizon_is_not_the_limit(inner, steps):
    assert [len(episode.rewards) for episode in score("random", "history", 2, inner=inner).episodes] == [steps] * 2


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("history", {"inner": "endless"}, "no step limit of its own"),
        ("Horizon", {"episode_length": 60}, "after 8 steps, before the 60"),
        ("Terminates", {"limit": 0, "episode_length": 60}, "after 5 steps, before the 60"),
        ("Terminates", {"limit": 4}, "after 5 steps, and not after the 4 of its max_episode_steps"),
        ("Flagged", {"flag": "dictionary"}, "--env.success_key"),
        ("Flagged", {"flag": "array"}, "must be true or false"),
        ("Flagged", {"flag": "share"}, "is 0.25"),
        ("Flagged", {"flag": "NaN"}, "is nan"),
        ("Flagged", {"flag": "both"}, "disagree"),
        ("Flagged", {"flag": "absent", "headline": "success"}, "never reported.*solved"),
        ("Flagged", {"flag": "absent", "success_key": "sovled"}, "never reported.*solved"),
        ("Spaces", {"kind": "dict", "action_keys": "move"}, "the keys grip,move"),
    ],
)
def test_what_cannot_be_read_is_refused(name, arguments, words):
    with pytest.raises(QuickrollError, match=words):
        score("random", name, **arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"flag": "dictionary", "success_key": "is_success.task"},
        {"flag": "one value"},
        {"flag": "absent", "success_key": "solved"},
        {"flag": "at the end"},
        {"flag": "share", "success_function": "tests.support.habits:is_solved"},
        {"flag": "NaN", "success_function": lambda env, observation, info: env.place > 0.2},
    ],
)
def test_success_is_read_as_the_user_says(arguments):
    run = score(stand, "Flagged", 12, **arguments)
    assert [episode.success for episode in run.episodes] == [episode.rewards[0] > 0.2 for episode in run.episodes]
    assert 0 < sum(episode.success for episode in run.episodes) < 12


def test_both_rules_for_success_are_kept_and_the_one_that_counts_is_named():
    run, notes = evaluate_noting(RANDOM, flags("Walk", limit=40), n_episodes=30, use_async_envs=False)
    assert "succeeds if info['is_success'] is true at any step" in notes
    assert "its limit is 40 steps, from its max_episode_steps" in notes
    at_end = [episode.measures["succeeded at the last step"] for episode in run.episodes]
    assert at_end == [episode.rewards[-1] > 0.2 for episode in run.episodes]
    assert at_end != [episode.success for episode in run.episodes]


@pytest.mark.parametrize(
    ("name", "on_wrapper", "is_method"),
    [("task_description", True, False), ("task", False, False), ("task", True, True)],
)
def test_the_prompt_is_found_through_the_wrappers(name, on_wrapper, is_method):
    env = flags("prompted", kwargs={"name": name, "on_wrapper": on_wrapper, "is_method": is_method})
    run = quickroll.evaluate(lambda seen: [seen["task"] == "walk right"], env, n_episodes=1, use_async_envs=False)
    assert run.episodes[0].actions.all()


def test_the_return_is_the_true_one_under_a_normaliser():
    for episode in score("random", "normalized", 2).episodes:
        env = habits.normalized()
        env.reset(seed=episode.seed)
        infos = [env.step(action)[4] for action in episode.actions]
        assert episode.sum_reward == pytest.approx(infos[-1]["episode"]["r"])


@pytest.mark.parametrize("tasks", ["1,2", "2,1"])
def test_each_task_has_its_own_cameras_and_action_size(tasks):
    def one_for_each_camera(observation):
        return [1.0 for name in observation if "images" in name]

    run = score(one_for_each_camera, "Cameras", 1, task=tasks)
    assert [episode.success for episode in run.episodes] == [True, True]


@pytest.mark.parametrize(
    ("arguments", "action", "reward"),
    [
        ({"kind": "dict"}, {"move": [0.5], "grip": 2}, 20.5),
        ({"kind": "dict", "action_keys": "move,grip"}, [0.5, 2], 20.5),
        ({"kind": "integer"}, [3], 3),
        ({"kind": "discrete"}, 1, 1),
    ],
)
def test_an_action_is_taken_in_its_spaces_form(arguments, action, reward):
    assert score(lambda seen: action, "Spaces", 1, **arguments).episodes[0].rewards.tolist() == [reward] * 2


@pytest.mark.parametrize("kind", ["integer", "discrete", "open"])
def test_random_actions_lie_inside_the_space(kind):
    assert len({episode.sum_reward for episode in score("random", "Spaces", kind=kind).episodes}) > 2


@pytest.mark.parametrize("action", [-0.7, 0.5, 3])
def test_a_value_that_is_no_choice_is_refused(action):
    run = quickroll.evaluate(lambda seen: [action], "Acrobot-v1", n_episodes=1, use_async_envs=False)
    assert not run.episodes
    assert "an integer from 0 to 2" in run.errors["Acrobot-v1", 0]


def test_both_state_and_agent_pos_reach_the_policy():
    def both(observation):
        return [observation["observation.state"].sum() - 3 * observation["observation.agent_pos"].sum()]

    assert score(both, "TwoStates", 1).episodes[0].actions.tolist() == [[1]] * 4


def test_a_reward_that_is_not_a_number_is_its_episodes_error():
    run = score(stand, "NotANumber")
    assert [episode.sum_reward for episode in run.episodes] == [4] * (8 - len(run.errors))
    assert not run.complete
    assert 0 < len(run.errors) < 8
    assert all("a reward of nan" in error for error in run.errors.values())


def test_latency_needs_an_action_that_holds_the_robot_still():
    with pytest.raises(QuickrollError, match=r"--env\.hold_action"):
        score(lambda seen: [1.0], "Walk", 1, {"latency": 2})
    run = score(lambda seen: [1.0], "Walk", 1, {"latency": 2}, hold_action=0)
    assert run.episodes[0].actions[:, 0].tolist() == [0, 0, 1, 1]


def test_an_edited_file_that_a_flag_names_is_another_experiment():
    model = (Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml").read_text()
    env = {"type": "gym", "task": "InvertedPendulum-v5", "xml_file": "./model.xml"}
    returns = []
    for gravity in ("-9.81", "9.81"):
        Path("model.xml").write_text(model.replace("-9.81", gravity))
        run = quickroll.evaluate("random", env, n_episodes=2, use_async_envs=False, video="none", output_dir=None)
        returns.append([episode.sum_reward for episode in run.episodes])
    assert returns[0] != returns[1]


def test_a_vector_environment_does_not_reset_before_its_last_step_is_judged():
    def make():
        env = wrappers.TimeLimit(habits.TwoStates(), 1)
        return wrappers.TransformObservation(env, lambda seen: {"agent_pos": seen["agent_pos"]}, space)

    space = gymnasium.spaces.Dict(agent_pos=habits.Walk.observation_space)
    vector = gymnasium.vector.SyncVectorEnv([make], autoreset_mode="SameStep")
    reading = {"seeding": [], "success_function": lambda env, observation, info: env.unwrapped.steps == 1}
    player = Player(lambda: LeRobotEnvironment(vector, 10), reading)
    start = player.reset(0, 0, None, "drawn", False)
    assert player.step(start["low"], "drawn")["success"]
