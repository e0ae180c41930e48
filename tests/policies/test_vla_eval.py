"""Against a real server made from vla-eval's package."""

import json
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

import quickroll
from bench.standins import ROOT
from quickroll import QuickrollError
from quickroll.policies.servers.vla_eval import libero_flags
from tests.support.processes import stored, wait_for
from tests.support.runs import evaluate_noting, toy_run


@pytest.fixture
def serve(launch):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def start(action_size=2, **parameters):
        program = [sys.executable, ROOT / "tests/support/vla_eval_server.py"]
        start.process = launch(port, action_size, json.dumps(parameters), program=program)
        wait_for(listens)
        return start.flags

    start.flags = {"type": "remote", "protocol": "vla-eval", "url": f"ws://127.0.0.1:{port}"}
    return start


def served():
    return [json.loads(line) for line in Path("served.jsonl").read_text().splitlines()]


def assert_each_got_its_own(run, complete=True):
    assert run.complete == complete
    for episode in run.episodes:
        expected = [[episode.index / 100, step / 100] for step in range(len(episode.actions))]
        np.testing.assert_allclose(episode.actions[:, :2], expected, atol=1e-6)


def test_episodes_side_by_side_each_get_their_own_chunks(serve):
    assert_each_got_its_own(toy_run("out", serve(), {"step_seconds": 0.02}, workers=3))
    wait_for(lambda: sum("ended" in entry for entry in served()) == 12)
    calls = [entry for entry in served() if "images" in entry]
    assert (len(calls), max(call["together"] for call in calls) > 1) == (12 * 4, True)
    assert (calls[0]["images"], calls[0]["text"], len(calls[0]["states"])) == (
        {"view0": [48, 48, 3]},
        "push the point",
        2,
    )
    assert {entry["result"]["steps"] for entry in served() if "ended" in entry} == {12}


def test_a_server_that_dies_costs_no_episode_and_mixes_none(serve, launch):
    policy = [f"--policy.{name}={value}" for name, value in serve.flags.items()]
    flags = ["eval", *policy, "--env.type=toy", "--env.step_seconds=0.03", "--eval.n_episodes=8", "--output_dir=out"]
    command = launch(*flags, "--eval.video=none")
    wait_for(lambda: "Waiting up to 600 s for the policy server" in command.output())
    serve()
    wait_for(lambda: stored("out"))
    serve.process.kill()
    serve.process.wait()
    calls = len(served())
    serve()
    assert command.wait() == 2, command.output()
    assert "may have come back with other weights" in command.output()
    assert len(served()) == calls

    before = len(stored("out"))
    command = launch(*flags, "--eval.video=none", "--resume=true")
    wait_for(lambda: len(stored("out")) > before)
    serve.process.kill()
    serve.process.wait()
    serve()
    assert command.wait() == 0, command.output()
    assert_each_got_its_own(quickroll.load("out"))
    assert "took it for the same model" in command.output()

    command = launch(*flags, "--eval.n_episodes=30", "--policy.reconnect_s=1", "--resume=true")
    wait_for(lambda: len(stored("out")) > 16)
    serve.process.kill()
    assert command.wait() == 2
    assert "does not answer" in command.output()
    assert "Traceback" not in command.output()


def test_a_server_that_comes_back_as_another_model_stops_the_run(serve, launch):
    policy = [f"--policy.{name}={value}" for name, value in serve().items()]
    command = launch("eval", *policy, "--env.type=toy", "--env.step_seconds=0.03", "--output_dir=out", "--resume=true")
    wait_for(lambda: stored("out"))
    serve.process.kill()
    serve.process.wait()
    serve(send_state=True)
    assert command.wait() == 2
    assert "holds another model" in command.output()


def test_a_missing_reply_costs_an_attempt_and_an_extra_one_is_an_error(serve):
    policy = serve() | {"timeout_s": 2, "reconnect_s": 0}
    for mishap, errors in (("mute", 0), ("echo", 1)):
        Path(mishap).touch()
        run, _ = evaluate_noting(policy, {"type": "toy"}, n_episodes=2, use_async_envs=False)
        assert (len(run.episodes), len(run.errors), Path(mishap).exists()) == (4 - errors, errors, False)
        assert_each_got_its_own(run, complete=not errors)


@pytest.mark.parametrize(
    ("wishes", "flags"),
    [
        ({}, {"protocol": "openpi"}),
        ({"seed": 0}, {"protocol": "openvla"}),
        (
            {"seed": 0, "env_seed": 3, "max_steps": 800},
            {"protocol": "openpi", "fixture_seed": 3, "episode_length": 800},
        ),
    ],
)
def test_its_wishes_give_liberos_flags(wishes, flags):
    assert libero_flags(wishes) == flags


def test_mistakes_are_named(serve):
    policy = serve(action_size=5)
    with pytest.raises(QuickrollError, match=r"shape \(5,\)"):
        toy_run("out", policy)
    Path("broken").touch()
    with pytest.raises(QuickrollError, match="the model broke"):
        toy_run("out", policy)
    with pytest.raises(QuickrollError, match=r"--policy\.protocol"):
        toy_run("out", policy | {"protocol": "openpi", "timeout_s": 0.3})
    with pytest.raises(QuickrollError, match="its own chunks"):
        toy_run("out", policy | {"n_action_steps": 3})


@pytest.mark.usefixtures("libero_assets")
def test_on_libero_it_gets_what_it_asks_for(serve):
    policy = serve(action_size=7, send_state=True, absolute_action=True, env_seed=0)
    env = {"type": "libero", "task": "libero_goal", "task_ids": [7], "episode_length": 3}
    env |= {"observation_height": 32, "observation_width": 32}
    with pytest.raises(QuickrollError, match="control_mode=absolute"):
        evaluate_noting(policy, env, n_episodes=1)
    run, notes = evaluate_noting(policy, env | {"control_mode": "absolute"}, n_episodes=1)
    assert_each_got_its_own(run)
    assert run.episodes[0].actions[:, -1].tolist() == [1, 1, 1]
    call = served()[0]
    assert (call["images"], call["text"]) == ({"agentview": [32, 32, 3]}, "turn on the stove")
    assert len(call["states"]) == len(call["controller_states"]) == 8
    assert run.settings["env.protocol"] == "openvla"
    assert "as --env.protocol=openvla does, so that is the default here" in notes


@pytest.mark.usefixtures("libero_assets")
def test_on_libero_each_camera_keeps_its_name_in_any_order(serve):
    policy, options = serve(action_size=7, send_wrist_image=True), {"n_episodes": 1, "use_async_envs": False}
    env = {"type": "libero", "task": "libero_goal", "task_ids": [7], "episode_length": 1}
    env |= {"observation_height": 32, "observation_width": 32}
    for cameras in ("agentview_image,robot0_eye_in_hand_image", "robot0_eye_in_hand_image,agentview_image"):
        evaluate_noting(policy, env | {"camera_name": cameras}, **options)
    usual, other = [entry["sums"] for entry in served() if "sums" in entry]
    assert usual == other
    assert usual["agentview"] != usual["wrist"]
