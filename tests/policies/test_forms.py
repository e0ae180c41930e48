"""Policies as people write them: with their own state, with global generators, as PyTorch modules."""

import functools
import random
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import quickroll
from quickroll import QuickrollError
from quickroll.policies.python.runner import PythonSource
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "task": "a"}
SIDE_BY_SIDE = {"use_async_envs": False, "batch_size": 3, "n_episodes": 3}


def run(policy, env=TOY, declared={}, **options):  # noqa: B006
    flags, source = (policy, None) if isinstance(policy, dict) else ({}, PythonSource(policy, {}, declared))
    result, notes = evaluate_noting(flags, env, source, **SIDE_BY_SIDE | options)
    assert result.complete, notes.notices
    return result, notes


class Counter:
    steps = 99

    def reset(self):
        self.steps = 0

    def count(self, observation):
        self.steps += 1
        return [0, self.steps / 100]


def counter(base=object, **methods):
    return type("Mine", (Counter, base), methods)()


def count_each(self, observations, memories):
    return [self.count(observation) for observation in observations]


STATEFUL = {
    "called": lambda: counter(__call__=Counter.count),
    "with a method": lambda: counter(get_action=Counter.count),
    "a class": lambda: type(counter(infer=lambda self, seen: {"actions": self.count(seen)})),
    "a bound method": lambda: Counter().count,
    "a partial": lambda: functools.partial(Counter().count),
    "act with the instruction": lambda: counter(act=lambda self, seen, instruction: self.count(seen)),
    "a Policy": lambda: counter(quickroll.Policy, act=count_each, batch_size=3),
    "a Policy with a start": lambda: counter(quickroll.Policy, act=count_each, start=lambda self, seed: None),
    "a module": lambda: type("Mine", (Counter, torch.nn.Module), {"select_action": Counter.count})(),
}


@pytest.mark.parametrize("form", STATEFUL)
def test_an_object_with_a_reset_is_reset_and_plays_one_episode_at_a_time(form):
    result, notes = run(STATEFUL[form]())
    assert "one episode at a time" in notes
    for episode in result.episodes:
        np.testing.assert_allclose(episode.actions[:, 1], np.arange(1, 13) / 100)


def test_it_plays_one_episode_at_a_time_beside_other_workers():
    result, _ = run(STATEFUL["called"](), use_async_envs=True, workers=2)
    assert [episode.actions[-1, 1] for episode in result.episodes] == [0.12] * 3


def test_a_reset_gets_the_arguments_that_it_names():
    given = []

    def reset(self, instruction, seed=None, hard=True):
        given.append((instruction, seed, hard))

    run(counter(__call__=Counter.count, reset=reset))
    assert given == [("push the point", seed, True) for seed in (1000, 1001, 1002)]


def test_a_policy_learns_its_task_without_a_new_key_in_its_observations():
    seen = set()

    def note(observation, task):
        assert list(observation) == ["observation.images.view0", "observation.state", "task"]
        assert f"{task}" == task.text == observation["task"]
        seen.add((task.suite, task.name, task.id, task.max_steps, task.upper()))
        return [0, 0]

    class Remembering(quickroll.Policy):
        batch_size = 3

        def start(self, seed, task):
            return task

        def act(self, observations, memories):
            return list(map(note, observations, memories))

    for policy in (note, Remembering):
        seen.clear()
        run(policy, {"type": "toy", "group": "suite", "text": "do TASK"}, {"reset": "none"})
        assert seen == {("suite", "a", 0, 12, "DO A"), ("suite", "b", 1, 12, "DO B")}


DRAWS = {"python": random.random, "numpy": np.random.rand, "torch": lambda: torch.rand(1).item()}


@pytest.mark.parametrize(
    ("name", "seed"), [("python", random.seed), ("numpy", np.random.seed), ("torch", torch.manual_seed)]
)
def test_each_episode_has_its_own_global_generator_and_the_callers_is_left_alone(name, seed):
    def drawn_after(number):
        seed(number)
        return [DRAWS[name]() for _ in range(12)]

    callers = drawn_after(5)
    seed(5)
    result, _ = run(lambda observation: [0, DRAWS[name]()])
    assert DRAWS[name]() == callers[0]
    for episode in result.episodes:
        assert episode.actions[:, 1].tolist() == drawn_after(episode.seed ^ 2**31)


def test_a_batch_that_draws_from_a_global_generator_goes_on_row_by_row():
    class Noisy(quickroll.Policy):
        batch_size = 3

        def act(self, observations, memories):
            return torch.rand(len(observations), 4, 2) - 0.5

    batched, notes = run(Noisy)
    assert "Going on at batch size 1" in notes
    assert contents(batched) == contents(run(Noisy, batch_size=1)[0])


def test_a_policy_that_imports_pytorch_in_its_first_call_still_repeats():
    Path("late.py").write_text("def act(observation):\n    import torch\n    return torch.rand(12, 2) - 0.5\n")
    result, _ = run({"entry": "late.py:act", "python": sys.executable}, n_episodes=1)
    torch.manual_seed(1000 ^ 2**31)
    np.testing.assert_array_equal(
        result.episodes[0].actions, (torch.rand(12, 2) - 0.5)[: len(result.episodes[0].actions)]
    )


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Dropout(), torch.nn.Linear(2, 2))
        self.modes = set()

    def train(self, mode=True):
        self.is_merged = not mode  # As LoRA layers do.
        return super().train(mode)

    def forward(self, observation):
        self.modes.add((torch.is_grad_enabled(), any(module.training for module in self.modules())))
        return self.layers(torch.from_numpy(observation["observation.state"])[None])


def test_a_module_runs_in_eval_mode_without_gradients_and_is_left_as_it_was():
    network = Network().train()
    network.layers[2].eval()
    weights = {name: value.clone() for name, value in network.state_dict().items()}
    run(network, declared={"reset": "none"})
    assert network.modes == {(False, False)}
    assert [module.training for module in network.modules()] == [True, True, True, True, False]
    assert not network.is_merged
    assert torch.is_grad_enabled()
    torch.testing.assert_close(network.state_dict(), weights, rtol=0, atol=0)


def test_a_module_with_the_methods_of_a_policy_gets_batches():
    class Batching(Network):
        batch_size = 3

        def act(self, observations, memories):
            return torch.stack([self(observation) for observation in observations])

    assert "in batches of up to 3" in run(Batching, declared={"stateless": True, "reset": "none"})[1]


def test_a_history_that_is_no_number_is_refused():
    class Own(quickroll.Policy):
        history = ()

        def act(self, observations, memories):
            return [[0, 0]]

    with pytest.raises(QuickrollError, match="history is a number of steps, and this one is a tuple"):
        run(Own, n_episodes=1, use_async_envs=False)


@pytest.mark.parametrize(("history", "chunk"), [(1, 4), (2, 4), (3, 1), (6, 4)])
@pytest.mark.parametrize("in_workers", [False, True])
def test_history_holds_the_last_steps_whatever_the_chunk_length(history, chunk, in_workers):
    def play(history, chunk):
        seen = []

        class Watcher(quickroll.Policy):
            def act(self, observations, memories):
                seen.extend(observations)
                return [np.tile([0, 0.5], (chunk, 1))]

        Watcher.history = history
        run(Watcher, n_episodes=1, batch_size=1, use_async_envs=in_workers and bool(history))
        return seen

    every_step, asked = play(None, 1), play(history, chunk)
    assert len(asked) == 12 // chunk
    for step, observation in zip(range(0, 12, chunk), asked, strict=True):
        earlier = [every_step[max(0, step - age)] for age in reversed(range(history))]
        assert observation.pop("task") == "push the point"
        np.testing.assert_equal(observation, {name: np.stack([one[name] for one in earlier]) for name in observation})


@pytest.mark.parametrize("extras", [{"value": 1}, None])
def test_a_function_may_return_actions_and_info(extras):
    result, _ = run(lambda observation: (np.full((4, 2), 0.01), extras))
    assert all((episode.actions == 0.01).all() for episode in result.episodes)


LOADER = """
class Loader:
    def __init__(self, weights, note=""):
        pass

    def __call__(self, observation):
        return [0, 0]
"""


@pytest.mark.parametrize(
    ("value", "file"),
    [
        ("my model/best.pt", "my model/best.pt"),
        (Path("my model/best.pt"), "my model/best.pt"),
        ('["absent.pt", "my model/best.pt"]', "my model/best.pt"),
        ("my model", "my model/model.safetensors"),
        ("my model", "my model/dataset_statistics.json"),
    ],
)
def test_a_folder_is_refused_once_a_file_that_a_flag_names_has_changed(value, file):
    Path("loader.py").write_text(LOADER)
    Path("my model").mkdir()
    Path(file).write_text("old")
    policy = {"entry": "loader.py:Loader", "weights": value, "note": "x" * 5000}
    before = contents(run(policy, output_dir="out", n_episodes=1)[0])
    Path(file).write_text("new")
    with pytest.raises(QuickrollError, match=r"--policy\.weights names has changed.*another --output_dir"):
        run(policy, output_dir="out")
    assert contents("out") == before
    Path(file).write_text("old")
    Path("my model/train.log").write_text("This is no part of the model.")
    assert "1 of them already stored" in run(policy, output_dir="out", resume=True)[1]


def test_a_file_that_is_overwritten_before_the_policy_loads_stops_the_run(monkeypatch):
    Path("loader.py").write_text(LOADER)
    Path("best.pt").write_text("old")
    monkeypatch.setattr("bench.standins.Toy.prepare", lambda self: Path("best.pt").write_text("new"))
    with pytest.raises(QuickrollError, match="overwritten after this command had started"):
        run({"entry": "loader.py:Loader", "weights": "best.pt"})


@pytest.mark.parametrize("entry", ["lab/loader.py:Loader", "lab.loader:Loader"])
def test_a_change_to_the_entrys_source_is_refused_until_it_is_undone(entry):
    Path("lab").mkdir()
    for episodes, change in enumerate(["", "# A change.", ""], 1):
        Path("lab/loader.py").write_text(LOADER + change)
        with pytest.raises(QuickrollError, match=r"policy\.entry names has changed") if change else nullcontext():
            run({"entry": entry, "weights": "none"}, output_dir="out", n_episodes=episodes, resume=True)
