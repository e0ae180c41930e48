"""The run says why the score is low within its first episodes, and says nothing of the kind about a sound policy."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.benchmarks.registry import open_benchmark
from quickroll.engine.scene import Scene
from quickroll.engine.symptoms import symptoms
from quickroll.interfaces.records import Job, Needs, Outcome, Task
from quickroll.policies.python.runner import PythonSource
from quickroll.run.scoreboard import NO_SUCCESS
from tests.support import libero_script
from tests.support.runs import evaluate_noting

INLINE = {"use_async_envs": False, "batch_size": 1}
UNIT = np.full(7, -1.0), np.full(7, 1.0)
GRIPPERS = {
    "lie between 0 and 1": lambda value: (value + 1) / 2,
    "1 for open and 0 for closed": lambda value: (1 - value) / 2,
    "seems to be reversed": lambda value: -value,
}


def warnings_of(policy, env, n_episodes=3, **options):
    result, notes = evaluate_noting({}, env, PythonSource(policy, {}), n_episodes=n_episodes, **INLINE | options)
    assert result.complete, notes.notices
    return [notice for notice in notes.notices if notice.startswith("Warning") and "MuJoCo" not in notice]


def failure(actions, **measures):
    return Outcome(Job(Task("t", "g", 0, "", len(actions)), 0, 0), actions=np.asarray(actions), measures=measures)


class Script(libero_script.Script):
    cameras, spoil = (), None

    def act(self, observations, memories):
        action = self(observations[0])
        return [self.spoil(action)]


def script_with(spoil):
    return type("Spoilt", (Script,), {"spoil": staticmethod(spoil)})()


@pytest.mark.usefixtures("libero_assets")
@pytest.mark.parametrize("words", GRIPPERS)
def test_on_libero_a_wrong_gripper_is_named(words):
    policy = script_with(lambda action: [*action[:6], GRIPPERS[words](action[6])])
    (told,) = warnings_of(policy, libero_script.ENV, n_episodes=1, max_episode_steps=70)
    assert words in told
    assert "action[6]" in told


@pytest.mark.usefixtures("libero_assets")
def test_on_libero_normalised_actions_are_named_and_a_sound_script_that_runs_out_of_steps_is_not():
    plan = np.random.default_rng(0).normal(size=(20, 7))
    (told,) = warnings_of(lambda seen: plan, libero_script.ENV | {"observation_height": 8}, 1, max_episode_steps=20)
    assert "outside the simulator's bounds of -1 to 1" in told
    assert warnings_of(script_with(lambda action: action), libero_script.ENV, 1, max_episode_steps=70) == []


def test_on_pusht_normalised_actions_are_named_and_pixels_are_not():
    env, plan = {"type": "pusht"}, np.random.default_rng(0).normal(size=(10, 2))
    (told,) = warnings_of(lambda seen: plan, env, max_episode_steps=10)
    assert "never unnormalised" in told
    assert "0 to 512" in told
    assert warnings_of(lambda seen: 256 + 100 * plan, env, max_episode_steps=10) == []


def test_a_symptom_reaches_the_run_from_its_workers_and_is_told_once():
    (told,) = warnings_of(lambda seen: [-50, 0], {"type": "toy"}, n_episodes=4, use_async_envs=True, workers=2)
    assert "never have been unnormalised" in told


@pytest.mark.parametrize(
    ("episodes", "is_told"),
    [("wwf", True), ("wff", False), ("ww", True), ("sswww", True), ("ssww", False), ("s" * 9 + "www", False)],
)
def test_a_symptom_is_told_if_most_failures_show_it_and_they_are_not_rare(episodes, is_told):
    """Each episode is a success, a plain failure, or a failure with wild actions."""

    class Policy:
        def reset(self, seed):
            self.speed = {"s": 2, "f": 0, "w": -50}[episodes[seed - 1000]]

        def __call__(self, observation):
            return [self.speed, 0]

    assert len(warnings_of(Policy, {"type": "toy", "task": "a"}, len(episodes))) == is_told


def test_a_long_run_without_a_success_gets_a_list_of_things_to_check():
    assert warnings_of(lambda seen: [0, 0], {"type": "toy"}, n_episodes=11) == [f"Warning: {NO_SUCCESS}"]


@given(arrays(np.float32, st.tuples(st.integers(1, 40), st.just(6)), elements=st.floats(-1, 1, width=32)), st.data())
def test_actions_in_bounds_whose_gripper_opens_and_then_closes_show_nothing(moves, data):
    closes_at = data.draw(st.integers(1, len(moves)))
    gripper = np.where(np.arange(len(moves)) < closes_at, -1, 1)
    assert symptoms(failure(np.column_stack([moves, gripper]), grasped=False), UNIT, Libero()) == ()


def test_absolute_poses_are_a_symptom_only_in_relative_control():
    poses = failure([[0.1, 0, 1.05, 3.1, 0, 0, -1]] * 10)
    (told,) = symptoms(poses, UNIT, Libero())
    assert "absolute" in told
    assert symptoms(poses, UNIT, Libero(control_mode="absolute")) == ()


def expert_episode(task, steps, spoil=lambda value: value):
    """The Meta-World expert's own actions, unclipped, as a failed episode, and what the worker finds in it."""
    benchmark = open_benchmark({"type": "metaworld", "task": task})
    job = Job(replace(benchmark.tasks()[0], max_steps=steps), 0, 1000)
    with contextlib.closing(Scene(benchmark)) as scene:
        simulator, playing = scene.set_up(job), scene.begin(job, Needs())
        next(playing)
        try:
            while True:
                action = np.array(simulator._expert.get_action(simulator._observation.copy()))
                playing.send(np.array([[*action[:3], spoil(action[3])]]))
        except StopIteration as end:
            outcome = end.value
        assert outcome.error is None
        return symptoms(replace(outcome, success=False), simulator.action_bounds, benchmark)


def test_on_metaworld_a_reversed_gripper_is_named():
    (told,) = expert_episode("pick-place-v3", 100, lambda value: -value)
    assert "reversed" in told
    assert "action[3]" in told


QUICK = ("drawer-open-v3", "pick-place-v3", "handle-press-v3")


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(task.name, marks=[] if task.name in QUICK else pytest.mark.slow)
        for task in MetaWorld("easy,medium,hard,very_hard").tasks()
    ],
)
def test_no_metaworld_expert_shows_a_symptom_wherever_it_is_cut_off(task):
    assert [expert_episode(task, steps) for steps in (30, 500)] == [(), ()]
