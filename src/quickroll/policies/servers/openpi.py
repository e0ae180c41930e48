"""A server that speaks openpi's protocol: it keeps no state, and answers an observation with a plan."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from websockets.sync.client import ClientConnection

from quickroll.interfaces.errors import CallError, QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Array, Key, Needs
from quickroll.interfaces.runner import ActionRequest, LoadContext, PolicyRunner
from quickroll.interfaces.spaces import as_chunk
from quickroll.policies.servers.openpi_inputs import Inputs
from quickroll.policies.servers.server import LOST, Server, pack, unpack


class OpenpiPolicy(PolicyRunner):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__()
        sample, benchmark = context.sample(), context.benchmark
        self.needs = Needs(cameras=tuple(sample.cameras), every_camera=True)
        self._server = server
        self._inputs = Inputs(server.settings.inputs, rename_map, benchmark, sample)
        self._inputs.explain(context)
        context.notify(Notice(f"n_action_steps: {server.settings.n_action_steps}"))
        self._connections = Connections(server)
        self.borrowed.callback(self._connections.close)

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        (turn,) = turns
        request = pack(self._inputs.request(turn.observations[-1], turn.job.task.text), str.encode)
        if "actions" not in (message := unpack(self._exchange(request, turn.job.key))):
            raise CallError("the server's reply has no 'actions'")
        actions, steps = as_chunk(message["actions"], turn.action_space), self._server.settings.n_action_steps
        if len(actions) < steps:
            raise QuickrollError(f"The server plans {len(actions)} steps. Pass --policy.n_action_steps={len(actions)}.")
        return [actions[:steps].astype(np.float64)]

    def _exchange(self, request: bytes, episode: Key, is_resent: bool = False) -> bytes:
        connection = self._connections.take()
        try:
            connection.send(request)
            reply = connection.recv(self._server.settings.timeout_s)
        except LOST as error:
            connection.close()
            self._connections.close()  # The others may be dead too, without showing it.
            if isinstance(error, TimeoutError):
                raise self._server.unanswered(episode) from None
            self._server.note_loss()
            if is_resent:
                raise self._server.unanswered(episode, "closed the connection twice on the same observation") from None
            return self._exchange(request, episode, is_resent=True)
        self._server.note_answer()
        if isinstance(reply, str):
            connection.close()  # As openpi's server does after an error.
            raise self._server.error(reply)
        self._connections.give_back(connection)
        return reply


QUIET_SECONDS = 0.5
MOST_IDLE = 32
EXTRA_REPLY = (
    "The policy server sent a reply that no request had asked for. It was dropped, and from now on each request "
    "gets a new connection. Check that the server answers each observation once."
)


class Connections:
    """The connections to a server, kept so that no reply is taken for another request's.

    The protocol does not number its replies. If a server sent one too many and the connection were used again at once,
    every later request on it would get the reply to the one before. So a connection is used again only after it has
    been quiet for a while, and others carry the requests meanwhile.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._most_idle = MOST_IDLE if server.settings.connections > 1 else 1  # Some servers take only one client.
        self._is_trusted = True
        # Each with the time from which it may be used, the earliest first.
        self._idle: deque[tuple[float, ClientConnection]] = deque()
        server.keep_as_sentinel(server.when_loaded(self._connect))

    def take(self) -> ClientConnection:
        """Waits for a server that is away, and raises `QuickrollError` if it stays away."""
        while oldest := self._pop_due():
            ready, connection = oldest
            if self._is_quiet(connection) and ready <= time.monotonic() and self._is_trusted:
                return connection
            connection.close()
        return self._server.patiently(self._connect)

    def give_back(self, connection: ClientConnection) -> None:
        with self._lock:
            self._idle.append((time.monotonic() + QUIET_SECONDS, connection))

    def close(self) -> None:
        """Close those that are idle. Later requests get new ones."""
        with self._lock:
            idle, self._idle = self._idle, deque()
        for _, connection in idle:
            self._is_quiet(connection)
            connection.close()

    def _pop_due(self) -> tuple[float, ClientConnection] | None:
        """The oldest idle connection, if it has waited long enough or has to make room."""
        with self._lock:
            if self._idle and (self._idle[0][0] <= time.monotonic() or len(self._idle) >= self._most_idle):
                return self._idle.popleft()
            return None

    def _is_quiet(self, connection: ClientConnection) -> bool:
        try:
            connection.recv(timeout=0)
        except TimeoutError:
            return True
        except LOST:
            self._server.note_loss()
        else:
            self._is_trusted = False
            self._server.notify(Notice(EXTRA_REPLY, "fault"))
        return False

    def _connect(self) -> ClientConnection:
        """The server speaks first, with its metadata."""
        return self._server.connect(lambda connection: connection.recv(self._server.settings.timeout_s))[0]
