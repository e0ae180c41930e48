"""Small stand-ins for the servers of GR00T, starVLA and vLLM-omni, on loopback, and made-up episodes to send them."""

import contextlib
import io
import threading

import msgpack
import numpy as np
import zmq
from openpi_client import msgpack_numpy
from scipy.spatial.transform import Rotation
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from bench.groot_loop import plan_for, rows
from quickroll.benchmarks.calvin.benchmark import Calvin
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.simpler.benchmark import Simpler
from quickroll.interfaces.records import EnvSpec, Job
from quickroll.interfaces.runner import ActionRequest, LoadContext
from quickroll.policies.servers.remote import RemoteSource
from tests.support.runs import Notes

AXES = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]
LANGUAGE = "annotation.human.action.task_description"


class Groot:
    """`answer` takes a batch's rows. It gives the reply, or None for silence."""

    def __init__(self, npy=False, token=None, **keys):
        self.keys = {"video": ["image", "wrist_image"], "state": AXES, "action": AXES, "language": [LANGUAGE]} | keys
        self.steps, self.batches, self._npy, self._token, self._port = {}, [], npy, token, "*"
        self.start()
        self.flags = {"protocol": "groot", "url": f"tcp://127.0.0.1:{self._port}"}

    def start(self):
        context, self._closed = zmq.Context(), threading.Event()
        socket = context.socket(zmq.ROUTER)
        socket.bind(f"tcp://127.0.0.1:{self._port}")
        self._port = socket.last_endpoint.decode().rpartition(":")[2]
        self._thread = threading.Thread(target=self._serve, args=[context, socket], daemon=True)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()

    def answer(self, batch):
        plans = np.stack(list(map(plan_for, batch)))
        return [{f"action.{key}": plans[..., [place]] for place, key in enumerate(AXES)}, {}]

    def _serve(self, context, socket):
        while not self._closed.is_set():
            if socket.poll(10):
                *route, frame = socket.recv_multipart()
                if (reply := self._reply(msgpack.unpackb(frame, object_hook=self._decode))) is not None:
                    frame = reply if isinstance(reply, bytes) else msgpack.packb(reply, default=self._encode)
                    socket.send_multipart([*route, frame])
        context.destroy(0)

    def _reply(self, request):
        if request.get("api_token") != self._token:
            return {"error": "Unauthorized: Invalid API token"}
        if request["endpoint"] == "get_modality_config":
            mark = "__ModalityConfig_class__" if self._npy else "__ModalityConfig__"
            return {
                kind: {mark: True, "as_json": {"modality_keys": keys, "delta_indices": self.steps.get(kind, [0])}}
                for kind, keys in self.keys.items()
            }
        if request["endpoint"] != "get_action":
            return {}
        self.batches.append(rows(request["data"]["observation"]))
        return self.answer(self.batches[-1])

    def _encode(self, array):
        np.save(file := io.BytesIO(), array)
        if self._npy:
            return {"__ndarray_class__": True, "as_npy": file.getvalue()}
        return {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}

    def _decode(self, fields):
        if self._npy:
            return np.load(io.BytesIO(fields["as_npy"])) if "as_npy" in fields else fields
        return np.frombuffer(fields[b"data"], fields[b"type"]).reshape(fields[b"shape"]) if b"nd" in fields else fields


class WebSocketServer:
    """As it is, it speaks openpi's protocol."""

    protocol, greeting, path, idle_seconds = "openpi", {}, None, None

    def __init__(self, **greeting):
        self.greeting, self.requests = self.greeting | greeting, []
        self._server = serve(self._talk, "127.0.0.1", 0, process_request=self._admit, compression=None, max_size=None)
        self.flags = {"protocol": self.protocol, "url": f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"}
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()

    def _admit(self, connection, request):
        return None if self.path in (None, request.path) else connection.respond(403, "")

    def _talk(self, connection):
        with contextlib.suppress(ConnectionClosed, TimeoutError):
            if self.protocol != "vla-eval":
                connection.send(msgpack.packb(self.greeting))
            while True:
                if frame := connection.recv(self.idle_seconds):
                    self.requests.append(request := msgpack_numpy.unpackb(frame))
                    self.connection = connection
                    connection.send(msgpack_numpy.packb(self.answer(request)))

    def answer(self, request):
        return {"actions": plan_for(request)}


class VlaEval(WebSocketServer):
    protocol = "vla-eval"

    def answer(self, request):
        return request | {"payload": {}}


class StarVla(WebSocketServer):
    protocol, greeting = "starvla", {"action_chunk_size": 8, "available_unnorm_keys": ["franka"]}

    def answer(self, request):
        plans = [plan_for(example, self.greeting["action_chunk_size"]) for example in request.get("examples", ())]
        return {"ok": True, "data": {"actions": np.array(plans)}}


class VllmOmni(WebSocketServer):
    protocol, path = "vllm-omni", "/v1/realtime/robot/openpi"
    greeting = {"needs_session_id": False, "image_resolution": [224, 224], "action_dim": 32}  # noqa: RUF012

    def answer(self, request):
        plan = plan_for({key: value for key, value in request.items() if key != "session_id"}, size=32)
        if "action_keys" in self.greeting:
            return {key: plan[None, :, [place]] for place, key in enumerate(AXES)}
        return plan


def made_up(kind, seed):
    """An observation of the benchmark, of random numbers."""
    generator = np.random.default_rng(seed)
    position, turn = generator.normal(size=3), Rotation.random(random_state=seed).as_quat()
    if kind == "libero":
        cameras = {"image": (256, 256), "image2": (256, 256)}
        state = {"eef/pos": position, "eef/quat": turn, "gripper/qpos": generator.random(2)}
        state = {f"robot_state/{key}": value for key, value in state.items()}
    elif kind == "calvin":
        cameras, state = {"static": (200, 200), "gripper": (84, 84)}, {"agent_pos": generator.random(15)}
    else:
        cameras, state = {"image": (480, 640)}, {"agent_pos": np.float32([*position, *turn, generator.random()])}
    return {
        f"pixels/{key}": generator.integers(256, size=(*size, 3), dtype=np.uint8) for key, size in cameras.items()
    } | state


BENCHMARKS = {
    "libero": Libero(task_ids=[0]),
    "calvin": Calvin(task="0"),
    "widowx": Simpler(task="carrot"),
    "google": Simpler(task="vm_coke_can"),
}


class Asker:
    """A loaded remote policy. Each number is an episode, whose memory it keeps."""

    def __init__(self, flags, kind="libero", benchmark=None, example=None, size=7, rename_map=None, **context):
        benchmark, example = benchmark or BENCHMARKS[kind], example or made_up(kind, 0)
        self.kind, self.task, self.notes, self.memories, self._size = kind, benchmark.tasks()[0], Notes(), {}, size
        cameras = {key: value.shape for key, value in example.items() if key.startswith("pixels")}
        state = {key: value for key, value in example.items() if key not in cameras}
        sample = EnvSpec(self.task, state, cameras, size, 20, [])
        context = LoadContext(benchmark, lambda: sample, 1, self.notes.notice, **context)
        self.policy = RemoteSource(flags, rename_map or {}).load(context)

    def turn(self, episode, *observations, restart=False):
        memory = self.memories.setdefault(episode, {})
        seen = observations or [made_up(self.kind, episode)]
        return ActionRequest(Job(self.task, episode, episode), seen, memory, restart, {"shape": [self._size]})

    def __call__(self, episode=0, *observations):
        return self.policy.act([self.turn(episode, *observations)])[0]

    def close(self):
        self.policy.close()
