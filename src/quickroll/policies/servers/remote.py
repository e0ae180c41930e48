"""A policy behind a server."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from quickroll.bridge.results import LIBEROS
from quickroll.interfaces.notices import Notice, Notify, condition
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.plain_data import env_type
from quickroll.policies.servers import groot_clients, starvla, vllm_omni
from quickroll.policies.servers.clients import require_client
from quickroll.policies.servers.groot import GrootPolicy
from quickroll.policies.servers.openpi import OpenpiPolicy, action_steps
from quickroll.policies.servers.server import Server
from quickroll.policies.servers.settings import BATCHING, RemoteSettings
from quickroll.policies.servers.vla_eval import Conversation, VlaEvalPolicy, libero_flags
from quickroll.settings.decoding import decode
from quickroll.settings.options import KEY_VARIABLE, without_credentials

CONNECTIONS = 4
RUNNERS: dict[str, Callable[[Server, Mapping[str, str], LoadContext], PolicyRunner]] = {
    "openpi": OpenpiPolicy,
    "vla-eval": VlaEvalPolicy,
    "groot": GrootPolicy,
    "starvla": starvla.StarVlaPolicy,
    "vllm-omni": vllm_omni.VllmOmniPolicy,
}
# For each `--env.type`, the flags under which the project's own client runs it.
ENV_FLAGS = {
    "openpi": {kind: {"protocol": "openpi"} for kind in LIBEROS},
    "groot": groot_clients.ENV_FLAGS,
    "starvla": starvla.ENV_FLAGS,
}


class RemoteSource(PolicySource):
    name = "remote"
    unverifiable = "its server does not say which weights it holds"

    def __init__(self, flags: Mapping[str, Any], rename_map: dict[str, str]) -> None:
        self._settings, self._rename_map = decode(RemoteSettings, flags, "policy."), rename_map
        self._key = (self._settings.api_key or os.environ.get(KEY_VARIABLE, "")).strip()
        self.batches = self._settings.protocol in BATCHING

    def experiment(self) -> dict[str, Any]:
        settings = self._settings
        own: dict[str, Any] = {"protocol": settings.protocol, "n_action_steps": settings.n_action_steps}
        if settings.protocol == "openpi":
            own = {"n_action_steps": action_steps(settings)}
        own |= {"inputs": settings.inputs, "unnorm_key": settings.unnorm_key}
        own |= {"query": f"?{query}"} if (query := urlsplit(settings.url).query) else {}
        given = {name: value for name, value in own.items() if value is not None}
        return {"type": self.name, "url": without_credentials(settings.url), **given}

    def details(self) -> dict[str, Any]:
        return {"rename_map": self._rename_map} if self._rename_map else {}

    def env_flags(self, kind: str, notify: Notify) -> dict[str, Any]:
        """The `--env.*` flags under which the server's own client runs this type. Some servers have to be asked."""
        protocol, said = self._settings.protocol, {}
        with contextlib.closing(Server(self._settings, self._key, notify)) as server:
            if protocol == "vla-eval" and kind in LIBEROS:
                conversation = server.when_loaded(lambda: Conversation(server))
                conversation.connection.close()
                said = conversation.wishes
            if protocol == "vllm-omni" and kind in groot_clients.ENV_FLAGS:
                said = vllm_omni.first_connection(server)[1]
        return self._env_flags(kind, said)

    def _env_flags(self, kind: str, said: Mapping[str, Any]) -> dict[str, Any]:
        protocol: str = self._settings.protocol
        if protocol == "vla-eval":
            return libero_flags(said) if kind in LIBEROS else {}
        if protocol == "vllm-omni" and vllm_omni.serves_groot(said):  # It has no loop of its own.
            protocol = "groot"
        return dict(ENV_FLAGS.get(protocol, {}).get(kind, {}))

    def load(self, context: LoadContext) -> PolicyRunner:
        protocol = self._settings.protocol
        if self.batches:
            require_client(protocol, context.benchmark, ENV_FLAGS[protocol])
        server = Server(self._settings, self._key, context.notify, may_restart=context.resume)
        with contextlib.ExitStack() as opened:
            opened.callback(server.close)
            policy = RUNNERS[protocol](server, self._rename_map, context)
            policy.borrowed.push(opened.pop_all())
        policy.device, policy.concurrency = "remote", 1 if self.batches else self._settings.connections or CONNECTIONS
        pace = (
            f"in batches of up to {policy.batch_size}"
            if self.batches
            else f"with up to {policy.concurrency} requests at once"
        )
        policy.path = f"on the server at {server.address}, {pace}"
        said = policy.said if isinstance(policy, VlaEvalPolicy | vllm_omni.VllmOmniPolicy) else {}
        own = self._env_flags(env_type(context.benchmark), said)
        if (own or self.batches) and getattr(context.benchmark, "control_mode", None) == "absolute":
            own["control_mode"] = "relative"  # No protocol sets it, and every client relies on it.
        if own:
            context.notify(_on_the_protocol(own, context.benchmark))
        context.notify(Notice("The server draws its own noise, so episodes may not repeat exactly.", "repeatability"))
        return policy


def _on_the_protocol(own: Mapping[str, Any], benchmark: Benchmark) -> Notice:
    flags = " ".join(f"--env.{name}={value}" for name, value in own.items())
    text, used = f"The server's own client runs this benchmark as {flags} does", benchmark.lerobot_flags() or {}
    if all(getattr(benchmark, name, used.get(name)) == value for name, value in own.items()):
        other = " --env.protocol=lerobot gives LeRobot's protocol." if env_type(benchmark) in LIBEROS else ""
        return Notice(f"{text}, so that is the default here.{other}")
    return condition(f"{text}, and this run does not, so its scores may not compare with that client's.", "protocol")
