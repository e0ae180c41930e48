"""A guest's main loop: it holds one object, and calls the methods that quickroll names."""

from __future__ import annotations

import importlib
import platform
import socket
from importlib import metadata
from typing import Any

from quickroll.core.errors import CallError, QuickrollError
from quickroll.process.portable import blame
from quickroll.process.portable.wire import Wire


class _Holder:
    held: Any = None

    def hold(self, factory: str, arguments: dict[str, Any]) -> None:
        module, _, name = factory.partition(":")
        self.held = None
        self.held = getattr(importlib.import_module(module), name)(**arguments)

    def run(self, function: str, arguments: dict[str, Any]) -> Any:
        module, _, name = function.partition(":")
        return getattr(importlib.import_module(module), name)(**arguments)

    def call(self, method: str, arguments: dict[str, Any]) -> Any:
        return getattr(self.held, method)(**arguments)


def versions(packages: list[str]) -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in packages}
    return {"python": platform.python_version(), **{name: one.version for name, one in found.items() if one}}


def serve(connection: socket.socket) -> None:
    wire, holder = Wire(connection), _Holder()
    blame.whole_tracebacks = True
    wire.send({"result": None})
    while True:
        verb, *arguments = wire.receive()
        try:
            wire.send({"result": getattr(holder, verb)(*arguments)})
        except QuickrollError as error:
            wire.send({"refusal": str(error)})
        except (Exception, SystemExit) as error:
            wire.send({"error": str(error) if isinstance(error, CallError) else blame.described(error)})
