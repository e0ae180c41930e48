"""The way to a policy server, whatever it speaks."""

import ipaddress
import math
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgpack
import numpy as np
from websockets.exceptions import InvalidProxy, InvalidProxyStatus, InvalidStatus, InvalidURI, WebSocketException
from websockets.protocol import State
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from quickroll.interfaces.errors import MAX_PARALLEL, CallError, LostError, QuickrollError, describe, require_range
from quickroll.interfaces.notices import Notice, Notify, condition
from quickroll.interfaces.records import Array, Key
from quickroll.settings.options import KEY_VARIABLE, without_credentials

MAX_REPLY_BYTES = 2**26
LOST = (OSError, WebSocketException)
LOADING_SECONDS = 600  # How long a server is waited for at the start of a run, unless `reconnect_s` is given,
RECONNECT_SECONDS = 60  # and how long in the middle of one.
RETRY_SECONDS = 0.5
SILENT_SECONDS = 3
KEEP_ALIVE_SECONDS = 20  # Gateways close a connection that is idle for long.
SILENT_EPISODES = 3  # If this many get no answer, and no other does meanwhile, the server is at fault.
AGAIN = "Then run the command again, with --resume=true to keep any episodes that its folder holds."


class NoGreetingError(ConnectionError):
    """The server took the connection and said nothing, as one of the other protocol does."""


@dataclass(frozen=True)
class RemoteSettings:
    url: str = field(default="", repr=False)
    api_key: str | None = field(default=None, repr=False)
    protocol: Literal["openpi", "vla-eval"] = "openpi"
    inputs: Literal["libero", "aloha", "lerobot"] | None = None
    n_action_steps: int = 5
    connections: int = 4
    timeout_s: float = 120
    reconnect_s: float | None = None

    def __post_init__(self) -> None:
        try:
            parse_uri(self.url)
        except (InvalidURI, ValueError):
            raise QuickrollError("--policy.type=remote needs an address such as --policy.url=ws://HOST:8000.") from None
        require_range("--policy.n_action_steps", self.n_action_steps, 1, 10_000)
        require_range("--policy.connections", self.connections, 1, MAX_PARALLEL)
        require_range("--policy.timeout_s", self.timeout_s, 0.1, 86_400)
        require_range("--policy.reconnect_s", self.reconnect_s or 0, 0, 86_400)


class Server:
    """It may be used from several threads.

    A server that was restarted may hold other weights. So one connection is only kept open, as a sentinel: while that
    lasts, the process behind the address is the same, and any other connection that is lost can be made again.
    """

    def __init__(self, settings: RemoteSettings, key: str, notify: Notify, may_restart: bool = False) -> None:
        self.settings, self._key, self.notify, self._may_restart = settings, key, notify, may_restart
        self._sentinel: ClientConnection | None = None
        self.address = without_credentials(settings.url)
        self._was_lost = False
        self._unanswered: list[Key] = []  # The episode of each request that got no answer, since the last that did.

    def connect[T](self, greet: Callable[[ClientConnection], T]) -> tuple[ClientConnection, T]:
        connection = connect(
            self.settings.url,
            additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else None,
            proxy=None if is_this_machine(parse_uri(self.settings.url).host) else True,
            compression=None,
            max_size=MAX_REPLY_BYTES,
            open_timeout=self.settings.timeout_s,
            close_timeout=1,
            ping_interval=None if self._sentinel else KEEP_ALIVE_SECONDS,
            ping_timeout=None,  # A server does not answer pings while it computes.
        ).__enter__()
        try:
            # Sending has no timeout of its own, and blocks once a server that hangs has stopped reading.
            limit = struct.pack("ll", math.ceil(self.settings.timeout_s), 0)
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
            greeting = greet(connection)
            self._require_same_process()
            return connection, greeting
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise NoGreetingError(f"it sent no greeting in {self.settings.timeout_s:g} s") from None
            raise

    def keep_as_sentinel(self, connection: ClientConnection) -> None:
        """With only one connection allowed there is none, and any loss may have been a restart."""
        if self.settings.connections > 1:
            self._sentinel = connection
        else:
            connection.close()

    def _require_same_process(self) -> None:
        if not self._may_be_another():
            return
        if not self._may_restart:
            raise QuickrollError(
                f"The policy server at {self.address} went away during the run, and may have come back with other "
                "weights. The finished episodes are stored. If it holds the same model, continue with --resume=true, "
                "which also lets a run go on through a restart. Otherwise start again with --overwrite=true."
            )
        text = "The policy server went away during the run, and --resume=true took it for the same model afterwards."
        self.notify(condition(text, "reuse"))

    def _may_be_another(self) -> bool:
        if self._sentinel is None:
            return self._was_lost
        try:  # A machine that has been rebooted shows that only once something is sent to it.
            has_answered = self._sentinel.ping(ack_on_close=True).wait(self.settings.timeout_s)
        except LOST:
            return True
        return not has_answered or self._sentinel.state is not State.OPEN

    def close(self) -> None:
        if self._sentinel:
            self._sentinel.close()

    def when_loaded[T](self, connect: Callable[[], T]) -> T:
        """Make a run's first connection. Only what a server that is still loading would cause is waited out."""
        seconds = LOADING_SECONDS if self.settings.reconnect_s is None else self.settings.reconnect_s
        silent = Notice(f"Waiting for the policy server at {self.address} to answer. It may be loading its model.")

        def connect_or_say_why_not() -> T:
            """A server that opens its port before it loads makes this attempt hang, and not fail."""
            timer = threading.Timer(SILENT_SECONDS, self.notify, [silent])
            timer.start()
            try:
                return connect()
            finally:
                timer.cancel()

        try:
            return self._retrying(connect_or_say_why_not, seconds, _may_be_loading)
        except CallError as error:
            raise self._unreachable(error) from None

    def patiently[T](self, connect: Callable[[], T]) -> T:
        """Connect in the middle of a run, waiting for a server that is away."""

        def is_away(error: Exception) -> bool:
            self.note_loss()
            return True

        seconds = RECONNECT_SECONDS if self.settings.reconnect_s is None else self.settings.reconnect_s
        return self._retrying(connect, seconds, is_away)

    def _retrying[T](self, connect: Callable[[], T], seconds: float, is_passing: Callable[[Exception], bool]) -> T:
        deadline = None
        while True:
            try:
                return connect()
            except LOST as error:
                if not is_passing(error) or not seconds or (deadline and time.monotonic() >= deadline):
                    raise self._unreachable(error) from None
                if deadline is None:
                    deadline = time.monotonic() + seconds
                    self.notify(
                        Notice(
                            f"Waiting up to {seconds:g} s for the policy server at {self.address}, which may be "
                            f"loading its model ({self._redact(describe(error))}). --policy.reconnect_s sets how long."
                        )
                    )
            time.sleep(RETRY_SECONDS)

    def note_loss(self) -> None:
        self._was_lost = True

    def note_answer(self) -> None:
        self._unanswered = []

    def unanswered(self, episode: Key, what_it_did: str = "") -> Exception:
        """The error for a request that got no answer. It ends the episode's attempt, or the run if none gets any.

        A stall catches every request that is under way, so the run stops only when a second attempt has failed too.
        """
        what_it_did = what_it_did or f"did not answer within {self.settings.timeout_s:g} s (--policy.timeout_s)"
        self._unanswered.append(episode)
        silent = list(self._unanswered)
        if len(silent) > len(set(silent)) >= SILENT_EPISODES:
            return QuickrollError(
                f"The policy server at {self.address} takes connections but answers no observation: it {what_it_did}, "
                f"in {len(silent)} attempts in a row. Look at its log and restart it. {AGAIN}"
            )
        return LostError(f"the server {self._redact(what_it_did)}")

    def error(self, text: str) -> CallError:
        """The last line of what it said."""
        return CallError(self._redact(text.strip().rpartition("\n")[2])[:500])

    def _unreachable(self, error: Exception) -> QuickrollError:
        refused = isinstance(error, InvalidStatus) and error.response.status_code in (401, 403)
        fix = (
            f"Set its key in {KEY_VARIABLE}"
            if refused
            else "Start it, raise --policy.timeout_s or mend --policy.protocol"
        )
        return QuickrollError(
            f"The policy server at {self.address} does not answer as one of {self.settings.protocol}'s "
            f"({self._redact(describe(error))}). {fix}. {AGAIN}"
        )

    def _redact(self, text: str) -> str:
        text = text.replace(self.settings.url, self.address)
        return text.replace(self._key, "***") if self._key else text


def is_this_machine(host: str) -> bool:
    """A proxy would look for such a server on its own machine. openpi's examples connect to 0.0.0.0."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _may_be_loading(error: Exception) -> bool:
    """A wrong name, certificate, key or protocol will not pass. A gateway answers 5xx for a server that is not up."""
    if isinstance(error, InvalidStatus | InvalidProxyStatus):
        return error.response.status_code >= 500
    return not isinstance(error, socket.gaierror | ssl.SSLError | InvalidProxy | NoGreetingError)


def pack(message: Any, key: Callable[[str], str | bytes]) -> bytes:
    """The protocols differ in whether the keys of an array's map are text or bytes."""

    def encode(array: Array) -> dict[str | bytes, Any]:
        fields = {"__ndarray__": True, "data": array.tobytes(), "dtype": array.dtype.str, "shape": array.shape}
        return {key(name): value for name, value in fields.items()}

    return bytes(msgpack.packb(message, default=encode))


def unpack(frame: bytes | str) -> dict[str, Any]:
    """Raises `CallError` for all but a map of plain data."""

    def decode(received: dict[Any, Any]) -> Any:
        fields = {name.decode() if isinstance(name, bytes) else name: value for name, value in received.items()}
        if "__ndarray__" not in fields and "__npgeneric__" not in fields:
            return received
        if (dtype := np.dtype(fields["dtype"])).kind not in "biufSU":
            raise ValueError(f"an array of type {dtype} is not plain data")
        if "__npgeneric__" in fields:
            return dtype.type(fields["data"])
        return np.frombuffer(fields["data"], dtype).reshape(fields["shape"])

    try:
        message = msgpack.unpackb(frame, object_hook=decode, strict_map_key=False)
    except Exception as error:
        raise CallError(f"the server's reply cannot be read ({describe(error)[:200]})") from None
    if not isinstance(message, dict):
        raise CallError(f"the server's reply is not a map, but of type {type(message).__name__}")
    return message
