"""The flags that a command implies, and those that would have no effect."""

import contextlib

import numpy as np
import pytest

from quickroll import QuickrollError
from quickroll.benchmarks.registry import open_benchmark
from quickroll.run import planning
from quickroll.settings.flags import parse_arguments
from quickroll.settings.options import Settings
from tests.support.runs import toy_run

OPENPI = "--policy.type=Remote --policy.url=ws://127.0.0.1:1 --env.type=libero --env.task=libero_spatial"  # Not called.


def plan(command):
    return planning.make_plan(Settings.from_flags(parse_arguments(command.split())[0]), None)


def conditions(planned):
    return " ".join(notice.text for notice in planned.notices() if notice.severity == "condition")


def test_a_servers_protocol_implies_the_benchmarks_unless_the_user_names_one():
    implied, named = plan(OPENPI), plan(f"{OPENPI} --env.protocol=lerobot")
    assert [(one.benchmark.observation_height, one.request.tasks[0].max_steps) for one in (implied, named)] == [
        (256, 220),
        (360, 280),
    ]
    assert implied.experiment == plan(f"{OPENPI} --env.protocol=openpi").experiment
    assert "--env.protocol=openpi" in implied.request.command
    assert conditions(implied) == ""


def test_a_flag_that_departs_from_the_implied_protocol_wins_and_is_a_condition():
    planned = plan(f"{OPENPI} --env.init_states=false --env.observation_width=64 --eval.max_episode_steps=9")
    assert "by --env.init_states=false --env.fixture_seed=null --env.observation_width=64," in conditions(planned)
    assert "--eval.max_episode_steps=9 cuts" in conditions(planned)


@pytest.mark.parametrize(
    ("env", "flag", "advice"),
    [
        ("metaworld", "--env.episode_length=100", "--eval.max_episode_steps"),
        ("metaworld", "--env.fps=20", "Drop it"),
        ("pusht", "--env.observation_height=224", "96×96"),
        ("aloha", "--env.observation_width=224", "640 wide"),
        ("libero", "--eval.max_episode_steps=600", "--env.episode_length"),
        ("toy", '--rename_map={"a":"b"}', "reads no observation"),
    ],
)
def test_a_flag_without_effect_is_refused(env, flag, advice):
    with pytest.raises(QuickrollError, match=f"{flag.partition('=')[0]} would have no effect.*{advice}"):
        plan(f"--policy.type=random --env.type={env} {flag}")


def test_a_rename_map_that_names_no_input_of_a_python_policy_is_refused():
    with pytest.raises(QuickrollError, match=r"no effect on state,.*observation\.state"):
        toy_run("out", lambda _: [0, 0], rename_map={"state": "joints"}, use_async_envs=False)


def test_a_value_that_is_the_default_or_is_true_anyway_is_taken():
    usual = plan("--policy.type=random --env.type=metaworld")
    for flags in ("--env.episode_length=400 --env.fps=80", "--env.episode_length=500", "--eval.max_episode_steps=500"):
        assert plan(f"--policy.type=random --env.type=metaworld {flags}").folder == usual.folder


def test_a_run_that_began_with_such_a_flag_resumes_with_it(monkeypatch):
    options = {"max_episode_steps": 99, "use_async_envs": False}
    with monkeypatch.context() as patch:
        patch.setattr(planning, "require_effect", lambda _: None)
        toy_run("out", n_episodes=1, **options)
    assert len(toy_run("out", n_episodes=2, resume=True, **options).episodes) == 4
    with pytest.raises(QuickrollError, match="no effect"):
        toy_run("other", **options)


@pytest.mark.usefixtures("libero_assets")
@pytest.mark.parametrize(
    ("flags", "position", "tolerance"),
    [
        ({"type": "pusht"}, "agent_pos", 1e-3),
        ({"type": "metaworld", "task": "reach-v3"}, "agent_pos", 0.01),
        ({"type": "aloha"}, "agent_pos", 0.05),
        ({"type": "libero", "task": "libero_goal", "control_mode": "absolute"}, "robot_state/eef/pos", 0.005),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_the_holding_action_holds_the_robot_still(flags, position, tolerance):
    benchmark = open_benchmark(flags)
    with contextlib.closing(benchmark.simulator(benchmark.tasks()[0])) as simulator:
        simulator.reset(0, 1000)
        start, action = simulator.state()[position], simulator.hold_action()
        for _ in range(10):
            simulator.step(action)
        np.testing.assert_allclose(simulator.state()[position], start, atol=tolerance)
