"""The flags of `--policy.type=remote`."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from quickroll.interfaces.errors import MAX_PARALLEL, QuickrollError, require_range

VLLM_PATH = "/v1/realtime/robot/openpi"
GROOT_PORT = 5555
PORTS = {"groot": GROOT_PORT, "starvla": 10093}
BATCHING = ("groot", "starvla")
# The flags that only some protocols take, each with those protocols and with what to do under another.
OWN_FLAGS = {
    "inputs": (("openpi", "vllm-omni"), "says itself which inputs it needs. Drop --policy.inputs"),
    "unnorm_key": (("starvla",), "has no use for --policy.unnorm_key. Drop it"),
    "n_action_steps": (
        ("openpi", "vllm-omni", *BATCHING),
        "cuts its own chunks. Drop --policy.n_action_steps, and set it there",
    ),
    "connections": (
        ("openpi", "vla-eval", "vllm-omni"),
        "answers one batch at a time. Drop --policy.connections. --eval.batch_size limits the batch",
    ),
}


@dataclass(frozen=True)
class RemoteSettings:
    url: str = field(default="", repr=False)
    api_key: str | None = field(default=None, repr=False)
    protocol: Literal["openpi", "vla-eval", "groot", "starvla", "vllm-omni"] = "openpi"
    inputs: Literal["libero", "aloha", "lerobot"] | None = None
    n_action_steps: int | None = None
    unnorm_key: str | None = None
    connections: int | None = None
    timeout_s: float = 120
    reconnect_s: float | None = None

    def __post_init__(self) -> None:
        self._check_address()
        for name, (protocols, advice) in OWN_FLAGS.items():
            if getattr(self, name) is not None and self.protocol not in protocols:
                raise QuickrollError(f"A {self.protocol} server {advice}.")
        if self.n_action_steps is not None:
            require_range("--policy.n_action_steps", self.n_action_steps, 1, 10_000)
        if self.connections is not None:
            require_range("--policy.connections", self.connections, 1, MAX_PARALLEL)
        require_range("--policy.timeout_s", self.timeout_s, 0.1, 86_400)
        require_range("--policy.reconnect_s", self.reconnect_s or 0, 0, 86_400)

    def _check_address(self) -> None:
        scheme = "tcp" if self.protocol == "groot" else "ws"
        try:
            self.host_and_port()
            is_right = self.url.strip().lower().startswith(scheme)
        except (InvalidURI, ValueError):
            is_right = False
        if not is_right:
            raise QuickrollError(
                f"--policy.type=remote with --policy.protocol={self.protocol} needs an address such as "
                f"--policy.url={scheme}://HOST:{PORTS.get(self.protocol, 8000)}. GR00T's server has a tcp:// address "
                "and needs --policy.protocol=groot, and all others have a ws:// address."
            )
        if self.protocol != "vllm-omni" and urlsplit(self.url).path.rstrip("/") == VLLM_PATH:
            raise QuickrollError(f"{VLLM_PATH} is the path of a vLLM-omni server. Pass --policy.protocol=vllm-omni.")

    def host_and_port(self) -> tuple[str, int]:
        uri = parse_uri(self.websocket_url())
        return uri.host, urlsplit(self.url.strip()).port or (GROOT_PORT if self.protocol == "groot" else uri.port)

    def websocket_url(self, path: str | None = None) -> str:
        """The address as a WebSocket's, with its own path unless another is given."""
        parts = urlsplit(re.sub("^tcp:", "ws:", self.url.strip(), flags=re.IGNORECASE))
        if path is None and self.protocol == "vllm-omni" and not parts.path.strip("/"):
            path = VLLM_PATH
        return (parts if path is None else parts._replace(path=path)).geturl()
