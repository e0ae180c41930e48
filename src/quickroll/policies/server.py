"""The way to a policy server, whatever it speaks."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgpack
import numpy as np
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from quickroll.core.errors import CallError, QuickrollError, describe
from quickroll.core.limits import MAX_PARALLEL, require_range
from quickroll.core.records import Array
from quickroll.settings.options import KEY_VARIABLE, without_credentials

MAX_REPLY_BYTES = 2**26
LOST = (OSError, WebSocketException)


@dataclass(frozen=True)
class RemoteSettings:
    url: str = field(default="", repr=False)
    api_key: str | None = field(default=None, repr=False)
    protocol: Literal["openpi", "vla-eval", "vla_eval"] = "openpi"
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


class Server:
    def __init__(self, settings: RemoteSettings, key: str) -> None:
        self.settings, self._key = settings, key
        self.address = without_credentials(settings.url)

    def connect[T](self, greet: Callable[[ClientConnection], T]) -> tuple[ClientConnection, T]:
        connection = connect(
            self.settings.url,
            additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else None,
            compression=None,
            max_size=MAX_REPLY_BYTES,
            open_timeout=self.settings.timeout_s,
            close_timeout=1,
            ping_interval=None,  # A server does not answer pings while it computes.
        ).__enter__()
        try:
            return connection, greet(connection)
        except BaseException:
            connection.close()
            raise

    def at_once[T](self, attempt: Callable[[], T]) -> T:
        try:
            return attempt()
        except (*LOST, CallError) as error:
            raise self._unreachable(error) from None

    def patiently[T](self, attempt: Callable[[], T]) -> T:
        """Again and again while the server is away, for up to `reconnect_s`."""
        first_failure = None
        while True:
            try:
                return attempt()
            except LOST as error:
                if first_failure and time.monotonic() - first_failure >= self.settings.reconnect_s:
                    raise self._unreachable(error) from None
                time.sleep(0.5 if first_failure else 0)
                first_failure = first_failure or time.monotonic()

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
            f"({self._redact(describe(error))}). {fix}, then run the same command again."
        )

    def _redact(self, text: str) -> str:
        text = text.replace(self.settings.url, self.address)
        return text.replace(self._key, "***") if self._key else text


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
