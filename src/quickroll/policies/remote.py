"""A policy behind a server that speaks openpi's protocol."""

import contextlib
import os
import queue
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from quickroll.core.decoding import decode
from quickroll.core.errors import QuickrollError, describe
from quickroll.core.policy import LoadContext, Policy, PolicySource, Turn
from quickroll.core.records import Array, Needs
from quickroll.core.settings import KEY_VARIABLE, MAX_PARALLEL, require_range, without_credentials
from quickroll.policies import openpi

MAX_REPLY_BYTES = 2**26


@dataclass(frozen=True)
class RemoteSettings:
    url: str = field(default="", repr=False)
    api_key: str | None = field(default=None, repr=False)
    n_action_steps: int = 5
    connections: int = 4
    timeout_s: float = 120
    reconnect_s: float = 60

    def __post_init__(self) -> None:
        try:
            parse_uri(self.url)
        except (InvalidURI, ValueError):
            raise QuickrollError("--policy.type=remote needs an address such as --policy.url=ws://HOST:8000.") from None
        require_range("--policy.n_action_steps", self.n_action_steps, 1, 10_000)
        require_range("--policy.connections", self.connections, 1, MAX_PARALLEL)
        require_range("--policy.timeout_s", self.timeout_s, 0.1, 86_400)
        require_range("--policy.reconnect_s", self.reconnect_s, 0, 86_400)


class RemoteSource(PolicySource):
    name = "remote"
    batches = False
    unverifiable = "its server does not say which weights it holds"

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._settings = decode(RemoteSettings, flags, "policy.")
        self._key = (self._settings.api_key or os.environ.get(KEY_VARIABLE, "")).strip()

    def experiment(self) -> dict[str, Any]:
        url = without_credentials(self._settings.url)
        return {"type": self.name, "url": url, "n_action_steps": self._settings.n_action_steps}

    def load(self, context: LoadContext) -> Policy:
        sample = context.sample()
        kind = str((context.benchmark.lerobot_flags() or {}).get("type"))
        has_state = "robot_state/eef/quat" in sample.state or (
            kind.startswith("libero") and "agent_pos" in sample.state
        )
        if len(sample.cameras) != 2 or not has_state:
            raise QuickrollError(
                "A remote policy gets openpi's LIBERO observation, so it needs --env.type=libero "
                "with both cameras and --env.obs_type=pixels_agent_pos."
            )
        policy = RemotePolicy(self._settings, self._key, tuple(sample.cameras))
        policy.check_connection()
        context.notify(f"Cameras: {' and '.join(sample.cameras)} → observation/image and observation/wrist_image")
        context.notify(f"n_action_steps: {self._settings.n_action_steps}")
        context.notify(
            "Warning: the server draws its own noise and holds its own weights. Episodes may not repeat exactly, "
            "and a resumed run cannot tell whether the model behind the address has changed."
        )
        return policy


class ServerError(Exception):
    pass


class RemotePolicy(Policy):
    def __init__(self, settings: RemoteSettings, key: str, cameras: tuple[str, ...]) -> None:
        super().__init__()
        self.needs = Needs(cameras=cameras)
        self.concurrency = settings.connections
        self.device = "remote"
        self._address = without_credentials(settings.url)
        self.path = f"on the server at {self._address}, over up to {settings.connections} connections"
        self._settings = settings
        self._key = key
        self._idle: queue.SimpleQueue[ClientConnection] = queue.SimpleQueue()

    def check_connection(self) -> None:
        try:
            self._idle.put(self._connect())
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from None

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        (turn,) = turns
        request = openpi.libero_request(turn.observations[-1], self.needs.cameras, turn.job.task.text)
        reply = self._exchange(openpi.pack(request))
        if isinstance(reply, str):
            raise ServerError(self._redact(reply.strip().rpartition("\n")[2]))
        actions = np.array(openpi.unpack(reply)["actions"], np.float64)
        if len(actions) < self._settings.n_action_steps:
            raise QuickrollError(f"The server plans {len(actions)} steps. Pass --policy.n_action_steps={len(actions)}.")
        return [actions[: self._settings.n_action_steps]]

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    def _exchange(self, request: bytes) -> bytes | str:
        """The server keeps no state, so a request can be sent again on a new connection."""
        first_failure = None
        while True:
            connection = None
            try:
                with contextlib.suppress(queue.Empty):
                    connection = self._idle.get_nowait()
                connection = connection or self._connect()
                connection.send(request)
                reply = connection.recv(self._settings.timeout_s)
            except (OSError, WebSocketException) as error:
                if connection:
                    connection.close()
                if first_failure and time.monotonic() - first_failure >= self._settings.reconnect_s:
                    raise self._unreachable(error) from None
                time.sleep(0.5 if first_failure else 0)
                first_failure = first_failure or time.monotonic()
            else:
                self._idle.put(connection)
                return reply

    def _connect(self) -> ClientConnection:
        connection = connect(
            self._settings.url,
            additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else None,
            compression=None,
            max_size=MAX_REPLY_BYTES,
            open_timeout=self._settings.timeout_s,
            close_timeout=1,
            ping_interval=None,  # openpi's server does not answer pings while it computes.
        ).__enter__()
        try:
            connection.recv(self._settings.timeout_s)  # Its metadata.
        except BaseException:
            connection.close()
            raise
        return connection

    def _unreachable(self, error: Exception) -> QuickrollError:
        refused = isinstance(error, InvalidStatus) and error.response.status_code in (401, 403)
        fix = f"Set its key in {KEY_VARIABLE}" if refused else "Start it, or raise --policy.timeout_s"
        return QuickrollError(
            f"The policy server at {self._address} does not answer ({self._redact(describe(error))}). "
            f"{fix}, then run the same command again."
        )

    def _redact(self, text: str) -> str:
        text = text.replace(self._settings.url, self._address)
        return text.replace(self._key, "***") if self._key else text
