"""Requests to a server that keeps no state, so that any connection can carry any, and a lost one is sent again."""

import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence

from quickroll.interfaces.errors import CallError, is_out_of_memory
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Array
from quickroll.interfaces.runner import USUAL_ROWS, ActionRequest, LoadContext, PolicyRunner
from quickroll.policies.servers.server import LOST, Connection, Server, require_small

QUIET_SECONDS = 0.5
MOST_IDLE = 32
EXTRA_REPLY = (
    "The policy server sent a reply that no request had asked for. It was dropped, and from now on each request "
    "gets a new connection. Check that the server answers each observation once."
)


class Connections[T]:
    """The connections to a server, kept so that no reply is taken for another request's.

    The protocol does not number its replies. If a server sent one too many and the connection were used again at once,
    every later request on it would get the reply to the one before. So a connection is used again only after it has
    been quiet for a while, and others carry the requests meanwhile.
    """

    def __init__(self, server: Server, greet: Callable[[Connection], T]) -> None:
        """`greet` is called on each new connection, and returns what the server says of itself."""
        self._server, self._greet = server, greet
        self._quiet = 0 if server.settings.protocol == "groot" else QUIET_SECONDS  # ZeroMQ pairs replies itself.
        self._lock = threading.Lock()
        self._most_idle = 1 if server.settings.connections == 1 else MOST_IDLE  # Some servers take only one client.
        self._is_trusted = True
        # Each with the time from which it may be used, the earliest first.
        self._idle: deque[tuple[float, Connection]] = deque()
        first, self.greeting = server.when_loaded(self._connect)
        server.keep_as_sentinel(first)

    def exchange(self, request: bytes, turns: Sequence[ActionRequest], is_resent: bool = False) -> bytes:
        connection, episodes = self._take(), [turn.job.key for turn in turns]
        try:
            connection.send(request)
            reply = connection.recv(self._server.settings.timeout_s)
        except CallError:
            connection.close()
            raise
        except LOST as error:
            connection.close()
            require_small(error)
            self.close()  # The others may be dead too, without showing it.
            if isinstance(error, TimeoutError):
                raise self._server.unanswered(episodes) from None
            self._server.note_loss()
            if is_resent:
                raise self._server.unanswered(episodes, "closed the connection twice on the same observation") from None
            return self.exchange(request, turns, is_resent=True)
        self._server.note_answer()
        if isinstance(reply, str):
            connection.close()  # As openpi's server does after an error.
            raise self._server.error(reply)
        with self._lock:
            self._idle.append((time.monotonic() + self._quiet, connection))
        return reply

    def _take(self) -> Connection:
        """Waits for a server that is away, and raises `QuickrollError` if it stays away."""
        while oldest := self._pop_due():
            ready, connection = oldest
            if self._is_quiet(connection) and ready <= time.monotonic() and self._is_trusted:
                return connection
            connection.close()
        return self._server.patiently(self._connect)[0]

    def close(self) -> None:
        """Close those that are idle. Later requests get new ones."""
        with self._lock:
            idle, self._idle = self._idle, deque()
        for _, connection in idle:
            self._is_quiet(connection)
            connection.close()

    def _pop_due(self) -> tuple[float, Connection] | None:
        """The oldest idle connection, if it has waited long enough or has to make room."""
        with self._lock:
            if self._idle and (self._idle[0][0] <= time.monotonic() or len(self._idle) >= self._most_idle):
                return self._idle.popleft()
            return None

    def _is_quiet(self, connection: Connection) -> bool:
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

    def _connect(self) -> tuple[Connection, T]:
        return self._server.connect(self._greet)


class BatchedPolicy(PolicyRunner):
    """A server that answers one request at a time, so that only batches add speed."""

    def __init__(self, context: LoadContext) -> None:
        super().__init__()
        self.batch_size = context.batch_size or USUAL_ROWS
        self._notify = context.notify

    @abstractmethod
    def chunks(self, turns: Sequence[ActionRequest]) -> list[Array]:
        """As `act`."""

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        try:
            return self.chunks(turns)
        except CallError as error:
            if is_out_of_memory(error) and len(turns) > 1:
                self.batch_size = len(turns) // 2
                self._notify(
                    Notice(f"The server ran out of memory, so it now gets batches of {self.batch_size}.", "speed")
                )
            raise
