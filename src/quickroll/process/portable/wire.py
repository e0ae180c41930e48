"""Messages between quickroll and a guest: JSON, followed by the bytes of its arrays. Nothing is pickled."""

from __future__ import annotations

import contextlib
import json
import socket
import struct
from typing import Any

import numpy as np

ARRAY = "#array"
BUFFER_BYTES = 2**22
LENGTH = struct.Struct("<Q")


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        with contextlib.suppress(OSError):  # A system may allow less.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)

    def send(self, message: Any) -> None:
        arrays = []

        def encode(value: Any) -> Any:
            if not isinstance(value, (np.ndarray, np.generic)) or value.dtype.kind not in "biuf":
                raise TypeError(f"a {type(value).__name__} is not plain data")
            if isinstance(value, np.generic):
                return value.item()
            arrays.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
            return {ARRAY: [value.dtype.str, value.shape]}

        text = json.dumps(message, default=encode).encode()
        self.socket.sendall(LENGTH.pack(len(text)) + text)
        for array in arrays:
            self.socket.sendall(array.data)

    def close(self) -> None:
        self.socket.close()

    def recv(self) -> Any:
        """Raises `EOFError` if the other side is gone."""
        (length,) = LENGTH.unpack(self._filled(bytearray(LENGTH.size)))
        return json.loads(self._filled(bytearray(length)), object_hook=self._decode)

    def _decode(self, fields: dict[str, Any]) -> Any:
        if ARRAY not in fields:
            return fields
        dtype, shape = fields[ARRAY]
        if np.dtype(dtype).kind not in "biuf":
            raise EOFError(f"an array of type {dtype} is not plain data")
        array = np.empty(shape, dtype)
        self._filled(array.reshape(-1).view(np.uint8))
        return array

    def _filled(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while len(rest):
            received = self.socket.recv_into(rest)
            if not received:
                raise EOFError
            rest = rest[received:]
        return buffer
