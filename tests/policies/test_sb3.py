"""Stable-Baselines3's models, against its own loop and against the returns that its authors published."""

import contextlib
import copy
import math
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import quickroll
from bench.standins import ROOT
from quickroll import QuickrollError
from quickroll.policies.python.runner import PythonSource
from quickroll.policies.registry import open_policy
from tests.support.processes import require
from tests.support.runs import contents, evaluate_noting

AGENTS = ROOT.parent / "shared/agents"
PENDULUM = {"type": "gym", "task": "Pendulum-v1"}
QUICK = {"use_async_envs": False, "n_episodes": 2, "max_episode_steps": 20, "video": "none"}
SHORT = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
BUFFER = {"buffer_size": 100, "learning_starts": 100}
MODELS = {
    "PPO with gSDE": ("Pendulum-v1", lambda env: sb3.PPO("MlpPolicy", env, use_sde=True, **SHORT)),
    "recurrent": ("Pendulum-v1", lambda env: sb3_contrib.RecurrentPPO("MlpLstmPolicy", env, **SHORT)),
    "A2C": ("Acrobot-v1", lambda env: sb3.A2C("MlpPolicy", env)),
    "DQN": ("Acrobot-v1", lambda env: sb3.DQN("MlpPolicy", env, **BUFFER)),
    "DDPG": ("Pendulum-v1", lambda env: sb3.DDPG("MlpPolicy", env, **BUFFER)),
    "TQC": ("Pendulum-v1", lambda env: sb3_contrib.TQC("MlpPolicy", env, **BUFFER)),
    "SAC with HER": (
        "gymnasium_robotics:PointMaze_UMazeDense-v3",
        lambda env: sb3.SAC("MultiInputPolicy", env, replay_buffer_class=sb3.HerReplayBuffer, **BUFFER),
    ),
}


def saved(name, folder="model"):
    task, make = MODELS[name]
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make(task)]))
    model = make(env).learn(16)
    Path(folder).mkdir(exist_ok=True)
    model.save(f"{folder}/agent.zip")
    env.save(f"{folder}/anything.pkl")
    return task, model


def their_loop(model, task, seed):
    env = VecNormalize.load("model/anything.pkl", DummyVecEnv([lambda: gymnasium.make(task, max_episode_steps=20)]))
    env.training = env.norm_reward = False
    env.seed(seed)
    actions = []
    (total,), _ = evaluate_policy(
        model,
        env,
        1,
        callback=lambda own, _: actions.append(own["actions"][0]),
        return_episode_rewards=True,
        warn=False,
    )
    return np.reshape(actions, (len(actions), -1)), total


@pytest.mark.parametrize("name", MODELS)
def test_a_model_plays_as_in_its_own_loop_as_a_file_and_as_an_object(name):
    task, model = saved(name)
    env = {"type": "gym", "task": task}
    run, notes = evaluate_noting("model/agent.zip", env, **QUICK)
    assert "statistics are those of model/anything.pkl" in notes
    if name in ("recurrent", "DQN"):
        assert contents(quickroll.evaluate(model, env, **QUICK)) == contents(run)
    assert len(run.episodes) == 2
    for episode in run.episodes:
        actions, total = their_loop(model, task, episode.seed)
        np.testing.assert_array_equal(episode.actions, actions)
        assert episode.sum_reward == pytest.approx(total, rel=1e-5)


IMAGE, VECTOR = Box(0, 255, (36, 36, 1), np.uint8), Box(-1, 1, (3,))


class Noise(gymnasium.Env):
    max_episode_steps = 30

    def __init__(self, observations=VECTOR, actions=VECTOR):
        self.observation_space, self.action_space = copy.deepcopy(observations), actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), float(action.sum()), self.steps == 5, False, {}


@pytest.mark.parametrize(
    ("policy", "space", "wrap"),
    [
        ("CnnPolicy", IMAGE, lambda env: VecFrameStack(env, 3)),
        ("MlpPolicy", VECTOR, lambda env: VecNormalize(VecFrameStack(env, 3))),
        (
            "MultiInputPolicy",
            Dict(image=IMAGE, state=VECTOR),
            lambda env: VecFrameStack(VecNormalize(env, norm_obs_keys=["state"], norm_reward=False), 3),
        ),
    ],
)
def test_images_and_stacked_frames_are_seen_as_in_training(policy, space, wrap):
    env = wrap(DummyVecEnv([lambda: Noise(space)]))
    model = sb3.A2C(policy, env).learn(5)
    model.save("agent.zip")
    if statistics := model.get_vec_normalize_env():
        statistics.training = statistics.norm_reward = False
        statistics.save("statistics.pkl")
    for given in (model, {"path": "agent.zip", "frame_stack": 3}):
        for episode in quickroll.evaluate(given, lambda: Noise(space), **QUICK).episodes:
            env.seed(episode.seed)
            assert episode.sum_reward == pytest.approx(evaluate_policy(model, env, 1, warn=False)[0], rel=1e-5)
    with pytest.raises(QuickrollError, match=r"--policy\.frame_stack=N"):
        quickroll.evaluate("agent.zip", lambda: Noise(space), **QUICK)


@pytest.mark.parametrize(
    ("trained", "scored", "message"),
    [
        ((VECTOR,), (Box(-1, 1, (4, 3)),), "one axis more"),
        ((IMAGE,), (Box(0, 1, IMAGE.shape),), "fractions"),
        ((), (VECTOR, Box(-2, 2, (3,))), "RescaleAction"),
        ((VECTOR, Discrete(3)), (VECTOR, Box(-1, 1, (1,))), "actions are Discrete"),
    ],
)
def test_an_environment_that_lacks_a_wrapper_or_has_one_more_is_refused(trained, scored, message):
    with pytest.raises(QuickrollError, match=message):
        quickroll.evaluate(sb3.A2C("MlpPolicy", Noise(*trained)), lambda: Noise(*scored), **QUICK)


def test_a_model_that_was_trained_without_statistics_does_not_get_its_neighbours(files):
    shutil.copy(files / "anything.pkl", "vec_normalize.pkl")
    sb3.A2C("MlpPolicy", "Acrobot-v1").learn(5).save("plain.zip")
    assert open_policy({"path": "plain.zip"}, {}, None).experiment()["vec_normalize"] is None


def test_recurrent_episodes_that_take_turns_keep_their_own_state():
    saved("recurrent")
    alone, _ = evaluate_noting("model/agent", PENDULUM, **QUICK)
    options = QUICK | {"use_async_envs": True, "workers": 2, "output_dir": "out"}
    together, notes = evaluate_noting("model/agent.zip", PENDULUM, **options)
    assert "one episode at a time" not in notes
    assert contents(together) == contents(alone)


def test_sampled_actions_come_from_the_episodes_seed():
    saved("A2C")
    policy, env = {"path": "model/agent.zip", "deterministic": "false"}, {"type": "gym", "task": "Acrobot-v1"}
    first, second = (evaluate_noting(policy, env, output_dir=name, **QUICK)[0] for name in "ab")
    assert contents(first) == contents(second) != contents(evaluate_noting("model/agent.zip", env, **QUICK)[0])


def test_the_files_identify_the_policy_and_a_folder_alone_does_not_get_them_unpickled():
    saved("PPO with gSDE")
    first = quickroll.evaluate("model/agent.zip", PENDULUM, **QUICK)
    shutil.copytree("model", "copy")
    again, notes = evaluate_noting("copy/agent.zip", PENDULUM, **QUICK)
    assert (again.output_dir, "2 of them already stored" in notes) == (first.output_dir, True)
    saved("PPO with gSDE", "other")
    for file in ("anything.pkl", "agent.zip"):
        shutil.copytree("model", "copy", dirs_exist_ok=True)
        shutil.copy(f"other/{file}", "copy")
        assert quickroll.evaluate("copy/agent.zip", PENDULUM, **QUICK).output_dir != first.output_dir
    with pytest.raises(QuickrollError, match=r"can run code.*--policy\.path="):
        quickroll.evaluate(output_dir=first.output_dir)


def test_a_model_that_was_trained_on_statistics_is_refused_without_them():
    saved("PPO with gSDE")
    whole, _ = evaluate_noting("model/agent.zip", PENDULUM, **QUICK)
    Path("model/anything.pkl").rename("elsewhere.pkl")
    loaded = sb3.PPO.load("model/agent.zip")
    for policy in ({"path": "model/agent.zip"}, {"entry": loaded}):
        with pytest.raises(QuickrollError, match=r"no VecNormalize statistics were found.*--policy\.vec_normalize"):
            quickroll.evaluate(policy, PENDULUM, **QUICK)
        assert contents(quickroll.evaluate(policy | {"vec_normalize": "elsewhere.pkl"}, PENDULUM, **QUICK)) == contents(
            whole
        )
    bare, notes = evaluate_noting({"path": "model/agent.zip", "vec_normalize": "None"}, PENDULUM, **QUICK)
    assert "No VecNormalize statistics are used" in notes
    assert contents(bare) != contents(whole)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sb3")
    saved("A2C", folder)
    return folder


@pytest.mark.parametrize(
    ("beside", "chosen"),
    [
        ("", None),
        ("rl_model_vecnormalize_10_steps.pkl rl_model_vecnormalize_100_steps.pkl rl_model_100_steps.zip", 0),
        ("rl_model_10_steps/vecnormalize.pkl", 0),
        ("Acrobot-v1/vecnormalize.pkl Acrobot-v1/args.yml Acrobot-v1.zip", 0),
        ("vec_normalize.pkl best_model.zip", 0),
        ("rl_model_vecnormalize_100_steps.pkl rl_model_100_steps.zip", "unclear"),
        ("first.pkl second.pkl", "unclear"),
    ],
)
def test_statistics_are_taken_only_if_they_are_clearly_this_models(files, beside, chosen):
    paths = [Path(name) for name in (*beside.split(), "rl_model_10_steps.zip")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        content = (files / ("agent.zip" if path.suffix == ".zip" else "anything.pkl")).read_bytes()
        path.write_bytes(content + path.name.encode() * (path.suffix == ".pkl"))
    Path("replay_buffer.pkl").write_bytes(b"Something else.")

    def statistics(**flags):
        return open_policy({"path": paths[-1], **flags}, {}, None).experiment()["vec_normalize"]

    if chosen == "unclear":
        with pytest.raises(QuickrollError, match=r"not clear.*--policy\.vec_normalize"):
            statistics()
    else:
        assert statistics() == statistics(vec_normalize="none" if chosen is None else paths[chosen])
        assert (statistics() is None) == (chosen is None)


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        ({"path": "absent.zip"}, PENDULUM, "Cannot read absent.zip"),
        ({"path": "half.zip"}, PENDULUM, "not a whole Stable-Baselines3 model"),
        ({"determinstic": False}, PENDULUM, "Did you mean '--policy.deterministic'"),
        ({"vec_normalize": "half.zip"}, PENDULUM, "Cannot read the VecNormalize statistics"),
        ({}, PENDULUM, "takes observations of Box"),
        ({}, {"type": "toy", "steps": 30}, "takes the environment's own observation"),
    ],
)
def test_what_does_not_fit_is_refused(files, policy, env, message):
    Path("half.zip").write_bytes((files / "agent.zip").read_bytes()[:999])
    with pytest.raises(QuickrollError, match=message):
        evaluate_noting({"path": files / "agent.zip"} | policy, env, **QUICK)


@pytest.mark.parametrize("remembers", [False, True])
def test_a_subclass_plays_one_episode_at_a_time_and_is_watched(remembers):
    class Mine(sb3.PPO):
        def predict(self, *arguments, **named):
            self.calls = vars(self).get("calls", 0) + remembers
            return super().predict(*arguments, **named)

    model = Mine("MlpPolicy", "Pendulum-v1")
    model.calls = 0
    with pytest.raises(QuickrollError, match="calls` has changed") if remembers else contextlib.nullcontext():
        assert "one episode at a time" in evaluate_noting({}, PENDULUM, PythonSource(model, {}), **QUICK)[1]


def test_only_a_model_without_classes_of_the_users_own_is_verified():
    class Mine(torch.nn.Tanh):
        pass

    for activation in (torch.nn.ReLU, Mine):
        sb3.PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"activation_fn": activation}).save("agent.zip")
        assert bool(open_policy({"path": "agent.zip"}, {}, None).unverifiable) == (activation is Mine)


def test_a_model_that_needs_action_masks_is_refused():
    with pytest.raises(QuickrollError, match="needs action masks"):
        quickroll.evaluate(sb3_contrib.MaskablePPO("MlpPolicy", "Acrobot-v1"), "Acrobot-v1", **QUICK)


def test_a_function_can_have_the_raw_observation_and_give_a_bare_choice():
    def swing(observation):
        return 2 * int(observation[5] > 0)

    (episode, _) = quickroll.evaluate({"entry": swing, "observations": "raw"}, "Acrobot-v1", **QUICK).episodes
    env = gymnasium.make("Acrobot-v1")
    observation, _ = env.reset(seed=episode.seed)
    for (action,) in episode.actions:
        assert action == swing(observation)
        observation, *_ = env.step(int(action))
    assert len(set(episode.actions[:, 0])) == 2


# The mean, the standard deviation and the number of episodes, from the RL Baselines3 Zoo's benchmark.
PUBLISHED = {
    "Pendulum-v1": (-172.2, 104.2, 750),
    "Acrobot-v1": (-73.5, 18.2, 2013),
    "MountainCarContinuous-v0": (88.3, 2.6, 633),
}


@pytest.mark.parametrize("task", PUBLISHED)
def test_a_published_agent_gets_its_published_return(task):
    path = AGENTS / f"ppo-{task}/{task}.zip"
    require(path.is_file(), f"{path} is missing. docs/stable-baselines3.md says where the published agents are.")
    run, notes = evaluate_noting(path, {"type": "gym", "task": task}, n_episodes=30, use_async_envs=False)
    assert ("No VecNormalize statistics were found" in notes) == (task == "Pendulum-v1")
    mean, deviation, episodes = PUBLISHED[task]
    ours = [episode.sum_reward for episode in run.episodes]
    assert len(ours) == 30
    assert abs(np.mean(ours) - mean) < 2.58 * deviation * math.sqrt(1 / len(ours) + 1 / episodes)
