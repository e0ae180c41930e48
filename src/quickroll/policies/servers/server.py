"""The way to a policy server, whatever it speaks."""

import contextlib
import ipaddress
import math
import socket
import ssl
import struct
import time
from collections.abc import Callable, Mapping
from typing import Any

from websockets.exceptions import (
    ConnectionClosed,
    InvalidMessage,
    InvalidProxy,
    InvalidProxyStatus,
    InvalidStatus,
    WebSocketException,
)
from websockets.frames import CloseCode
from websockets.protocol import State
from websockets.sync.client import ClientConnection, connect

from quickroll.interfaces.errors import CallError, LostError, QuickrollError, describe
from quickroll.interfaces.notices import Notice, Notify, condition
from quickroll.interfaces.records import Key
from quickroll.policies.servers.encoding import MAX_REPLY_BYTES, TOO_LARGE, pack, unpack
from quickroll.policies.servers.settings import VLLM_PATH, RemoteSettings
from quickroll.policies.servers.zeromq import ZmqConnection
from quickroll.settings.options import KEY_VARIABLE, without_credentials

type Connection = ClientConnection | ZmqConnection

HELLO = {"harness_version": "quickroll", "protocol_version": 1}  # A client of vla-eval speaks first, with this.
LOST = (OSError, WebSocketException)
LOADING_SECONDS = 600  # How long a server is waited for at the start of a run, unless `reconnect_s` is given,
RECONNECT_SECONDS = 60  # and how long in the middle of one.
RETRY_SECONDS = 0.5
SILENT_SECONDS = 2
PROBE_SECONDS = 1
KEEP_ALIVE_SECONDS = 20  # Gateways close a connection that is idle for long.
SILENT_EPISODES = 3  # If this many get no answer, and no other does meanwhile, the server is at fault.
SELF_DESCRIBING = ("groot", "starvla", "vllm-omni")  # Their greetings depend only on the model that they hold.
AGAIN = "Then run the command again, with --resume=true to keep any episodes that its folder holds."


class NoGreetingError(ConnectionError):
    """The server took the connection and said nothing, as one of the other protocol does."""


class Server:
    """It may be used from several threads.

    A server that was restarted may hold other weights. So one connection is only kept open, as a sentinel: while that
    lasts, the process behind the address is the same, and any other connection that is lost can be made again.
    """

    def __init__(self, settings: RemoteSettings, key: str, notify: Notify, may_restart: bool = False) -> None:
        self.settings, self.key, self.notify, self._may_restart = settings, key, notify, may_restart
        self.patience = settings.timeout_s  # For a connection and its greeting.
        self._sentinel: Connection | None = None
        self.address = without_credentials(settings.url)
        self._was_lost = False
        self._first_said: dict[Any, str] | None = None
        self._unanswered: list[Key] = []  # The episodes of each request that got no answer, since the last that did.

    def connect[T](self, greet: Callable[[Connection], T]) -> tuple[Connection, T]:
        if self.settings.protocol == "groot":
            connection: Connection = ZmqConnection(*self.settings.host_and_port(), self.patience)
        else:
            connection = self._websocket(self.settings.websocket_url(), self.patience)
        try:
            greeting = greet(connection)
            if self.settings.protocol in SELF_DESCRIBING and isinstance(greeting, Mapping):
                self._require_same_model(greeting)
            self._require_same_process()
            return connection, greeting
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise NoGreetingError(f"it sent no greeting in {self.patience:g} s") from None
            raise

    def _websocket(self, url: str, timeout: float) -> ClientConnection:
        scheme = "Bearer" if self.settings.protocol == "vllm-omni" else "Api-Key"
        connection = connect(
            url,
            additional_headers={"Authorization": f"{scheme} {self.key}"} if self.key else None,
            proxy=None if is_this_machine(self.settings.host_and_port()[0]) else True,
            compression=None,
            max_size=MAX_REPLY_BYTES,
            open_timeout=timeout,
            close_timeout=1,
            ping_interval=None if self._sentinel else KEEP_ALIVE_SECONDS,
            ping_timeout=None,  # A server does not answer pings while it computes.
        ).__enter__()
        # Sending has no timeout of its own, and blocks once a server that hangs has stopped reading.
        limit = struct.pack("ll", math.ceil(self.settings.timeout_s), 0)
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
        return connection

    def require_its_protocol(self) -> None:
        """Ask the address in each protocol's way, and refuse it if it answers in another than the user named."""
        if (spoken := self._spoken()) and spoken != self.settings.protocol:
            host, port = self.settings.host_and_port()
            flags = f"--policy.protocol={spoken}"
            if "groot" in (spoken, self.settings.protocol):
                flags += f" --policy.url={'tcp' if spoken == 'groot' else 'ws'}://{host}:{port}"
            raise QuickrollError(
                f"The policy server at {self.address} speaks {spoken}'s protocol, and not {self.settings.protocol}'s. "
                f"Pass {flags}."
            )

    def _spoken(self) -> str | None:
        for path in ("/" if self.settings.protocol == "vllm-omni" else None, VLLM_PATH):
            url = self.settings.websocket_url(path)
            with contextlib.suppress(*LOST, CallError), self._websocket(url, PROBE_SECONDS) as connection:
                try:
                    greeting = unpack(connection.recv(PROBE_SECONDS))
                except TimeoutError:
                    connection.send(pack({"type": "hello", "payload": HELLO, "seq": 1, "timestamp": time.time()}))
                    return "vla-eval" if str(unpack(connection.recv(PROBE_SECONDS)).get("type")) == "hello" else None
                # Only vLLM-omni minds the path.
                return "starvla" if is_starvlas(greeting) else "vllm-omni" if path == VLLM_PATH else "openpi"
        with contextlib.suppress(*LOST):
            ZmqConnection(*self.settings.host_and_port(), PROBE_SECONDS).close()
            return "groot"
        return None

    def keep_as_sentinel(self, connection: Connection) -> None:
        """With only one connection allowed there is none, and any loss may have been a restart."""
        if self.settings.connections == 1:
            connection.close()
        else:
            self._sentinel = connection

    def _require_same_model(self, greeting: Mapping[Any, Any]) -> None:
        """--resume=true vouches for a server only as long as the server does not say otherwise."""
        said = {key: repr(value) for key, value in greeting.items()}
        self._first_said = first = said if self._first_said is None else self._first_said
        if changed := sorted({str(key) for key, _ in said.items() ^ first.items()}):
            raise QuickrollError(
                f"The policy server at {self.address} now holds another model, since what it says of its "
                f"{', '.join(changed)[:200]} has changed. The finished episodes are stored. Serve the first model "
                "again and continue with --resume=true, or score this one in another --output_dir."
            )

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
            if isinstance(self._sentinel, ZmqConnection):
                self._sentinel.send(pack({"endpoint": "ping"}))
                return not self._sentinel.recv(self.settings.timeout_s)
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

        def attempt(patience: float) -> T:
            self.patience = patience
            try:
                return connect()
            except (*LOST, CallError) as error:
                if _may_speak_another(error):
                    self.require_its_protocol()
                raise
            finally:
                self.patience = self.settings.timeout_s

        def connect_or_say_why_not() -> T:
            """A server of another protocol may stay silent, and so does one that opens its port before it loads."""
            if self.settings.timeout_s > SILENT_SECONDS:
                with contextlib.suppress(TimeoutError, NoGreetingError):
                    return attempt(SILENT_SECONDS)
                text = f"Waiting for the policy server at {self.address} to answer. It may be loading its model."
                self.notify(Notice(text))
            return attempt(self.settings.timeout_s)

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

    def unanswered(self, episodes: list[Key], what_it_did: str = "") -> Exception:
        """The error for a request that got no answer. It ends the episode's attempt, or the run if none gets any.

        A stall catches every request that is under way, so the run stops only when a second attempt has failed too.
        """
        what_it_did = what_it_did or f"did not answer within {self.settings.timeout_s:g} s (--policy.timeout_s)"
        self._unanswered.extend(episodes)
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
        refused |= isinstance(error, CallError) and str(error).startswith("Unauthorized")  # As GR00T's server says.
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
        return text.replace(self.key, "***") if self.key else text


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


def _may_speak_another(error: Exception) -> bool:
    """Whether something took the connection, and then did not behave as the protocol says."""
    if isinstance(error, InvalidStatus):
        return error.response.status_code in (403, 404)
    return isinstance(error, CallError | TimeoutError | NoGreetingError | InvalidMessage | ConnectionResetError)


def is_starvlas(greeting: Mapping[str, Any]) -> bool:
    return "action_chunk_size" in greeting and "available_unnorm_keys" in greeting


def require_small(error: Exception) -> None:
    """A connection that was closed over a reply's size is no lost one."""
    if isinstance(error, ConnectionClosed) and error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
        raise CallError(TOO_LARGE) from None
