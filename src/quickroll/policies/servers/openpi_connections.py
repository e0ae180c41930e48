"""The connections to an openpi server, kept so that no reply is taken for another request's.

The protocol does not number its replies. If a server sent one too many and the connection were used again at once,
every later request on it would get the reply to the one before. So a connection is used again only after it has
been quiet for a while, and others carry the requests meanwhile.
"""

import threading
import time
from collections import deque

from websockets.sync.client import ClientConnection

from quickroll.core.notices import Notice
from quickroll.policies.servers.server import LOST, Server

QUIET_SECONDS = 0.5
MOST_IDLE = 32
EXTRA_REPLY = (
    "The policy server sent a reply that no request had asked for. It was dropped, and from now on each request "
    "gets a new connection. Check that the server answers each observation once."
)


class Connections:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._most_idle = MOST_IDLE if server.settings.connections > 1 else 1  # Some servers take only one client.
        self._is_trusted = True
        # Each with the time from which it may be used, the earliest first.
        self._idle: deque[tuple[float, ClientConnection]] = deque()
        server.keep_as_witness(server.when_loaded(self._connect))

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
