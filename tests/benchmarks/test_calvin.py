"""CALVIN's chains and protocol, with a stand-in for its simulator. `test_calvin_installed.py` has the real one."""

import hashlib
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quickroll
from quickroll import QuickrollError
from quickroll.benchmarks.calvin import installed
from quickroll.benchmarks.calvin.benchmark import Calvin
from quickroll.benchmarks.calvin.chains import SENTENCES, chains
from quickroll.benchmarks.registry import open_benchmark
from quickroll.results.request import Order
from tests.support.guests import guest_python
from tests.support.runs import command, evaluate_noting
from tests.support.stand_ins import stand_in_for_calvin

# Of the JSON of what the authors' get_sequences(1000) returns.
OFFICIAL_CHAINS = "840cb992c69ce9b6d59f6020966b6300c15233f8e0b9667b6486c1962424d308"
ENV = {"type": "calvin", "renderer": "tiny"}


@pytest.fixture
def worlds(monkeypatch):
    return stand_in_for_calvin(monkeypatch)


class Picky:
    """It solves a subtask in four steps of a chunk of ten, unless the sentence is about the pink block."""

    def __init__(self):
        self.events = []

    def reset(self):
        self.events.append("reset")

    def step(self, observation):
        self.events.append(observation["task"])
        return np.full((10, 7), 0 if "pink" in observation["task"] else 0.25)


def test_the_chains_are_the_official_ones():
    text = json.dumps([[start._asdict(), subtasks] for start, subtasks in chains()])
    assert hashlib.sha256(text.encode()).hexdigest() == OFFICIAL_CHAINS
    assert {name for chain in chains() for name in chain.subtasks} == SENTENCES.keys()
    assert (len(SENTENCES), len({chain.start for chain in chains()})) == (34, 192)
    assert sum(chain.start.led and "turn_off_led" in chain.subtasks for chain in chains()) == 185
    # The policy restarts when the sentence changes, so no subtask may have the sentence of the one before.
    assert all(len({SENTENCES[name] for name in chain.subtasks}) == 5 for chain in chains())


def test_a_start_is_seeded_by_the_authors_hash():
    assert chains()[0].start.seed == 2138410836
    for start in {chain.start for chain in chains()}:
        blocks = start.scene()[6:].reshape(3, 6)
        assert len({tuple(block[:3]) for block in blocks}) == 3


def test_a_new_subtask_changes_the_prompt_drops_the_chunk_and_resets_the_policy(worlds):
    policy = Picky()
    (episode,) = quickroll.evaluate(policy, ENV | {"task": "0"}, use_async_envs=False, video="none").episodes
    assert policy.events == [event for name in chains()[0].subtasks for event in ("reset", SENTENCES[name])]
    assert (episode.success, len(episode.actions), episode.sum_reward) == (True, 5 * 4, 5)
    assert worlds[-1].looks == 5 * 2 + 4  # The sample of the raw observation has two frames and two depths.


@pytest.mark.parametrize("goal", ["goal", "lang_annotation"])
def test_a_model_for_the_authors_loop_gets_their_nested_observation_and_the_sentence(worlds, goal):
    events = []

    def note(obs, sentence):
        events.append(sentence)
        assert {key: value.shape for key, value in (obs.pop("rgb_obs") | obs.pop("depth_obs")).items()} == {
            "rgb_static": (20, 20, 3),
            "rgb_gripper": (8, 8, 3),
            "depth_static": (20, 20),
            "depth_gripper": (8, 8),
        }
        np.testing.assert_equal(obs, dict(zip(("robot_obs", "scene_obs"), worlds[-1].state(), strict=True)))
        return np.ones(7)

    steps = {
        "goal": lambda self, obs, goal: note(obs, goal),
        "lang_annotation": lambda self, obs, lang_annotation: note(obs, lang_annotation),
    }
    model = type("Model", (), {"reset": lambda self: events.append("reset"), "step": steps[goal], "__call__": print})
    (episode,) = quickroll.evaluate(model, ENV | {"task": "0"}, use_async_envs=False, video="none").episodes
    assert events == [event for name in chains()[0].subtasks for event in ("reset", SENTENCES[name])]
    assert episode.success
    with pytest.raises(QuickrollError, match=f"needs {goal} beside the observation"):
        quickroll.evaluate({"entry": model, "method": "step"}, "toy", use_async_envs=False, video="none")


def test_the_score_is_the_average_length_with_its_five_columns_and_the_subtasks(worlds):
    run = quickroll.evaluate(Picky(), ENV | {"task": "0-9"}, use_async_envs=False, video="none", output_dir="run")
    lengths, tried, solved = [], Counter(), Counter()
    for chain in chains()[:10]:
        lengths.append(next((place for place, name in enumerate(chain.subtasks) if "pink" in name), 5))
        tried.update(chain.subtasks[: lengths[-1] + 1])
        solved.update(chain.subtasks[: lengths[-1]])
    assert len(set(lengths)) > 3
    assert [len(episode.actions) for episode in run.episodes] == [4 * n + 360 * (n < 5) for n in lengths]
    assert f"average length {np.mean(lengths):.2f}" in repr(run)
    means = run.info["overall"]["avg_measures"]
    assert [means[f"solved {n}"] for n in range(1, 6)] == [np.mean(np.array(lengths) >= n) for n in range(1, 6)]
    parts = [part for episode in run.episodes for part in episode.measures.items() if part[0].startswith("subtask/")]
    assert Counter(name.removeprefix("subtask/") for name, _ in parts) == tried
    assert Counter(name.removeprefix("subtask/") for name, held in parts if held) == solved


@pytest.mark.parametrize(("wait", "length"), [(359, 5), (360, 0)])
def test_each_subtask_has_360_steps(worlds, wait, length):
    def late(observation):
        return np.eye(wait + 1, 7, -wait)

    (episode,) = quickroll.evaluate(late, ENV | {"task": "7"}, use_async_envs=False, video="none").episodes
    assert (episode.measures["average length"], len(episode.actions)) == (length, 360 * max(1, length))


@pytest.mark.parametrize(("value", "gripper"), [(0.01, 1), (0, -1), (-3, -1)])
def test_only_the_gripper_is_changed_and_an_absolute_action_is_a_tuple(worlds, value, gripper):
    for mode in ("relative", "absolute"):
        benchmark = Calvin(control_mode=mode)
        simulator = benchmark.simulator(benchmark.tasks()[0])
        simulator.reset(0, 0)
        simulator.step(np.array([0, -2, 3, 4, 5, 6, value], np.float32))
        (sent,) = worlds[-1].actions
        assert (len(sent), list(np.hstack(sent))) == (7 if mode == "relative" else 3, [0, -2, 3, 4, 5, 6, gripper])


@pytest.mark.parametrize("action", [(np.array([1, 2, 3]), [4, 5, 6], -1), np.array([[1, 2, 3, 4, 5, 6, -1]] * 3)])
def test_an_absolute_action_may_be_the_authors_tuple(worlds, action):
    env = ENV | {"task": "0", "control_mode": "absolute"}
    (episode,) = quickroll.evaluate(lambda observation: action, env, use_async_envs=False, video="none").episodes
    assert episode.actions.tolist() == [[1, 2, 3, 4, 5, 6, -1]] * 5


def test_depth_is_given_only_to_a_policy_that_asks(worlds):
    class Looking(quickroll.Policy):
        def act(self, observations, memories):
            self.shapes = {name: np.shape(value) for name, value in observations[0].items()}
            return [np.ones(7)]

    always = {"observation.state": (15,), "observation.environment_state": (24,), "task": ()}
    usual = {"observation.images.static": (20, 20, 3), "observation.images.gripper": (8, 8, 3)}
    for cameras, shapes in ((None, usual), (["observation.depth.gripper"], {"observation.depth.gripper": (8, 8)})):
        policy = Looking()
        policy.cameras = cameras
        quickroll.evaluate(policy, ENV | {"task": "0"}, use_async_envs=False, video="none")
        assert policy.shapes == always | shapes


def test_fewer_chains_are_a_fair_sample_of_all(worlds):
    run = quickroll.evaluate(lambda _: np.ones(7), ENV, use_async_envs=False, video="none", sample=20)
    numbers = [episode.task_id for episode in run.episodes]
    assert len(set(numbers)) == 20
    assert max(numbers) > 500
    tasks = Calvin().tasks()
    drawn = Counter(task.id // 100 for seed in range(20) for task in Order(tasks, seed).tasks[:100])
    assert all(150 < drawn[hundred] < 250 for hundred in range(10))


@given(
    st.sets(st.integers(0, 999), min_size=1, max_size=5), st.sampled_from(["{}", "chain_{}", " Chain {} ", "{0}-{0}"])
)
def test_chains_are_chosen_by_number(numbers, form):
    tasks = Calvin(",".join(map(form.format, numbers))).tasks()
    assert [task.id for task in tasks] == sorted(numbers)


@pytest.mark.parametrize("task", ["1000", "5-2", "-1", "open_drawer", "calvin_ABC"])
def test_a_chain_that_does_not_exist_is_refused(task):
    with pytest.raises(QuickrollError, match=r"from 0 to 999.*--eval.sample"):
        Calvin(task).tasks()


def test_the_version_and_the_renderer_are_in_the_experiment_and_the_run_says_what_they_do(worlds, monkeypatch):
    def run():
        options = {"use_async_envs": False, "max_episode_steps": 1}
        return evaluate_noting({"type": "random"}, ENV | {"task": "0"}, output_dir="run", **options)

    first, notes = run()
    assert first.settings["simulator.calvin_env"] == installed.FIXED
    assert first.settings["simulator.renderer"] == "tiny (software)"
    assert "one press turns off an LED" in notes
    assert "97% of their pixels" in notes
    monkeypatch.setattr(installed, "versions", lambda python: {"calvin_env": installed.PINNED, "pybullet": "3"})
    assert "first press does not turn off" in Calvin().conditions()[0]
    with pytest.raises(QuickrollError, match=f"calvin_env.*{installed.PINNED}"):
        run()


def test_a_missing_or_partial_install_is_explained(tmp_path):
    python = guest_python("py38")
    with pytest.raises(QuickrollError, match=r"(?s)lacks calvin_env.*https://github.com/mees/calvin.*--env.python"):
        open_benchmark({"type": "calvin", "python": python})
    (tmp_path / "calvin_env").mkdir()
    (tmp_path / "calvin_env/__init__.py").touch()
    with pytest.raises(QuickrollError, match=r"lacks conf/.*pip install -e"):
        open_benchmark({"type": "calvin", "python": f"env PYTHONPATH={tmp_path} {python}"})


def test_a_smoke_test_has_short_subtasks_and_the_tables_are_headed_as_papers_do(worlds, capsys):
    env = ENV | {"task": "0-3", "subtask_steps": 6}
    run = quickroll.evaluate(Picky(), env, use_async_envs=False, video="none", output_dir="run")
    lengths = np.array([episode.measures["average length"] for episode in run.episodes])
    assert [len(episode.actions) for episode in run.episodes] == [4 * n + 6 * (n < 5) for n in lengths]
    figures = [f"{np.mean(lengths >= n):.1%}" for n in range(1, 6)] + [f"{lengths.mean():.2f}"]
    for name in ("report", "table"):
        command(name, "run", "--format=markdown")
        text = " ".join(capsys.readouterr().out.replace("|", " ").replace("*", "").split())
        assert "1 2 3 4 5 Avg. len." in text
        assert " ".join(figures) in text
        assert "A subtask has 6 steps" in text
