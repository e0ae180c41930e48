"""Against a local server that speaks openpi's protocol, with openpi's own encoding."""

import socket
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from openpi_client import msgpack_numpy
from scipy.spatial.transform import Rotation
from websockets.sync.server import serve

import quickroll
from quickroll import QuickrollError
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.core.errors import CallError
from quickroll.core.policy import Turn
from quickroll.core.records import Job, Sample, Task
from quickroll.policies.remote import RemoteSource
from quickroll.policies.server import unpack
from tests.support.processes import cli
from tests.support.runs import contents, toy_run

KEY = "s3cret-k3y"
PLAN = np.linspace(-0.5, 0.5, 70).reshape(10, 7)


class Server:
    def __init__(self):
        self.requests, self.connections, self.mishaps = [], 0, []
        self.answer = lambda request: msgpack_numpy.packb({"actions": PLAN, "server_timing": {"ms": np.float32(1)}})
        self._server = serve(self._talk, "127.0.0.1", 0, process_request=self._admit, compression=None, max_size=None)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _admit(self, connection, request):
        return None if request.headers.get("Authorization") == f"Api-Key {KEY}" else connection.respond(401, "no")

    def _talk(self, connection):
        self.connections += 1
        connection.send(msgpack.packb({}))
        for frame in connection:
            mishap = self.mishaps.pop(0) if self.mishaps else None
            if mishap == "error":
                connection.send(f"Traceback\nValueError: bad {KEY}")
            if mishap == "stall":
                time.sleep(1.5)
            if mishap:
                connection.close(1011)
                return
            self.requests.append(request := msgpack_numpy.unpackb(frame))
            connection.send(self.answer(request))


@pytest.fixture
def server():
    server = Server()
    yield server
    server._server.shutdown()


def ask(url, key=KEY, **settings):
    frame = np.zeros((256, 256, 3), np.uint8)
    frame[:128, :128] = 255
    state = {
        "eef/pos": np.ones(3),
        "eef/quat": Rotation.from_rotvec([0.3, -2, 1]).as_quat(),
        "gripper/qpos": np.zeros(2),
    }
    observation = {"pixels/a": frame, "pixels/b": frame // 2} | {f"robot_state/{name}": state[name] for name in state}
    task = Task("t", "g", 0, "lift it", 9)
    sample = Sample(task, observation, dict.fromkeys(("pixels/a", "pixels/b"), frame.shape), 7, 20, [])
    context = SimpleNamespace(sample=lambda: sample, benchmark=Libero(), notify=print)
    policy = RemoteSource({"url": url, "api_key": key, **settings}, {}).load(context)
    try:
        return policy.act([Turn(Job(task, 0, 0), [observation])])[0]
    finally:
        policy.close()


def test_the_server_gets_openpis_libero_observation(server):
    np.testing.assert_array_equal(ask(server.url), PLAN[:5])
    (request,) = server.requests
    scene, wrist = request["observation/image"], request["observation/wrist_image"]
    assert (scene.shape, scene.dtype, request["prompt"]) == ((224, 224, 3), np.uint8, "lift it")
    assert (scene[0, 0, 0], scene[0, -1, 0], scene[-1, -1, 0], wrist[-1, -1, 0]) == (0, 0, 255, 127)
    np.testing.assert_allclose(request["observation/state"], [1, 1, 1, 0.3, -2, 1, 0, 0])


@pytest.mark.parametrize("mishap", ["drop", "stall"])
def test_a_lost_or_slow_request_is_sent_again(server, mishap):
    server.mishaps = [mishap]
    np.testing.assert_array_equal(ask(server.url, timeout_s=1), PLAN[:5])
    assert server.connections == 2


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
    server.mishaps = [None, "error"]
    policy = ["--policy.type=remote", f"--policy.url={server.url}", f"--policy.api_key={KEY}", "--policy.connections=2"]
    env = ["--env.type=libero", "--env.task=libero_spatial", "--env.task_ids=0", "--env.episode_length=7"]
    output = cli("eval", *policy, *env, "--eval.n_episodes=2", "--eval.workers=2", "--output_dir=out")
    for episode in quickroll.load("out").episodes:
        np.testing.assert_array_equal(episode.actions, [*PLAN[:5], *PLAN[:2]])
    assert server.requests[0]["prompt"].startswith("pick up the black bowl")
    assert "draws its own noise" in output
    assert KEY not in output
    assert not [path for path in Path("out").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_on_any_benchmark_it_equals_the_same_function_run_here(server):
    def plan(observation):
        brightness = observation["observation.images.view0"].mean() / 255
        return np.array([[brightness, -observation["observation.state"][1]]] * 5, np.float64)

    server.answer = lambda request: msgpack_numpy.packb({"actions": plan(request)})
    run = toy_run("there", {"type": "remote", "url": server.url, "api_key": KEY}, {"step_seconds": 0.01}, workers=4)
    assert contents(run) == contents(toy_run("here", plan))
    assert server.requests[0]["prompt"] == "push the point"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"\xc1", "cannot be read"),
        (msgpack.packb([1]), "not a map"),
        (msgpack.packb({"action": 1}), "no 'actions'"),
        (msgpack.packb({"actions": "left"}), "not numbers"),
        (msgpack.packb({"actions": [[1, 2], [3]]}), "inhomogeneous"),
        (msgpack_numpy.packb({"actions": PLAN}), r"shape \(10, 7\)"),
    ],
)
def test_a_server_that_answers_nonsense_stops_the_run_and_scores_nothing(server, reply, message):
    server.answer = lambda request: reply
    with pytest.raises(QuickrollError, match=message):
        toy_run("out", {"type": "remote", "url": server.url, "api_key": KEY}, use_async_envs=False)
    assert not quickroll.load("out").episodes
