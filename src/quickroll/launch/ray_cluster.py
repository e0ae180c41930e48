"""Connecting to Ray, and the places on it for engines."""

import contextlib
import logging
import os
import signal
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from importlib import util
from typing import Any
from unittest.mock import patch

from quickroll.core.errors import QuickrollError, describe, not_installed
from quickroll.core.hardware import usable_cores
from quickroll.core.records import Task
from quickroll.core.rendering import Renderer
from quickroll.launch.ray_node import Node

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Place:
    """One GPU, or a whole node that has none."""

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
    return patch("ray._private.node.Node.start_api_server")


def places() -> list[Place]:
    """Those with a GPU first."""
    import ray

    found = []
    for node in filter(lambda node: node["Alive"], ray.nodes()):
        cores, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        name = f"{node['NodeManagerHostname']} ({node['NodeID'][:6]})"
        found += [Place(f"{name} GPU {gpu}", node["NodeID"], cores // gpus, 1) for gpu in range(gpus)]
        if cores and not gpus:
            found.append(Place(name, node["NodeID"], cores, 0))
    if not found:
        raise QuickrollError("No node of the Ray cluster offers a CPU. Add one with `ray start --address=…`.")
    return sorted(found, key=lambda place: (-place.gpus, place.name))


class Cluster:
    """A connection to Ray, with an actor for each place that has been used."""

    def __init__(self, address: str | None) -> None:
        self.scenes: dict[Hashable, Task] = {}
        self._nodes: dict[Place, Any] = {}
        with contextlib.ExitStack() as connection:
            connection.enter_context(connected(address))
            self.places = places()
            self._connection = connection.pop_all()

    def node(self, place: Place) -> Any:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if place not in self._nodes:
            there = NodeAffinitySchedulingStrategy(place.node_id, soft=False)
            actor = ray.remote(Node).options(num_cpus=place.cores, num_gpus=place.gpus, scheduling_strategy=there)
            self._nodes[place] = actor.remote(max(1, place.cores))
        return self._nodes[place]

    def drop(self, place: Place) -> None:
        import ray

        if (node := self._nodes.pop(place, None)) and ray.is_initialized():
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(node.discard_files.remote(True), timeout=2)
            ray.kill(node)

    def renderer(self, device: str, stored: str | None) -> Renderer:
        """The driver renders nothing, so the run takes the renderer of the first node."""
        import ray

        try:
            return Renderer(ray.get(self.node(self.places[0]).renderer.remote(device, stored)).name)
        except ray.exceptions.RayError as error:
            raise QuickrollError(f"The first Ray node cannot run this benchmark: {reason_for(error)}") from None

    def close(self) -> None:
        with self._connection:
            for place in list(self._nodes):
                self.drop(place)


def reason_for(error: Exception) -> str:
    cause = getattr(error, "cause", None)
    return describe(cause) if isinstance(cause, Exception) else str(error).strip().rpartition("\n")[2]
