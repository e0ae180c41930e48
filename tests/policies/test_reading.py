"""No guess about a Python policy decides its score: it gets its author's loop, or a refusal that names a flag."""

import collections
import functools
import itertools
import logging
import queue
import threading
import types
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import quickroll
from quickroll import QuickrollError
from quickroll.interfaces.errors import CallError
from quickroll.policies.python.portable.actions import chunks_of
from quickroll.policies.python.runner import PythonSource
from tests.support.guests import guest_python
from tests.support.processes import cli
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "task": "a"}
SIDE_BY_SIDE = {"use_async_envs": False, "batch_size": 3, "n_episodes": 3}
COUNTED = np.arange(1, 13) / 100


def run(policy, options=None, **flags):
    return evaluate_noting({}, TOY, PythonSource(policy, {}, flags), **SIDE_BY_SIDE | (options or {}))


def assert_counts_each_episode_anew(result):
    assert result.complete
    for episode in result.episodes:
        np.testing.assert_allclose(episode.actions[:, 1], COUNTED)


class Counter:
    steps = 0

    def act(self, observation):
        self.steps += 1
        return [0, self.steps / 100]

    def forget(self, *unused):
        self.steps = 0


class Slotted:
    __slots__ = ("steps",)

    def act(self, observation):
        self.steps = getattr(self, "steps", 0) + 1
        return [0, 0]


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("hidden", torch.zeros(2))

    def forward(self, observation):
        return self.hidden.data.add_(0.01)


class Scripted(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.hidden, self.step = torch.zeros(2), step

    def forward(self):
        self.hidden = self.hidden + self.step
        return self.hidden


def scripted(step):
    with warnings.catch_warnings(action="ignore"):
        module = torch.jit.script(Scripted(step))
    return lambda observation: module()


def holding(thing, change):
    return lambda observation: [0, 0 * len([change(thing)])]


def from_source(source):
    module = types.ModuleType("mine")
    exec(source, vars(module))
    return module.act


def calling(change):
    return lambda observation: [0, 0 * len([change()])]


def filled_queue():
    waiting = queue.Queue()
    for number in range(99):
        waiting.put(number)
    return waiting


REMEMBERING = {
    "an attribute": Counter,
    "a bound method": lambda: Counter().act,
    "a partial": lambda: functools.partial(Counter.act, Counter()),
    "a slot": Slotted,
    "a buffer": Recurrent,
    "an object in a closure": lambda: calling(functools.partial(Counter().act, None)),
    "a deque": lambda: calling(collections.deque(range(99)).popleft),
    "a queue": lambda: calling(filled_queue().get),
    "an array": lambda: calling(functools.partial(np.zeros(3).__iadd__, 1)),
    "a generator": lambda: calling((number for number in range(99)).__next__),
    "an iterator": lambda: calling(iter([0] * 99).__next__),
    "a count": lambda: calling(itertools.count().__next__),
    "a cycle": lambda: calling(itertools.cycle([0, 1]).__next__),
    "a thread's own": lambda: holding(threading.local(), lambda own: setattr(own, "n", 1)),
    "a parameter": lambda: holding(torch.nn.Parameter(torch.zeros(2)), lambda weights: weights.data.add_(1)),
    "TorchScript": lambda: scripted(0.01),
    "a global": lambda: from_source("n = 0\ndef act(o):\n global n\n n += 1\n return [0, 0]"),
    "a new global": lambda: from_source("def act(o):\n global last\n last = o\n return [0, 0]"),
    "a helper's global": lambda: from_source("q = []\ndef f():\n q.append(1)\n return [0, 0]\nact = lambda o: f()"),
    "a default": lambda: from_source("def act(o, seen=[]):\n seen.append(1)\n return [0, 0]"),
    "a function's attribute": lambda: from_source("def act(o):\n act.n = 1\n return [0, 0]"),
    "a class's attribute": lambda: from_source("class act:\n def step(self, o):\n  type(self).n = 1\n  return [0, 0]"),
}


@pytest.mark.parametrize("where", REMEMBERING)
def test_a_policy_that_remembers_with_no_reset_is_refused_before_an_episode_is_stored(where):
    with pytest.raises(QuickrollError, match=r"remembers.*--policy.reset=NAME.*--policy.reset=none"):
        run(REMEMBERING[where](), {"output_dir": "out"})
    result, _ = run(REMEMBERING[where](), {"output_dir": "out"}, reset="none")
    assert result.complete


@pytest.mark.parametrize(
    "source",
    [
        "import functools\nseen = functools.cache(lambda: [])\ndef act(o):\n seen().append(1)",
        "import functools\nseen = functools.lru_cache(lambda task: {})\ndef act(o):\n seen('a')[len(seen('a'))] = 1",
        "def act(o):\n from late_helper import seen\n seen.append(1)",
    ],
)
def test_memory_in_what_the_first_call_loads_is_seen_before_the_next_episode(source):
    Path("late_helper.py").write_text("seen = []")
    Path("mine.py").write_text(f"{source}\n return [0, 0]")
    with pytest.raises(QuickrollError, match=r"remembers.*seen"):
        evaluate_noting({"entry": "mine.py:act"}, TOY, **SIDE_BY_SIDE)


def test_torchscript_and_a_cached_model_are_no_memory():
    load = functools.lru_cache(lambda size: torch.nn.Linear(size, 2))
    for policy in (scripted(0.0), lambda observation: load(3)(torch.zeros(3))):
        assert run(policy)[0].complete


def test_a_memory_that_would_be_lost_or_shared_is_refused():
    class Awaited(Counter):
        async def reset(self):
            self.forget()

    class Sharing(Counter, quickroll.Policy):
        start, act = Counter.forget, count_each

    with pytest.raises(QuickrollError, match="reset is async"):
        run(Awaited)
    with pytest.raises(QuickrollError, match=r"--policy\.reset=start "):
        run(Sharing)
    assert_counts_each_episode_anew(run(Sharing, reset="start")[0])
    for memory, flags in (({"h": 1}, {}), (np.ones(4), {"output": 0})):
        with pytest.raises(QuickrollError, match="takes `rnn_state`"):
            run(lambda observation, rnn_state=None, memory=(memory,): ([0, 0], *memory), **flags)
    assert run(lambda observation, state=None: ([0, 0], None))[0].complete


def test_a_wrapper_passes_on_the_reset_and_an_empty_default_gets_the_instruction():
    class Inner(Counter):
        reset = Counter.forget

        def act(self, observation, task=""):
            assert task.name == "a"
            return super().act(observation)

    class Wrapper:
        inner, step = Inner(), property(lambda self: 1 / 0)

        def __getattr__(self, name):
            return getattr(self.inner, name)

    assert_counts_each_episode_anew(run(Wrapper())[0])


def test_a_policy_does_not_draw_the_numbers_that_the_environment_drew():
    class Hidden(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(1000)
        max_episode_steps = 1

        def reset(self, *, seed=None, options=None):
            self.number = np.random.randint(1000)
            return 0, {}

        def step(self, action):
            return 0, 0, True, False, {"is_success": action == self.number}

    options = SIDE_BY_SIDE | {"video": "none"}
    result = quickroll.evaluate(lambda observation: np.random.randint(1000), Hidden, **options)
    assert [episode.success for episode in result.episodes] == [False] * 3


@pytest.mark.parametrize("flags", [{}, {"stateless": True}])
def test_a_latch_that_closes_late_is_seen_before_the_next_episode_starts(flags):
    class Latching:
        is_closed = False

        def act(self, observation):
            if observation["observation.state"][1] > 0.6:
                self.is_closed = True
            return [0, 1]

    with pytest.raises(QuickrollError, match=r"`policy\.is_closed` has changed"):
        run(Latching(), {"batch_size": 1}, **flags)


def test_logs_generators_caches_and_weights_are_no_memory():
    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.act, self.unset = torch.nn.Linear(2, 2), torch.nn.ReLU(), float("nan")
            self.noise, self.log, self.path = np.random.default_rng(0), logging.getLogger("a new one"), Path("x")
            self.embed = functools.cache(len)

        def forward(self, observation):
            self.log.debug("%s %s", str(self.path), self.embed(observation["task"]))
            return self.act(self.layer(torch.from_numpy(observation["observation.state"]))) * self.noise.random()

    result, notes = run(Plain())
    assert result.complete
    assert "The policy is called as Plain(observation). It gets no reset" in notes


@pytest.mark.parametrize("in_workers", [False, True])
@pytest.mark.parametrize("stateless", [False, True])
def test_episodes_take_turns_only_on_a_policy_that_is_declared_stateless(stateless, in_workers):
    def note(observation):
        with Path("calls").open("a") as calls:  # Outside the process, where no check can see it.
            print(observation["observation.state"][1], file=calls)
        return [0, 0]

    options = {"use_async_envs": True, "workers": 2, "batch_size": 0} if in_workers else {}
    _, notes = run(note, options, stateless=stateless)
    assert ("one episode at a time" in notes) != stateless
    stretches = len(list(itertools.groupby(Path("calls").read_text().split())))
    if not stateless:
        assert stretches == 3
    elif not in_workers:
        assert stretches == 36


COUNTING = """
steps = 0

def forget():
    global steps
    steps = 0

def act(observation):
    global steps
    steps += 1
    return [0, steps / 100], [0.5, 0.5]
"""


@pytest.mark.parametrize(("python", "replicas"), [(None, 0), (None, 2), ("py38", 0)])
def test_a_function_with_a_step_counter_on_two_workers_is_refused_until_its_reset_is_named(python, replicas):
    Path("mine.py").write_text(COUNTING)
    policy = {"entry": "mine.py:act", "output": "0"} | ({"python": guest_python(python)} if python else {})
    options = {"n_episodes": 4, "workers": 2, "replicas": replicas}
    with pytest.raises(QuickrollError, match="`act: steps` has changed"):
        evaluate_noting(policy, TOY, **options)
    result, notes = evaluate_noting(policy | {"reset": " forget() "}, TOY, **options)
    assert_counts_each_episode_anew(result)
    assert "called as act(observation), and its actions are output 0. forget() is called before each episode" in notes
    assert (result.settings["policy.reset"], result.settings["policy.output"]) == ("forget", "0")


SHARING = {
    "nothing": "pass",
    "a file": "open('calls', 'a').close()",
    "a module": "os.getpid()",
    "a late import": "import socket",
    "a generator": "noise.random()",
}


@pytest.mark.parametrize("shares", SHARING)
def test_an_entry_gets_a_replica_on_each_core_only_if_its_copies_would_share_nothing(shares, monkeypatch):
    monkeypatch.setattr("quickroll.run.local.usable_cores", lambda: 2)
    source = COUNTING.replace("    steps += 1", f"    steps += 1\n    {SHARING[shares]}")
    Path("mine.py").write_text(f"import os, numpy\nnoise = numpy.random.default_rng(0)\n{source}")
    result, notes = evaluate_noting({"entry": "mine.py:act", "output": 0, "reset": "forget"}, TOY, n_episodes=4)
    assert_counts_each_episode_anew(result)
    assert ("It runs as 2 replicas" in notes) == (shares == "nothing") != ("--eval.replicas=N loads" in notes)


def count_each(self, observations, memories):
    return list(map(functools.partial(Counter.act, self), observations))


@pytest.mark.parametrize(
    ("methods", "named", "reset"),
    [
        ({"reset": lambda self, env_ids: self.forget()}, "reset(env_ids=[0])", "reset(env_ids=[0])"),
        ({"reset": lambda self, env_ids, seed: self.forget()}, "reset(env_ids=[0])", "reset([0])"),
        ({"reset_episode": Counter.forget}, "reset_episode", "reset_episode"),
        ({"start_episode": Counter.forget}, "start_episode", "start_episode"),
        ({"reset": lambda self: None, "start_episode": Counter.forget}, "start_episode", "start_episode"),
    ],
)
@pytest.mark.parametrize("base", [object, quickroll.Policy])
def test_a_reset_that_is_not_known_is_refused_until_it_is_named(methods, named, reset, base):
    policy = type("Mine", (Counter, base), methods | ({} if base is object else {"act": count_each}))()
    with pytest.raises(QuickrollError, match=r"--policy\.reset=none") as refusal:
        run(policy)
    assert named in str(refusal.value)
    assert policy.steps == 0
    assert_counts_each_episode_anew(run(policy, reset=reset)[0])


def test_evaluate_takes_the_declarations_beside_an_object_and_they_are_part_of_the_experiment():
    agent, options = Counter(), {"video": "none", "output_dir": "out"} | SIDE_BY_SIDE
    policy = {"entry": lambda observation: agent.act(observation), "reset": agent.forget}
    assert_counts_each_episode_anew(quickroll.evaluate(policy, TOY, **options))
    with pytest.raises(QuickrollError, match=r"policy\.reset"):
        quickroll.evaluate(policy | {"reset": "None"}, TOY, **options, resume=True)
    assert_counts_each_episode_anew(run(policy["entry"], reset="agent.forget")[0])


@pytest.mark.parametrize("name", ["select_action", "predict_action"])
def test_a_module_with_a_forward_and_a_method_is_asked_which_is_meant(name):
    methods = {"forward": lambda self, seen: torch.zeros(2), name: lambda self, seen: [1, 0], "config": {}}
    policy = type("Mine", (torch.nn.Module,), methods)()
    with pytest.raises(QuickrollError, match=f"--policy.method=__call__ or --policy.method={name}"):
        quickroll.evaluate(policy, TOY, video="none", **SIDE_BY_SIDE)
    assert all(episode.success for episode in run(policy, method=name)[0].episodes)
    assert not any(episode.success for episode in run(policy, method="__call__")[0].episodes)


def test_a_second_argument_that_cannot_be_supplied_is_not_taken_for_the_memories():
    class Recurring:
        def act(self, observation, hidden):
            raise AssertionError

    with pytest.raises(QuickrollError, match=r"act\(\) needs hidden"):
        run(Recurring)


def test_a_class_keeps_an_argument_that_has_the_name_of_a_declaration():
    source = "class P:\n def __init__(self, method: str): self.x = len(method)\n def act(self, o): return [self.x, 0]"
    Path("mine.py").write_text(source)
    result, _ = evaluate_noting({"entry": "mine.py:P", "method": "ddim"}, TOY, **SIDE_BY_SIDE)
    assert result.episodes[0].actions[0, 0] == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"method": "absent"}, "no method 'absent'.*--policy.method"),
        ({"reset": "absent.reset"}, "no method 'absent.reset'.*--policy.reset"),
        ({"reset": "forget(open('x'))"}, "Cannot read --policy.reset"),
        ({"reset": " "}, "is empty"),
        ({"reset": "forget", "stateless": "yes"}, "is not stateless"),
        ({"reset": "forget", "output": 5}, "no part '5'"),
        ({"reset": "forget", "observations": "RAW"}, "gives only LeRobot's names"),
        ({"speed": 1}, "Unknown flag '--policy.speed'"),
    ],
)
def test_a_wrong_declaration_is_refused(flags, message):
    with pytest.raises(QuickrollError, match=message):
        run(Counter(), **flags)


MEAN, STD = np.array([0.5, 0.25]), np.ones(2)
Gaussian = collections.namedtuple("Gaussian", "mean std")


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        ((MEAN, STD), "0"),
        ((torch.ones(1, 64), torch.from_numpy(MEAN), 0.1), "1"),
        (Gaussian(MEAN, STD), "mean"),
        ({"mean": MEAN, "std": STD}, "mean"),
        ({"action": MEAN, "actions": STD}, "action"),
        (({"actions": (MEAN, STD)}, {}), None),
    ],
)
def test_an_answer_with_several_parts_is_asked_which_is_meant(answer, output):
    with pytest.raises(QuickrollError, match=r"Which is meant.*--policy\.output"):
        run(lambda observation: answer)
    if output:
        assert (run(lambda observation: answer, output=output)[0].episodes[0].actions == MEAN).all()


def test_a_batch_of_two_does_not_take_means_and_deviations_for_its_rows():
    answer, spaces = (np.stack([MEAN, MEAN]), np.ones((2, 2))), [{"shape": [2]}] * 2
    with pytest.raises(QuickrollError, match="Which is meant"):
        chunks_of(answer, spaces, None, is_batch=True)
    for batch in (answer, [(MEAN, STD)] * 2):
        np.testing.assert_equal(chunks_of(batch, spaces, "0", is_batch=True), [[MEAN]] * 2)


CHOICE, PAIR = {"shape": [], "whole": True}, {"shape": [2]}


@pytest.mark.parametrize(
    ("answer", "space", "output", "chunk"),
    [
        (1, CHOICE, None, [[1]]),
        ((np.int64(1), None), CHOICE, None, [[1]]),
        ((0.5, 0.25), PAIR, None, [MEAN]),
        ((MEAN, STD), PAIR, "all", [MEAN, STD]),
        ({"grip": 1, "action": MEAN}, {"dict": {"action": PAIR, "grip": CHOICE}}, None, [[*MEAN, 1]]),
        ({"actions": {"arm": MEAN}}, {"dict": {"arm": PAIR}}, None, [MEAN]),
        ((1, MEAN), {"tuple": [CHOICE, PAIR]}, None, [[1, *MEAN]]),
        (((1, MEAN), {}), {"tuple": [CHOICE, PAIR]}, None, [[1, *MEAN]]),
    ],
)
def test_the_spaces_own_form_is_taken(answer, space, output, chunk):
    np.testing.assert_array_equal(chunks_of(answer, [space], output, is_batch=False)[0], chunk)


def test_a_choice_with_its_log_probability_or_logits_is_not_played_as_a_chunk():
    with pytest.raises(QuickrollError, match="Which is meant"):
        chunks_of((1, -0.3), [CHOICE], None, is_batch=False)
    with pytest.raises(CallError, match="shape"):
        chunks_of(np.zeros(3), [CHOICE], None, is_batch=False)


@pytest.mark.parametrize("fault", [np.nan, ZeroDivisionError])
def test_a_policy_that_fails_by_its_own_luck_gets_no_second_try(fault):
    class Unlucky:
        noise, fates = np.random.default_rng(0), []

        def reset(self):
            self.fates.append(self.noise.random() < 0.25)

        def act(self, observation):
            return [1, 0] if not self.fates[-1] else [fault, 0] if fault is np.nan else 1 / 0

    result, _ = run(Unlucky, {"n_episodes": 30})
    assert len(Unlucky.fates) == 30
    assert sorted(index for _, index in result.errors) == np.flatnonzero(Unlucky.fates).tolist()
    assert len(result.episodes) + len(result.errors) == 30 > len(result.episodes)


@pytest.mark.parametrize(("words", "errors"), [("bad luck", 3), ("CUDA out of memory", 0)])
def test_a_batch_that_fails_once_is_not_mended_by_trying_its_rows_alone(words, errors):
    class Once(quickroll.Policy):
        batch_size, calls = 3, 0

        def act(self, observations, memories):
            self.calls += 1
            if self.calls == 2:
                raise RuntimeError(words)
            return [[0, 0.01]] * len(observations)

    result, _ = run(Once, {"n_episodes": 4})
    assert (len(result.errors), len(contents(result))) == (errors, 4 - errors)
    assert all(words in error and "--eval.batch_size=1" in error for error in result.errors.values())


def test_a_large_batch_that_has_to_start_again_is_not_hopeless():
    class Noisy(quickroll.Policy):
        batch_size = 10

        def act(self, observations, memories):
            return np.random.rand(len(observations), 12, 2)

    assert run(Noisy, {"n_episodes": 10, "batch_size": 10})[0].complete


def test_autotune_times_a_python_policy():
    Path("mine.py").write_text("def act(observation):\n    return [[0.1, 0]] * 7")
    assert "(chosen)" in cli("autotune", "policy.entry=mine.py:act", "env.type=toy")
