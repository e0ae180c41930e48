"""Messages as msgpack, with arrays in each of the forms that servers use. Nothing is unpickled."""

import io
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

from quickroll.interfaces.errors import CallError, describe
from quickroll.interfaces.records import Array

type Encoding = Callable[[Array], dict[Any, Any]]

MAX_REPLY_BYTES = 2**26
TOO_LARGE = f"the server's reply is larger than {MAX_REPLY_BYTES >> 20} MB"


def as_vla_eval(array: Array) -> dict[str, Any]:
    return {"__ndarray__": True, "data": array.tobytes(), "dtype": array.dtype.str, "shape": array.shape}


def as_openpi(array: Array) -> dict[bytes, Any]:
    return {name.encode(): value for name, value in as_vla_eval(array).items()}


def as_msgpack_numpy(array: Array) -> dict[bytes, Any]:
    return {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}


def as_npy(array: Array) -> dict[str, Any]:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def pack(message: Any, encoding: Encoding = as_openpi) -> bytes:
    return bytes(msgpack.packb(message, default=encoding))


def unpack_any(frame: bytes | str) -> Any:
    """Raises `CallError` for all but plain data."""
    try:
        return msgpack.unpackb(frame, object_hook=_decode, strict_map_key=False)
    except Exception as error:
        raise CallError(f"the server's reply cannot be read ({describe(error)[:200]})") from None


def unpack(frame: bytes | str) -> dict[str, Any]:
    """Raises `CallError` for all but a map of plain data."""
    if not isinstance(message := unpack_any(frame), dict):
        raise CallError(f"the server's reply is not a map, but of type {type(message).__name__}")
    return message


def _decode(received: dict[Any, Any]) -> Any:
    fields = {name.decode() if isinstance(name, bytes) else name: value for name, value in received.items()}
    if "__ndarray_class__" in fields:
        array = np.lib.format.read_array(io.BytesIO(fields["as_npy"]), allow_pickle=False)
        return array.view(_plain(array.dtype))
    if "__npgeneric__" in fields:
        return _plain(fields["dtype"]).type(fields["data"])
    if "__ndarray__" in fields:
        return np.frombuffer(fields["data"], _plain(fields["dtype"])).reshape(fields["shape"])
    if b"nd" in received:
        dtype = _plain("O" if fields.get("kind") == b"O" else fields["type"])
        return np.frombuffer(fields["data"], dtype).reshape(fields.get("shape", ()))
    return received


def _plain(name: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(name)
    if dtype.kind not in "biufSU":
        raise ValueError(f"an array of type {dtype} is not plain data")
    return dtype


def numbers(value: Any, what: str, *shape: int | None) -> Array:
    """Return `value` if it is an array of numbers of this shape, in which None stands for any length above 0."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        raise CallError(f"the server's {what} is not an array of numbers, but {str(value)[:80]}")
    if (
        value.ndim != len(shape)
        or not value.size
        or any(n not in (None, m) for n, m in zip(shape, value.shape, strict=True))
    ):
        due = ", ".join("any" if length is None else str(length) for length in shape)
        raise CallError(f"the server's {what} has shape {value.shape}, where ({due}) was due")
    return value if value.dtype in (np.float32, np.float64) else value.astype(np.float32)
