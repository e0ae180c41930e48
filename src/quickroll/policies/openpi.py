"""A server that speaks openpi's protocol: it keeps no state, and answers an observation with a plan."""

import queue
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from websockets.sync.client import ClientConnection

from quickroll.core.errors import CallError, QuickrollError
from quickroll.core.notices import Notice
from quickroll.core.observations import prompt_of
from quickroll.core.policy import LoadContext, Policy, Turn
from quickroll.core.records import Array, Needs, Observation
from quickroll.guest.inside.actions import as_chunk
from quickroll.policies.plain_data import LIBERO_ROTATION, axis_angle, gives_raw_libero, is_libero, named
from quickroll.policies.server import LOST, Server, pack, unpack

IMAGE_SIZE = 224


class OpenpiPolicy(Policy):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__()
        sample = context.sample()
        self.needs = Needs(cameras=tuple(sample.cameras))
        self._server, self._rename_map, self._action_size = server, rename_map, sample.action_size
        self._is_raw_libero = gives_raw_libero(context.benchmark, sample)
        has_state = LIBERO_ROTATION in sample.state or (is_libero(context.benchmark) and "agent_pos" in sample.state)
        self._as_openpis_libero = has_state and len(sample.cameras) == 2
        self._idle: queue.SimpleQueue[ClientConnection] = queue.SimpleQueue()
        self._idle.put(server.at_once(self._connect))
        blank = {key: np.zeros(shape, np.uint8) for key, shape in sample.cameras.items()}
        context.notify(Notice(f"The server gets {', '.join(self._request(blank | sample.state, ''))}."))
        context.notify(Notice(f"n_action_steps: {server.settings.n_action_steps}"))

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        (turn,) = turns
        request = pack(self._request(turn.observations[-1], turn.job.task.text), str.encode)
        reply = self._server.patiently(lambda: self._exchange(request))
        if isinstance(reply, str):
            raise self._server.error(reply)
        if "actions" not in (message := unpack(reply)):
            raise CallError("the server's reply has no 'actions'")
        actions, steps = as_chunk(message["actions"], self._action_size), self._server.settings.n_action_steps
        if len(actions) < steps:
            raise QuickrollError(f"The server plans {len(actions)} steps. Pass --policy.n_action_steps={len(actions)}.")
        return [actions[:steps].astype(np.float64)]

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()
        super().close()

    def _request(self, observation: Observation, text: str) -> dict[str, Any]:
        if self._as_openpis_libero:
            return libero_request(observation, self.needs.cameras, prompt_of(observation, text))
        request = named(observation, text, self._is_raw_libero, self._rename_map)
        request["prompt"] = request.pop("task")
        return request

    def _exchange(self, request: bytes) -> bytes | str:
        try:
            connection = self._idle.get_nowait()
        except queue.Empty:
            connection = self._connect()
        try:
            connection.send(request)
            reply = connection.recv(self._server.settings.timeout_s)
        except LOST:
            connection.close()
            raise
        self._idle.put(connection)
        return reply

    def _connect(self) -> ClientConnection:
        """The server speaks first, with its metadata."""
        return self._server.connect(lambda connection: connection.recv(self._server.settings.timeout_s))[0]


def libero_request(observation: Observation, cameras: tuple[str, ...], prompt: str) -> dict[str, Any]:
    if "agent_pos" in observation:  # LeRobot's own environment has turned the frames and built the state.
        state, frames = [observation["agent_pos"]], [observation[camera] for camera in cameras]
    else:
        state = [
            observation["robot_state/eef/pos"],
            axis_angle(observation[LIBERO_ROTATION]),
            observation["robot_state/gripper/qpos"],
        ]
        frames = [observation[camera][::-1, ::-1] for camera in cameras]
    scene, wrist = map(resize_with_padding, frames)
    return {
        "observation/image": scene,
        "observation/wrist_image": wrist,
        "observation/state": np.concatenate(state),
        "prompt": prompt,
    }


def resize_with_padding(frame: Array) -> Array:
    height, width, _ = frame.shape
    scale = max(height, width) / IMAGE_SIZE
    resized = Image.fromarray(frame).resize((int(width / scale), int(height / scale)), Image.Resampling.BILINEAR)
    canvas = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE))
    canvas.paste(resized, ((IMAGE_SIZE - resized.width) // 2, (IMAGE_SIZE - resized.height) // 2))
    return np.asarray(canvas)
