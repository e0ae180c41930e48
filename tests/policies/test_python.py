"""Functions and subclasses of `quickroll.Policy`."""

import functools
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import quickroll
from bench.standins import ROOT
from quickroll import QuickrollError
from quickroll.policies.plain_data import named
from tests.support.processes import cli
from tests.support.runs import contents, toy_run

MODULE = """
import numpy as np, quickroll

class Noisy(quickroll.Policy):
    batch_size = 3

    def __init__(self, scale: float = 1, label: str = ""):
        self.scale = scale
        assert label in ("", "007")

    def start(self, seed):
        return np.random.default_rng(seed)

    def act(self, observations, memories):
        return np.array([self.scale * generator.uniform(-1, 1, (5, 2)) for generator in memories])

def right(observation):
    return [1, 0]

class Stranger:
    pass
"""
TOY = ["--env.type=toy", "--eval.n_episodes=4", "--eval.video=none"]


def test_a_function_gets_lerobots_names_and_only_at_the_start_of_a_chunk():
    seen = []

    def policy(observation):
        seen.append(observation)
        return np.tile([0.1, 0], (5, 1))

    run = toy_run(
        None,
        {"entry": policy, "reset": "none"},
        {"task": "a"},
        n_episodes=1,
        rename_map={"observation.images.view0": "top"},
    )
    assert [len(episode.actions) for episode in run.episodes] == [12]
    assert [list(one) for one in seen] == [["top", "observation.state", "task"]] * 3
    first, second, _ = seen
    assert (first["top"].shape, first["top"].dtype, first["task"]) == ((48, 48, 3), np.uint8, "push the point")
    np.testing.assert_allclose(second["observation.state"] - first["observation.state"], [0.05, 0], atol=1e-6)


def test_stored_episodes_are_reused_only_when_asked():
    calls = []
    policy = {"entry": functools.partial(lambda speed, observation: calls.append(1) or [speed, 0], 1), "reset": "none"}
    assert toy_run(None, policy, n_episodes=1).output_dir != toy_run(None, policy, n_episodes=1).output_dir
    before = contents(toy_run("out", policy))
    calls.clear()
    assert (contents(toy_run("out", policy, resume=True)), calls) == (before, [])
    assert "quickroll.evaluate(policy, {&#39;type&#39;: &#39;toy&#39;}" in Path("out/report.html").read_text()


def test_a_class_batches_remembers_and_chooses_its_cameras():
    class Counter(quickroll.Policy):
        cameras, batch_size, sizes = ("observation.images.view1",), 4, []

        def start(self, seed):
            return {"seed": seed, "calls": 0}

        def act(self, observations, memories):
            self.sizes.append(len(observations))
            assert all([name for name in one if "image" in name] == list(self.cameras) for one in observations)
            for memory in memories:
                memory["calls"] += 1
            if len(memories) > 1 and memories[0]["calls"] == 3:
                raise MemoryError("only in a batch")
            return [[0, memory["seed"] + memory["calls"] / 100] for memory in memories]

    run = toy_run("out", Counter, {"cameras": 2}, batch_size=4, use_async_envs=False)
    assert (run.complete, max(Counter.sizes)) == (True, 4)
    for episode in run.episodes:
        np.testing.assert_allclose(episode.actions[:, 1], episode.seed + np.arange(1, 13) / 100)


class Unseeing(quickroll.Policy):
    cameras = ("observation.images.veiw0",)
    act = print


class Locking(quickroll.Policy):
    batch_size, act = 2, print

    def start(self, seed):
        return threading.Lock()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (dict, "The class dict is not a policy"),
        (object(), "type object is not a policy"),
        (quickroll.Policy, "Cannot make a Policy: .*act"),
        (Unseeing, "Did you mean 'observation.images.view0'"),
        (Locking, "cannot be copied"),
        (lambda observation: observation["state"], r"KeyError: 'state' \(.*test_python.py, line \d+\)"),
        (lambda observation: None, "not numbers"),
        (lambda observation: np.zeros(3), r"shape \(3,\), and the simulator takes \(2,\)"),
    ],
)
def test_what_is_no_policy_is_refused(policy, message):
    with pytest.raises(QuickrollError, match=message):
        toy_run("out", policy, use_async_envs=False)


def test_an_entry_gives_the_same_episodes_in_shards_and_takes_its_arguments_as_flags():
    Path("mine.py").write_text(MODULE)
    policy = ["--policy.type=python", "--policy.entry=mine:Noisy", "--policy.scale=0.5", "--policy.label=007"]
    cli("eval", *TOY, *policy, "--output_dir=one", "--eval.workers=3")
    cli("parallel", "--num-shards=2", *TOY, *policy, "--output_dir=two", "--eval.replicas=1")
    assert contents("one") == contents("two")
    assert 0.4 < max(np.abs(episode.actions).max() for episode in quickroll.load("one").episodes) <= 0.5
    assert "policy.scale: 0.5 there" in cli("eval", *TOY, *policy, "--policy.scale=1", "--output_dir=one", status=2)
    assert "add --policy.entry=mine:Noisy" in cli("eval", "--output_dir=one", status=2)
    assert "were kept with" in cli("eval", "--output_dir=one", "--policy.entry=mine:Noisy", "--resume=true")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"entry": "mine"}, "MODULE:NAME"),
        ({"entry": "absent.py:f"}, "does not exist"),
        ({"entry": "absent:f"}, "No module named 'absent'"),
        ({"entry": "mine:left"}, "has no 'left'"),
        ({"entry": "mine:Stranger"}, "not a policy"),
        ({"entry": "mine:Noisy", "scal": 1}, "Did you mean '--policy.scale'"),
        ({"entry": "mine:right", "scale": 1}, "passed to the __init__"),
    ],
)
def test_a_wrong_entry_is_refused(flags, message, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("mine.py").write_text(MODULE)
    with pytest.raises(QuickrollError, match=message):
        toy_run("out", {"type": "python", **flags}, use_async_envs=False)


def test_two_files_of_one_name_are_two_policies(monkeypatch):
    monkeypatch.syspath_prepend(".")
    for speed in (0, 1):
        Path(f"v{speed}").mkdir()
        Path(f"v{speed}/random.py").write_text(f"def act(observation):\n    return [{speed}, 0]\n")
        run = toy_run(None, {"entry": f"v{speed}/random.py:act"}, n_episodes=1, use_async_envs=False)
        assert run.episodes[0].actions[0, 0] == speed


def test_the_example_runs_as_its_first_line_says():
    shutil.copytree(ROOT / "examples", "examples")
    _, *words = Path("examples/my_policy.py").read_text().splitlines()[0].strip('"').split()
    printed = cli(
        *words, "--eval.n_episodes=2", "--eval.max_episode_steps=30", "--eval.latency=200ms", "--output_dir=out"
    )
    assert all(words in printed for words in ("Max reward",))
    for episode in quickroll.load("out").episodes:
        assert episode.measures["progress"] == pytest.approx(episode.max_reward, abs=1e-6)
        assert episode.measures["coverage"] == pytest.approx(0.95 * episode.max_reward, abs=1e-6)
        assert (episode.actions[0] == episode.actions[1]).all()


def test_on_libero_it_sees_what_a_lerobot_policy_does():
    from lerobot.sim.integrations.libero import canonical_observation

    from quickroll.interfaces.observations import nest

    generator = np.random.default_rng(0)
    for quaternion in [*generator.normal(size=(50, 4)), np.array([0, 0, 0, 1.0])]:
        state = {"eef/pos": generator.normal(size=3), "gripper/qpos": generator.normal(size=2)}
        state["eef/quat"] = quaternion / np.linalg.norm(quaternion)
        raw = {f"robot_state/{name}": value for name, value in state.items()}
        raw["pixels/image"] = generator.integers(0, 256, (4, 6, 3), np.uint8)
        np.testing.assert_equal(named(raw, "go", True, {}), canonical_observation(nest(raw)) | {"task": "go"})
