"""Against a local server that speaks openpi's protocol, with openpi's own encoding."""

import contextlib
import os
import socket
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import msgpack
import numpy as np
import pytest
from openpi_client import image_tools, msgpack_numpy
from scipy.spatial.transform import Rotation
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import quickroll
from bench.standins import Toy
from quickroll import QuickrollError
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.interfaces.errors import CallError
from quickroll.interfaces.records import EnvSpec, Job, Task
from quickroll.interfaces.runner import ActionRequest, LoadContext
from quickroll.policies.servers import connections
from quickroll.policies.servers.encoding import unpack
from quickroll.policies.servers.remote import RemoteSource
from quickroll.policies.servers.server import is_this_machine
from tests.support.processes import cli
from tests.support.runs import Notes, contents, evaluate_noting, toy_run

KEY = "s3cret-k3y"
PLAN = np.linspace(-0.5, 0.5, 70).reshape(10, 7)


class Server:
    """It takes its port at once, and listens only from `start` on."""

    def __init__(self):
        self.requests, self.connections, self.mishaps = [], 0, []
        self.answer = lambda request: msgpack_numpy.packb({"actions": PLAN, "server_timing": {"ms": np.float32(1)}})
        self.refusal = None  # An HTTP status.
        self._open, self._server, self.port = [], None, 0
        self._bind()
        self.url = f"ws://127.0.0.1:{self.port}"
        self.flags = {"type": "remote", "url": self.url, "api_key": KEY}

    def _bind(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", self.port))
        self.port = self._socket.getsockname()[1]

    def start(self):
        self._socket.listen()
        self._server = serve(
            self._talk, sock=self._socket, process_request=self._admit, compression=None, max_size=None
        )
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        """As if its process had been killed."""
        self._socket.shutdown(socket.SHUT_RDWR)
        while self._open:
            with contextlib.suppress(OSError):
                self._open.pop().socket.shutdown(socket.SHUT_RDWR)
        self.close()
        self._bind()

    def close(self):
        if server := self._server:
            self._server = None
            server.shutdown()
        self._socket.close()

    def _admit(self, connection, request):
        status = self.refusal or (None if request.headers.get("Authorization") == f"Api-Key {KEY}" else 401)
        return status and connection.respond(status, "no")

    def _talk(self, connection):
        self.connections += 1
        self._open.append(connection)
        with contextlib.suppress(ConnectionClosed):
            connection.send(msgpack.packb({}))
            for frame in connection:
                mishap = self.mishaps.pop(0) if self.mishaps else None
                if mishap == "error":
                    connection.send(f"Traceback\nValueError: bad {KEY}")
                if mishap in ("error", "drop"):
                    connection.close(1011)
                    return
                self.requests.append(request := msgpack_numpy.unpackb(frame))
                if (reply := self.answer(request)) is not None:
                    connection.send(reply)
                if mishap == "late echo":
                    time.sleep(0.02)
                if mishap in ("echo", "late echo"):
                    connection.send(reply)


@pytest.fixture
def loading_server():
    with contextlib.closing(Server()) as server:
        yield server


@pytest.fixture
def server(loading_server):
    loading_server.start()
    return loading_server


def libero_observation():
    frame = np.zeros((256, 256, 3), np.uint8)
    frame[:128, :128] = 255
    frames = {"image": frame, "image2": frame // 2}
    state = {
        "eef/pos": np.ones(3),
        "eef/quat": Rotation.from_rotvec([0.3, -2, 1]).as_quat(),
        "gripper/qpos": np.zeros(2),
    }
    return {f"pixels/{name}": frames[name] for name in frames}, {f"robot_state/{name}": state[name] for name in state}


@contextlib.contextmanager
def asking(url, key=KEY, rename_map=None, notify=print, resume=False, **settings):
    """Gives a function that asks for the chunk of a made-up LIBERO observation."""
    frames, state = libero_observation()
    task = Task("t", "g", 0, "lift it", 9)
    sample = EnvSpec(task, state, {camera: frame.shape for camera, frame in frames.items()}, 7, 20, [])
    context = LoadContext(Libero(), lambda: sample, 1, notify, batch_size=1, resume=resume)
    source = RemoteSource({"url": url, "api_key": key, **settings}, rename_map or {})
    with contextlib.closing(source.load(context)) as policy:
        yield lambda: policy.act([ActionRequest(Job(task, 0, 0), [frames | state], action_space={"shape": [7]})])[0]


def ask(url, **settings):
    with asking(url, **settings) as ask_once:
        return ask_once()


def toy_plan(observation):
    brightness = observation["observation.images.view0"].mean() / 255
    return np.array([[brightness, -observation["observation.state"][1]]] * 5, np.float64)


def toy_answer(request):
    return msgpack_numpy.packb({"actions": toy_plan(request)})


def toy_run_noting(server, output_dir="there", flags=None, **options):
    options = {"n_episodes": 6, "workers": 2} | options
    return evaluate_noting(server.flags | (flags or {}), {"type": "toy"}, output_dir=output_dir, **options)


def test_the_server_gets_openpis_libero_observation(server):
    np.testing.assert_array_equal(ask(server.url), PLAN[:5])
    (request,) = server.requests
    scene, wrist = request["observation/image"], request["observation/wrist_image"]
    assert (scene.shape, scene.dtype, request["prompt"]) == ((224, 224, 3), np.uint8, "lift it")
    assert (scene[0, 0, 0], scene[0, -1, 0], scene[-1, -1, 0], wrist[-1, -1, 0]) == (0, 0, 255, 127)
    np.testing.assert_allclose(request["observation/state"], [1, 1, 1, 0.3, -2, 1, 0, 0])


def test_a_lost_request_is_sent_again_but_not_for_ever(server):
    server.mishaps = ["drop"]
    np.testing.assert_array_equal(ask(server.url), PLAN[:5])
    assert server.connections == 3  # With the one that shows that the server is still the same.
    server.mishaps = ["drop"] * 2
    with pytest.raises(CallError, match="closed the connection twice"):
        ask(server.url)


def test_errors_name_the_cause_and_never_the_key(server):
    server.mishaps = ["error"]
    with pytest.raises(CallError, match=r"^ValueError: bad \*\*\*$"):
        ask(server.url)
    with pytest.raises(QuickrollError, match="OPENPI_API_KEY"):
        ask(server.url, key="wrong", reconnect_s=0)
    with socket.socket() as unused, pytest.raises(QuickrollError, match="does not answer"):
        unused.bind(("127.0.0.1", 0))
        ask(f"ws://127.0.0.1:{unused.getsockname()[1]}", reconnect_s=0)


def test_an_array_of_objects_is_refused():
    with pytest.raises(CallError, match="not plain data"):
        unpack(msgpack.packb({b"__ndarray__": True, b"data": bytes(8), b"dtype": "|O", b"shape": [1]}))


@pytest.mark.usefixtures("libero_assets")
def test_libero_runs_against_the_server_and_the_key_is_kept_nowhere(server):
    policy = ["--policy.type=remote", f"--policy.url={server.url}", f"--policy.api_key={KEY}", "--policy.connections=2"]
    env = ["--env.type=libero", "--env.task=libero_spatial", "--env.task_ids=0", "--env.episode_length=7"]
    output = cli("eval", *policy, *env, "--eval.n_episodes=2", "--eval.workers=2", "--output_dir=out")
    for episode in quickroll.load("out").episodes:
        np.testing.assert_array_equal(episode.actions, [*PLAN[:5], *PLAN[:2]])
    assert server.requests[0]["prompt"].startswith("pick up the black bowl")
    assert "draws its own noise" in output
    assert "as --env.protocol=openpi does, so that is the default here" in output
    assert "departs from --env.protocol=openpi by --env.episode_length=7" in output
    assert quickroll.load("out").settings["env.observation_height"] == 256
    assert KEY not in output
    assert not [path for path in Path("out").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_on_any_benchmark_it_equals_the_same_function_run_here(server):
    server.answer = toy_answer
    run = toy_run("there", {"type": "remote", "url": server.url, "api_key": KEY}, {"step_seconds": 0.01}, workers=4)
    assert contents(run) == contents(toy_run("here", toy_plan))
    assert server.requests[0]["prompt"] == "push the point"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"\xc1", "cannot be read"),
        (msgpack.packb([1]), "not a map"),
        (msgpack.packb({"action": 1}), "no 'actions'"),
        (msgpack.packb({"actions": "left"}), "not numbers"),
        (msgpack.packb({"actions": [[1, 2], [3]]}), "2 things of different shapes"),
        (msgpack_numpy.packb({"actions": PLAN}), r"shape \(10, 7\)"),
    ],
)
def test_a_server_that_answers_nonsense_stops_the_run_and_scores_nothing(server, reply, message):
    server.answer = lambda request: reply
    with pytest.raises(QuickrollError, match=message):
        toy_run("out", {"type": "remote", "url": server.url, "api_key": KEY}, use_async_envs=False)
    assert not quickroll.load("out").episodes


@pytest.mark.usefixtures("libero_assets")
def test_the_order_and_the_names_of_the_cameras_change_no_request(server):
    env = {"type": "libero", "protocol": "openpi", "task": "libero_goal", "task_ids": [7]}
    env |= {"observation_height": 32, "observation_width": 32}
    other_order = {"camera_name": "robot0_eye_in_hand_image,agentview_image"}
    other_names = {"camera_name_mapping": {"agentview_image": "image2", "robot0_eye_in_hand_image": "image"}}
    for flags in ({}, other_order, other_names):
        _, notes = evaluate_noting(server.flags, env | flags, n_episodes=1, max_episode_steps=1, use_async_envs=False)
        assert "and this run does not" not in notes
    np.testing.assert_equal(server.requests[1:], server.requests[:1] * 2)


def test_on_libero_the_keys_can_be_renamed_by_openpis_names_or_lerobots(server):
    notes = Notes()
    ask(server.url)
    renamed = {"observation/image": "front", "observation.images.image2": "hand", "prompt": "text"}
    ask(server.url, rename_map=renamed, notify=notes.notice)
    usual, changed = server.requests
    assert list(changed) == ["front", "hand", "observation/state", "text"]
    np.testing.assert_equal(list(changed.values()), list(usual.values()))
    assert "as --env.protocol=openpi does, and this run does not" in notes
    with pytest.raises(QuickrollError, match="no effect on nothing,"):
        ask(server.url, rename_map={"nothing": "x"})
    with pytest.raises(QuickrollError, match="two inputs the name prompt"):
        ask(server.url, rename_map={"observation.state": "prompt"})


def test_on_libero_a_server_can_get_what_a_function_gets(server):
    ask(server.url, inputs="lerobot")
    assert server.requests[0]["observation.images.image"].shape == (256, 256, 3)
    with pytest.raises(QuickrollError, match="needs ALOHA's"):
        ask(server.url, inputs="aloha")


def test_on_aloha_the_server_can_get_what_openpis_client_sends(server):
    server.answer = lambda request: msgpack_numpy.packb({"actions": np.zeros((50, 14))})
    env, options = {"type": "aloha", "episode_length": 1}, {"n_episodes": 1, "use_async_envs": False}
    _, notes = evaluate_noting(server.flags, env, **options)
    assert "--policy.inputs=aloha" in notes
    _, notes = evaluate_noting(server.flags | {"inputs": "aloha"}, env, **options)
    assert "n_action_steps: 10" in notes
    renamed = {"observation.images.top": "cam_low"}
    evaluate_noting(server.flags | {"inputs": "aloha"}, env | {"instruction": "go"}, rename_map=renamed, **options)

    plain, theirs, changed = server.requests
    image = image_tools.resize_with_pad(plain["observation.images.top"], 224, 224).transpose(2, 0, 1)
    assert (list(theirs), theirs["state"].dtype) == (["images", "state"], np.float64)
    np.testing.assert_equal(theirs["images"], {"cam_high": image})
    np.testing.assert_array_equal(theirs["state"].astype(np.float32), plain["observation.state"])
    np.testing.assert_equal(changed, {"images": {"cam_low": image}, "state": theirs["state"], "prompt": "go"})


@pytest.mark.parametrize(("mishap", "connections"), [("echo", 4), ("late echo", 4), ("echo", 1)])
def test_an_extra_reply_changes_no_episode(server, mishap, connections):
    server.answer, server.mishaps = toy_answer, [None, None, mishap]
    run, notes = toy_run_noting(server, flags={"connections": connections}, use_async_envs=False)
    assert contents(run) == contents(toy_run("here", toy_plan, use_async_envs=False))
    assert "a reply that no request had asked for" in notes or connections == 1  # Its connection may be closed first.


def test_connections_that_have_been_quiet_are_used_again(server, monkeypatch):
    monkeypatch.setattr(connections, "QUIET_SECONDS", 0)
    with asking(server.url) as ask_once:
        for _ in range(5):
            ask_once()
    assert (server.connections, len(server.requests)) == (2, 5)


@pytest.mark.parametrize("connections", [1, 4])
@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("resume", [True, False])
def test_a_restart_stops_the_run_unless_the_user_vouches_for_the_model(server, at_once, resume, connections):
    notices = []

    def notify(notice):
        notices.append(notice)
        if notice.text.startswith("Waiting"):
            server.start()

    with asking(server.url, notify=notify, resume=resume, connections=connections) as ask_once:
        ask_once()
        server.stop()
        if at_once:
            server.start()
        with contextlib.nullcontext() if resume else pytest.raises(QuickrollError, match="with --resume=true"):
            ask_once()
    assert len(server.requests) == 1 + resume
    assert any((notice.severity, notice.kind) == ("condition", "reuse") for notice in notices) == resume


def test_an_error_of_the_server_is_not_retried_and_is_no_restart(server):
    server.answer, server.mishaps = toy_answer, [None, "error"]
    run, _ = toy_run_noting(server, use_async_envs=False, workers=1)
    assert (len(run.episodes), len(run.errors)) == (11, 1)


def test_the_server_gets_each_tasks_own_cameras_in_any_order(server, monkeypatch):
    usual = Toy.simulator
    monkeypatch.setattr(Toy, "simulator", lambda self, task: usual(replace(self, cameras=1 + (task.name == "b")), task))
    server.answer = toy_answer
    for order in ("a,b", "b,a"):
        server.requests.clear()
        evaluate_noting(server.flags, {"type": "toy", "task": order}, n_episodes=1, use_async_envs=False)
        assert {sum("images" in key for key in request) for request in server.requests} == {1, 2}


@pytest.mark.parametrize("times", [1, 3])
def test_an_observation_that_is_never_answered_costs_only_its_attempt(server, times):
    ignored = []

    def answer(request):
        state = request["observation.state"].tobytes()
        if len(server.requests) > 4 and len(ignored) < times and ignored[:1] in ([], [state]):
            return ignored.append(state)
        return toy_answer(request)

    server.answer = answer
    flags = [f"--policy.{name}={value}" for name, value in server.flags.items()]
    flags += ["--policy.timeout_s=1", "--policy.reconnect_s=0", "--eval.use_async_envs=false", "--eval.video=none"]
    output = cli(
        "eval", *flags, "--env.type=toy", "--eval.n_episodes=6", "--output_dir=out", status=0 if times == 1 else 3
    )
    ours, expected = contents("out"), contents(toy_run("here", toy_plan, use_async_envs=False))
    assert (len(ignored), len(ours), ours.items() <= expected.items()) == (times, 12 if times == 1 else 11, True)
    assert times == 1 or "did not answer within 1 s" in output


@pytest.mark.parametrize(("fate", "message"), [("gone", "does not answer as"), ("mute", "answers no observation")])
def test_a_server_that_is_gone_or_answers_nothing_stops_the_run(server, fate, message):
    def answer(request):
        if len(server.requests) <= 8:
            return toy_answer(request)
        if fate == "gone":
            threading.Thread(target=server.stop).start()
        return None

    server.answer = answer
    with pytest.raises(QuickrollError, match=message):
        toy_run_noting(server, flags={"timeout_s": 0.3, "reconnect_s": 0}, use_async_envs=False)
    assert quickroll.load("there").episodes


@pytest.mark.parametrize("meanwhile", ["refuses", "hangs", "has a gateway"])
def test_a_server_that_is_still_loading_is_waited_for(loading_server, monkeypatch, meanwhile):
    server, notes = loading_server, Notes()
    if meanwhile == "hangs":
        monkeypatch.setattr("quickroll.policies.servers.server.SILENT_SECONDS", 0.1)
        server._socket.listen()
    if meanwhile == "has a gateway":
        server.refusal = 503
        server.start()

    def notify(notice):
        notes.notice(notice)
        if notice.text.startswith("Waiting"):
            server.refusal = None if server.refusal else server.start()

    np.testing.assert_array_equal(ask(server.url, notify=notify), PLAN[:5])
    assert "may be loading its model" in notes
    assert "was lost" not in notes


def test_a_wrong_key_is_not_waited_for(server):
    notes = Notes()
    with pytest.raises(QuickrollError, match="OPENPI_API_KEY"):
        ask(server.url, key="wrong", notify=notes.notice, reconnect_s=5)
    assert "Waiting" not in notes


def test_a_proxy_is_used_for_other_machines_only(server, monkeypatch):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            self.send_error(403)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        try:
            for host in ("127.0.0.1", "LocalHost"):
                np.testing.assert_array_equal(ask(f"ws://{host}:{server.port}", reconnect_s=0), PLAN[:5])
            with pytest.raises(QuickrollError, match="proxy"):
                ask("ws://policy.invalid:8000", reconnect_s=0)
        finally:
            proxy.shutdown()
    assert asked == ["policy.invalid:8000"]
    assert all(map(is_this_machine, ["::1", "0.0.0.0", "127.0.1.1"]))
    assert not any(map(is_this_machine, ["10.0.0.1", "localhost.example"]))
