"""Connecting to Ray, and the nodes on it for engines."""

import contextlib
import logging
import os
import signal
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from importlib import util
from typing import Any

from quickroll.interfaces.errors import QuickrollError, describe, not_installed
from quickroll.interfaces.records import NO_RENDERER, Renderer, Task
from quickroll.interfaces.runner import PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.hardware import usable_cores
from quickroll.process.portable.patching import patched
from quickroll.run.ray.node import NodeActor

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Node:
    """Where one engine runs: a machine, or one GPU of it with a share of its cores."""

    name: str
    node_id: str
    cores: int
    gpus: int


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    if util.find_spec("ray") is None:
        raise not_installed("Ray", "ray")
    address = address or os.environ.get("RAY_ADDRESS")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not address:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Or Ray swaps loopback for the outside address.
    import ray

    if ray.is_initialized():
        yield
        return
    own = {"include_dashboard": False, "num_cpus": usable_cores(), "_node_ip_address": LOOPBACK}
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        with without_api_server():
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **({} if address else own))
    except (OSError, ValueError, RuntimeError) as error:
        raise QuickrollError(f"Cannot reach Ray at {address or LOOPBACK}: {describe(error)}") from None
    if on_sigterm is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts in a handler that prints a stack and exits.
    try:
        yield
    finally:
        ray.shutdown()


def without_api_server() -> contextlib.AbstractContextManager[Any]:
    """A new head starts one even with no dashboard, and it asks the clouds' metadata addresses where it runs."""
    from ray._private import node

    return patched(node.Node, start_api_server=lambda *_, **__: None)


def nodes() -> list[Node]:
    """Those with a GPU first."""
    import ray

    found = []
    for entry in filter(lambda entry: entry["Alive"], ray.nodes()):
        cores, gpus = (int(entry["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        name = f"{entry['NodeManagerHostname']} ({entry['NodeID'][:6]})"
        found += [Node(f"{name} GPU {gpu}", entry["NodeID"], cores // gpus, 1) for gpu in range(gpus)]
        if cores and not gpus:
            found.append(Node(name, entry["NodeID"], cores, 0))
    if not found:
        raise QuickrollError("No node of the Ray cluster offers a CPU. Add one with `ray start --address=…`.")
    return sorted(found, key=lambda node: (-node.gpus, node.name))


class Cluster:
    """A connection to Ray, with an actor for each node that has been used."""

    def __init__(self, address: str | None) -> None:
        self.address = address
        self.scenes: dict[Hashable, Task] = {}
        self._actors: dict[Node, Any] = {}
        with contextlib.ExitStack() as connection:
            connection.enter_context(connected(address))
            self.nodes = nodes()
            self._connection = connection.pop_all()

    def actor(self, node: Node) -> Any:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if node not in self._actors:
            there = NodeAffinitySchedulingStrategy(node.node_id, soft=False)
            actor = ray.remote(NodeActor).options(num_cpus=node.cores, num_gpus=node.gpus, scheduling_strategy=there)
            self._actors[node] = actor.remote(max(1, node.cores))
        return self._actors[node]

    def drop(self, node: Node) -> None:
        import ray

        if (actor := self._actors.pop(node, None)) and ray.is_initialized():
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(actor.discard_files.remote(True), timeout=2)
            ray.kill(actor)

    def renderer(self, benchmark: Benchmark, device: str, stored: str | None, source: PolicySource) -> Renderer:
        """The driver renders nothing, so the run takes the renderer of the first node."""
        import ray

        if not benchmark.uses_opengl:
            return NO_RENDERER
        try:
            return Renderer(ray.get(self.actor(self.nodes[0]).renderer.remote(benchmark, device, stored)).name)
        except ray.exceptions.RayError as error:
            raise QuickrollError(f"The first Ray node cannot run this benchmark: {reason_for(error)}") from None

    @property
    def cores(self) -> int:
        """Those that a model has on every node."""
        return max(1, min(node.cores for node in self.nodes))

    def close(self) -> None:
        with self._connection:
            for node in list(self._actors):
                self.drop(node)


def reason_for(error: Exception) -> str:
    cause = getattr(error, "cause", None)
    return describe(cause) if isinstance(cause, Exception) else str(error).strip().rpartition("\n")[2]
