"""A policy behind a server."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Notify, condition
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.plain_data import is_libero
from quickroll.policies.servers.openpi import OpenpiPolicy
from quickroll.policies.servers.server import RemoteSettings, Server
from quickroll.policies.servers.vla_eval import Conversation, VlaEvalPolicy, libero_flags
from quickroll.settings.decoding import decode
from quickroll.settings.options import KEY_VARIABLE, without_credentials

OPENPI_ON_LIBERO = {"protocol": "openpi"}
ALOHA_ACTION_STEPS = 10  # As in openpi's client for the simulated ALOHA.


class RemoteSource(PolicySource):
    name = "remote"
    batches = False
    unverifiable = "its server does not say which weights it holds"

    def __init__(self, flags: Mapping[str, Any], rename_map: dict[str, str]) -> None:
        self._settings, self._rename_map = decode(RemoteSettings, flags, "policy."), rename_map
        self._key = (self._settings.api_key or os.environ.get(KEY_VARIABLE, "")).strip()
        self._is_openpi = self._settings.protocol == "openpi"
        if not self._is_openpi and "n_action_steps" in flags:
            raise QuickrollError(
                "A vla-eval server cuts its own chunks. Drop --policy.n_action_steps, and set it there."
            )
        if not self._is_openpi and self._settings.inputs:
            raise QuickrollError("A vla-eval server says itself which inputs it needs. Drop --policy.inputs.")
        if self._settings.inputs == "aloha" and flags.get("n_action_steps") is None:
            self._settings = replace(self._settings, n_action_steps=ALOHA_ACTION_STEPS)

    def experiment(self) -> dict[str, Any]:
        own: dict[str, Any] = (
            {"n_action_steps": self._settings.n_action_steps} if self._is_openpi else {"protocol": "vla-eval"}
        )
        own |= {"inputs": self._settings.inputs} if self._settings.inputs else {}
        own |= {"query": f"?{query}"} if (query := urlsplit(self._settings.url).query) else {}
        return {"type": self.name, "url": without_credentials(self._settings.url), **own}

    def details(self) -> dict[str, Any]:
        return {"rename_map": self._rename_map} if self._rename_map else {}

    def libero_flags(self, notify: Notify) -> dict[str, Any]:
        """The `--env.*` flags under which the server's own client runs LIBERO. One of vla-eval's has to be asked."""
        if self._is_openpi:
            return dict(OPENPI_ON_LIBERO)
        server = Server(self._settings, self._key, notify)
        conversation = server.when_loaded(lambda: Conversation(server))
        conversation.connection.close()
        return libero_flags(conversation.wishes)

    def load(self, context: LoadContext) -> PolicyRunner:
        server = Server(self._settings, self._key, context.notify, may_restart=context.resume)
        with contextlib.ExitStack() as opened:
            opened.callback(server.close)
            policy = (OpenpiPolicy if self._is_openpi else VlaEvalPolicy)(server, self._rename_map, context)
            policy.borrowed.push(opened.pop_all())
        policy.device, policy.concurrency = "remote", self._settings.connections
        policy.path = f"on the server at {server.address}, with up to {policy.concurrency} requests at once"
        if is_libero(context.benchmark):
            own = libero_flags(policy.wishes) if isinstance(policy, VlaEvalPolicy) else OPENPI_ON_LIBERO
            context.notify(_on_the_protocol(own, context.benchmark))
        context.notify(Notice("The server draws its own noise, so episodes may not repeat exactly.", "repeatability"))
        return policy


def _on_the_protocol(own: Mapping[str, Any], benchmark: Benchmark) -> Notice:
    text = f"The server's own client runs LIBERO as {' '.join(f'--env.{name}={own[name]}' for name in own)} does"
    if all(getattr(benchmark, name, None) == value for name, value in own.items()):
        return Notice(f"{text}, so that is the default here. --env.protocol=lerobot gives LeRobot's protocol.")
    return condition(f"{text}, and this run does not, so its scores may not compare with that client's.", "protocol")
