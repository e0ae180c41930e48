"""A guest's main loop: it holds one object, and calls the methods that quickroll names."""

from __future__ import annotations

import importlib
import socket
from typing import Any

from quickroll.interfaces.errors import CallError, QuickrollError
from quickroll.process import lifeline
from quickroll.process.portable import entries
from quickroll.process.portable.frame_guard import guard_mujocos_frames
from quickroll.process.portable.wire import Wire


def _imported(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def serve(connection: socket.socket) -> None:
    wire, held = Wire(connection), None
    entries.whole_tracebacks = True
    lifeline.heartbeat = lambda: wire.send(None)
    guard_mujocos_frames()
    wire.send({"result": None})
    while True:
        verb, name, given, named = wire.recv()
        try:
            if verb == "hold":
                held = None  # The earlier object gives its memory back first.
                held = _imported(name)(*given, **named)
                wire.send({"result": None})
            elif verb == "run":
                wire.send({"result": _imported(name)(*given, **named)})
            else:
                wire.send({"result": getattr(held, name)(*given, **named)})
        except QuickrollError as error:
            wire.send({"refusal": str(error)})
        except BaseException as error:
            wire.send({"error": str(error) if isinstance(error, CallError) else entries.described(error)})
