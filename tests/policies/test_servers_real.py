"""Against the projects' real servers and clients, around a model that hashes its input.

Each test takes the path of a clone from GROOT_CLONE, GROOT_ROBOCASA_CLONE, STARVLA_CLONE or VLLM_OMNI_CLONE, and skips
without it. Where the simulator is not LIBERO, both clients are shown the same made-up observations.
"""

import asyncio
import contextlib
import importlib
import os
import runpy
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from gymnasium import spaces
from openpi_client import image_tools
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from transforms3d.quaternions import mat2quat, quat2mat

from bench import groot, groot_loop
from bench.groot_loop import digest, plan_for
from quickroll import QuickrollError
from quickroll.benchmarks.robocasa.benchmark import RoboCasa
from quickroll.interfaces.observations import with_prompt
from quickroll.policies.servers import vllm_omni
from tests.support.policy_servers import Asker, Groot, made_up
from tests.support.processes import wait_for
from tests.support.runs import contents, evaluate_noting

EPISODES, STEPS = 4, 18
VLLM_PATH = "/v1/realtime/robot/openpi"


def clone(variable, monkeypatch, *absent):
    """Put a clone on the path. The `absent` packages are ones that it imports, and that the test does not reach."""
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a clone")
    monkeypatch.syspath_prepend(os.environ[variable])
    for name in absent:
        monkeypatch.setitem(sys.modules, name, MagicMock())
    return Path(os.environ[variable])


def on_libero(flags, workers, **env):
    env = {"type": "libero", "task": groot.SUITE, "task_ids": [groot.TASK_ID], "texture_colors": "installed"} | env
    options = {"n_episodes": EPISODES, "max_episode_steps": STEPS, "workers": workers, "output_dir": f"out{workers}"}
    return evaluate_noting({"type": "remote"} | flags, env, seed=groot.FIRST_SEED, **options)[0]


def taken(seen):
    hashes = sorted(seen)
    seen.clear()
    return hashes


@contextlib.contextmanager
def groots_server(embodiment, is_wrapped=True):
    """Gives the flags, GR00T's own client, and the rows that the server has had."""
    from gr00t.policy.server_client import PolicyClient

    seen = []
    server = groot_loop.make_server(embodiment, seen.append, is_wrapped)
    address = groot_loop.address_of(server)
    (serving := threading.Thread(target=server.run, daemon=True)).start()
    client = PolicyClient("127.0.0.1", int(address.rpartition(":")[2]))
    try:
        yield {"protocol": "groot", "url": address}, client, seen
    finally:
        client.kill_server()
        serving.join()
        for one in (client, server):  # The garbage collector would wait for ever on a context with an open socket.
            one.context.destroy(0)


@pytest.mark.usefixtures("libero_assets")
def test_groots_server_gets_what_its_own_loop_sends_on_libero_with_any_number_of_workers(monkeypatch, tmp_path):
    path = clone("GROOT_CLONE", monkeypatch)
    with groots_server("libero_sim") as (flags, _, seen):
        variables = os.environ | groot.environment(path) | groot.libero_config(tmp_path)
        subprocess.run(groot.their_command(flags["url"], EPISODES, STEPS, 1), env=variables, check=True)
        theirs = sorted(map(digest, seen))
        seen.clear()
        one = on_libero(flags, 1)
        assert sorted(map(digest, seen)) == theirs
        assert len(set(theirs)) == 3 * EPISODES
        assert contents(on_libero(flags, 4)) == contents(one)


def test_groots_server_gives_the_same_actions_with_or_without_its_wrapper(monkeypatch):
    clone("GROOT_CLONE", monkeypatch)
    chunks = []
    for is_wrapped in (True, False):
        with groots_server("libero_sim", is_wrapped) as (flags, *_), contextlib.closing(Asker(flags)) as ask:
            chunks.append(ask.policy.act([ask.turn(0), ask.turn(1)]))
    np.testing.assert_array_equal(*chunks)
    with groots_server("simpler_env_google") as (flags, *_), pytest.raises(QuickrollError, match="LIBERO_PANDA"):
        Asker(flags)


class MadeUpSimpler:
    """As SimplerEnv with the patch that GR00T needs, which takes the quaternion from a matrix."""

    observation_space = {"agent": spaces.Dict(eef_pos=spaces.Box(-9, 9, [8]))}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, [7])

    def __init__(self, text):
        self.actions, self.unwrapped = [], SimpleNamespace(get_language_instruction=lambda: text)

    def reset(self, **_):
        seen = made_up("simpler", len(self.actions))
        position, turn, opening = np.split(seen["agent_pos"].astype(np.float64), [3, 7])
        return {
            "image": seen["pixels/image"],
            "agent": {"eef_pos": np.r_[position, mat2quat(quat2mat(turn)), opening]},
        }, {}

    def step(self, action):
        self.actions.append(action)
        return self.reset()[0], 0, False, False, {}


@pytest.mark.parametrize(
    ("kind", "name", "width", "steps"), [("google", "GoogleFractalEnv", 320, 1), ("widowx", "WidowXBridgeEnv", 256, 4)]
)
def test_groots_client_on_simpler(monkeypatch, kind, name, width, steps):
    clone("GROOT_CLONE", monkeypatch, "simpler_env", "simpler_env.utils.env.observation_utils")
    import gymnasium
    from gr00t.eval.sim.SimplerEnv import simpler_env as theirs
    from gr00t.eval.sim.wrapper.multistep_wrapper import MultiStepWrapper

    # The state is equal only to rounding, so it is compared apart from the hash.
    monkeypatch.setattr(
        groot_loop, "plan_for", lambda row, steps: plan_for([row[key] for key in row if "state" not in key], steps)
    )
    with groots_server(f"simpler_env_{kind}") as (flags, client, seen), contextlib.closing(Asker(flags, kind)) as ask:
        inner, now = MadeUpSimpler(ask.task.text), np.array([0])
        monkeypatch.setattr(theirs, "simpler_env", SimpleNamespace(make=lambda name: inner))
        monkeypatch.setattr(theirs, "get_image_from_maniskill2_obs_dict", lambda env, observation: observation["image"])
        env = gymnasium.vector.SyncVectorEnv(
            [lambda: MultiStepWrapper(getattr(theirs, name)("", (256, width)), now, now, steps)]
        )
        observation, ours = env.reset()[0], []
        for step in range(0, 40, steps):
            observation = env.step(client.get_action(observation)[0])[0]
            ours.extend(ask(0, made_up(kind, step)))
            assert seen[-1].keys() == seen[-2].keys()
            for key, value in seen[-2].items():
                if key.startswith("state"):
                    np.testing.assert_allclose(seen[-1][key], value, atol=1e-6, strict=True)
                else:
                    assert digest(seen[-1][key]) == digest(value)
    np.testing.assert_array_equal(ours, inner.actions)


def test_groots_client_on_robocasa(monkeypatch):
    """N1.7 has no config for this robot, so the server is the stand-in, and names every key of GR00T's wrapper."""
    parts = "generic.joint_pos", "arm.osc", "gripper.simple_grip"
    absent = ["controllers", "controllers.composite.composite_controller", "models.grippers", "environments.base"]
    absent = [f"robosuite.{name}" for name in (*absent, *(f"controllers.parts.{part}" for part in parts))]
    clone("GROOT_ROBOCASA_CLONE", monkeypatch, "robosuite", *absent, "robocasa.environments.kitchen.kitchen")
    monkeypatch.setattr(RoboCasa, "versions", lambda self: {})
    from robocasa.models.robots import PandaOmronKeyConverter
    from robocasa.utils.gym_utils import GrootRoboCasaEnv

    generator, cameras = np.random.default_rng(0), PandaOmronKeyConverter.get_camera_config()[1]
    state = defaultdict(lambda: generator.random(3))
    PandaOmronKeyConverter.map_obs(state)
    frames = {camera: generator.integers(256, size=(512, 512, 3), dtype=np.uint8) for camera in cameras}
    raw = {key: np.float32(value) for key, value in state.items()} | {f"{name}_image": frames[name] for name in frames}
    theirs = GrootRoboCasaEnv.get_groot_observation(
        SimpleNamespace(key_converter=PandaOmronKeyConverter), raw | {"language": "open"}
    )
    sizes = {
        "end_effector_position": 3,
        "end_effector_rotation": 3,
        "gripper_close": 1,
        "base_motion": 4,
        "control_mode": 1,
    }
    plan = {f"action.{key}": generator.random((1, 16, size), np.float32) for key, size in sizes.items()}
    keys = {kind: [key.partition(".")[2] for key in theirs if key.startswith(kind)] for kind in ("video", "state")}
    example = with_prompt(dict(state) | {f"pixels/{name}": frames[name] for name in frames}, "open")
    with contextlib.closing(Groot(action=list(sizes), **keys)) as server:
        server.answer = lambda batch: [plan, {}]
        with contextlib.closing(Asker(server.flags, "", RoboCasa(task="OpenDrawer"), example, 12)) as ask:
            chunk = ask(0, example)
    assert digest(server.batches[0][0]) == digest(
        {key: one if isinstance(one, str) else one[None] for key, one in theirs.items()}
    )
    own = [PandaOmronKeyConverter.unmap_action({key: plan[key][0, step] for key in plan}) for step in range(8)]
    order = "right", "right_gripper", "base", "torso", "base_mode"
    np.testing.assert_array_equal(chunk, [np.hstack([one[f"robot0_{part}"] for part in order]) for one in own])


@contextlib.contextmanager
def starvlas_server(size=7):
    """Gives the flags, the port, and the hash of each example that the server has had, with the rest of its request."""
    from deployment.model_server.tools.websocket_policy_server import WebsocketPolicyServer

    seen = []

    def predict_action(examples, **others):
        seen.extend(digest([example, others]) for example in examples)
        return {"actions": np.stack([plan_for(example, 8, size) for example in examples])}

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    keys = ["franka", "oxe_bridge", "oxe_rt1"]
    said = {"action_chunk_size": 8, "available_unnorm_keys": keys, "default_unnorm_key": "franka"}
    server = WebsocketPolicyServer(SimpleNamespace(predict_action=predict_action), "127.0.0.1", port, metadata=said)
    loop = asyncio.new_event_loop()
    serving = loop.create_task(server.run())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield {"protocol": "starvla", "url": f"ws://127.0.0.1:{port}"}, port, seen
    finally:
        loop.call_soon_threadsafe(serving.cancel)


def starvlas(benchmark, name, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # Its scripts set the renderer and drop the proxies.
    return importlib.import_module(f"examples.simBenchmarks.{benchmark}.eval_files.{name}")


@pytest.mark.usefixtures("libero_assets")
def test_starvlas_server_gets_what_its_own_loop_sends_on_libero_with_any_number_of_workers(monkeypatch, tmp_path):
    clone("STARVLA_CLONE", monkeypatch)
    with starvlas_server() as (flags, port, seen):
        one = on_libero(flags, 1, task_ids=[0])
        ours = taken(seen)
        assert contents(on_libero(flags, 4, task_ids=[0])) == contents(one)
        seen.clear()
        config = groot.libero_config(tmp_path)["LIBERO_CONFIG_PATH"]
        monkeypatch.setattr("libero.libero.config_file", f"{config}/config.yaml")
        theirs, actions = starvlas("LIBERO", "eval_libero", monkeypatch), []
        step = theirs.OffScreenRenderEnv.step

        def step_and_stop_early(env, action):
            actions.append(action)
            return *step(env, action)[:2], len(actions) % (10 + STEPS) == 0, {}

        monkeypatch.setattr(theirs.OffScreenRenderEnv, "step", step_and_stop_early)
        theirs.eval_libero(
            theirs.Args(port=port, task_suite_name=groot.SUITE, num_trials_per_task=EPISODES, max_tasks=1)
        )
        assert taken(seen) == ours
    np.testing.assert_array_equal(
        [episode.actions for episode in one.episodes], np.reshape(actions, (EPISODES, -1, 7))[:, 10:]
    )


@pytest.mark.parametrize(("kind", "setup"), [("google", "google_robot"), ("widowx", "widowx_bridge")])
def test_starvlas_client_on_simpler(monkeypatch, kind, setup):
    clone("STARVLA_CLONE", monkeypatch)
    with starvlas_server() as (flags, port, seen), contextlib.closing(Asker(flags, kind)) as ask:
        make = starvlas("SimplerEnv", "model2simpler_interface", monkeypatch).ModelClient
        theirs, grippers = [make("", policy_setup=setup, host="127.0.0.1", port=port) for _ in range(2)], set()
        for step in range(40):
            frames, text = [made_up(kind, 2 * step + episode) for episode in range(2)], "a" if step < 30 else "b"
            turns = [ask.turn(i, with_prompt(frames[i], text), restart=step == 30) for i in range(2)]
            chunks, ours = ask.policy.answers(turns), taken(seen)
            for client, frame, (action,) in zip(theirs, frames, chunks, strict=True):
                own = client.step(frame["pixels/image"], text)[1]
                np.testing.assert_allclose(
                    action, np.r_[own["world_vector"], own["rot_axangle"], own["gripper"]], rtol=0, atol=1e-13
                )
                grippers.add(np.sign(action[6]) * (abs(action[6]) > 0.5))
            assert taken(seen) == ours
    assert grippers >= {-1, 1} or grippers > {0}


def test_starvlas_client_on_calvin(monkeypatch):
    clone("STARVLA_CLONE", monkeypatch, "hydra", "calvin_agent.evaluation.utils", "moviepy.editor")
    with starvlas_server() as (flags, port, seen), contextlib.closing(Asker(flags, "calvin")) as ask:
        theirs = starvlas("calvin", "eval_calvin", monkeypatch)
        make = theirs.ModelClient  # It no longer takes the path that this script passes.
        monkeypatch.setattr(theirs, "ModelClient", lambda policy_ckpt_path, **others: make(**others))
        client = theirs.CalvinPolicyClient("127.0.0.1", port)
        for call in range(2):
            frames = made_up("calvin", call)
            chunk, ours = ask(0, with_prompt(frames, "push")), taken(seen)
            nested = {"rgb_obs": {f"rgb_{name}": frames[f"pixels/{name}"] for name in ("static", "gripper")}}
            own = np.array([client.step(nested, "push") for _ in chunk])
            own[:, 6] = np.where(own[:, 6] > 0, 1, -1)  # As its loop does.
            np.testing.assert_array_equal(chunk, own, strict=True)
            assert taken(seen) == ours


def test_starvlas_client_on_robocasa365(monkeypatch):
    clone("STARVLA_CLONE", monkeypatch)
    from lerobot.sim.integrations.robocasa import convert_action

    frame, state = made_up("libero", 0)["pixels/image"], np.random.default_rng(0).random(16, np.float32)
    example, task = {"pixels/robot0_agentview_left": frame, "agent_pos": state}, SimpleNamespace(text="open", name="t")
    lerobots = SimpleNamespace(known_as="", lerobot_flags=lambda: {"type": "robocasa"}, tasks=lambda: [task])
    with starvlas_server(12) as (flags, port, seen), contextlib.closing(Asker(flags, "", lerobots, example, 12)) as ask:
        chunk, ours = ask(0, example), taken(seen)
        theirs = starvlas("Robocasa_365", "model2robocasa365_interface", monkeypatch)
        observation = dict(
            zip(theirs.STATE_KEY_ORDER, np.split(state[None, None], [3, 7, 10, 14], axis=2), strict=True)
        )
        observation |= {"video.robot0_agentview_left": frame[None, None], "annotation.human.task_description": ["open"]}
        own = theirs.PolicyWarper("", host="127.0.0.1", port=port).step(observation)["actions"]
        assert taken(seen) == ours
    np.testing.assert_equal(list(map(convert_action, chunk)), [{key: own[key][0, i] for key in own} for i in range(8)])


@contextlib.contextmanager
def vllm_omnis_server(path, idle_seconds=30):
    """Its real connection, before a model that keeps a hash of all that each session has shown it."""
    import uvicorn
    from starlette.applications import Starlette
    from starlette.routing import WebSocketRoute

    connection = runpy.run_path(path / "vllm_omni/entrypoints/openpi/connection.py")["RobotRealtimeConnection"]
    sessions, seen = {}, []

    async def infer(observation, session_id, reset):
        seen.append(digest({key: value for key, value in observation.items() if key != "session_id"}))
        sessions[session_id] = digest([seen[-1], None if reset else sessions[session_id]])
        return plan_for(sessions[session_id], 50, 32)

    said = {"image_resolution": [224, 224], "needs_session_id": True, "action_horizon": 50, "action_dim": 32}
    serving = SimpleNamespace(policy_server_config=SimpleNamespace(to_dict=lambda: said), infer=infer)

    async def endpoint(websocket):
        await connection(websocket, serving, idle_seconds).handle_connection()

    server = uvicorn.Server(uvicorn.Config(Starlette(routes=[WebSocketRoute(VLLM_PATH, endpoint)]), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        threading.Thread(target=server.run, args=[[listening]], daemon=True).start()
        wait_for(lambda: server.started)
        try:
            yield {"protocol": "vllm-omni", "url": f"ws://127.0.0.1:{listening.getsockname()[1]}"}, seen
        finally:
            server.should_exit = True


VLLMS_ENGINE = ("fastapi", "vllm.logger", "vllm_omni.entrypoints.openpi.serving")


def test_vllm_omnis_server_gets_what_its_example_client_sends_and_keeps_an_idle_session(monkeypatch):
    path = clone("VLLM_OMNI_CLONE", monkeypatch, *VLLMS_ENGINE)
    monkeypatch.setattr(vllm_omni, "KEEP_ALIVE_SECONDS", 0.1)
    with vllm_omnis_server(path, idle_seconds=2) as (flags, seen), contextlib.closing(Asker(flags)) as ask:
        chunks = [ask(0)]
        time.sleep(2.5)
        chunks += [ask(1), ask(0)]
        client, frames = WebsocketClientPolicy(flags["url"] + VLLM_PATH), made_up("libero", 0)
        request = {
            f"observation.images.{name}": image_tools.resize_with_pad(frames[f"pixels/{name}"][::-1, ::-1], 224, 224)
            for name in ("image", "image2")
        }
        state = ask.policy._request(ask.turn(0))["state"]
        own = [client.infer(request | {"state": state, "prompt": ask.task.text, "session_id": "s"}) for _ in range(2)]
        assert seen[0] == seen[-1]
        np.testing.assert_array_equal(chunks[::2], np.array(own)[:, :5, :7])
        with pytest.raises(QuickrollError, match=r"Pass --policy\.protocol=vllm-omni"):
            Asker({"url": flags["url"]})


@pytest.mark.usefixtures("libero_assets")
def test_a_model_with_state_behind_vllm_omni_plays_the_same_with_any_number_of_workers(monkeypatch):
    with vllm_omnis_server(clone("VLLM_OMNI_CLONE", monkeypatch, *VLLMS_ENGINE)) as (flags, _):
        one, four = (on_libero(flags, workers, observation_height=64, observation_width=64) for workers in (1, 4))
    assert len(one.episodes) == EPISODES
    assert contents(one) == contents(four)
