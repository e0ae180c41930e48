"""A server that speaks openpi's protocol: it keeps no state, and answers an observation with a plan."""

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

from quickroll.interfaces.errors import CallError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Array, Needs
from quickroll.interfaces.runner import ActionRequest, LoadContext, PolicyRunner
from quickroll.interfaces.spaces import as_chunk
from quickroll.policies.servers.clients import first_steps
from quickroll.policies.servers.connections import Connections
from quickroll.policies.servers.encoding import pack, unpack
from quickroll.policies.servers.openpi_inputs import Inputs
from quickroll.policies.servers.server import Server, is_starvlas
from quickroll.policies.servers.settings import RemoteSettings


def action_steps(settings: RemoteSettings) -> int:
    """By default as many as openpi's own clients take."""
    return settings.n_action_steps or (10 if settings.inputs == "aloha" else 5)


class OpenpiPolicy(PolicyRunner):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__()
        sample, benchmark = context.sample(), context.benchmark
        self.needs = Needs(cameras=tuple(sample.cameras), every_camera=True)
        self._steps = action_steps(server.settings)
        self._inputs = Inputs(server.settings.inputs, rename_map, benchmark, sample)
        self._inputs.explain(context)
        context.notify(Notice(f"n_action_steps: {self._steps}"))
        self._connections = Connections(server, lambda connection: connection.recv(server.patience))
        self.borrowed.callback(self._connections.close)
        with contextlib.suppress(CallError):  # Any greeting will do.
            if is_starvlas(unpack(self._connections.greeting)):
                server.require_its_protocol()

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        (turn,) = turns
        request = pack(self._inputs.request(turn.observations[-1], turn.job.task.text))
        if "actions" not in (message := unpack(self._connections.exchange(request, turns))):
            raise CallError("the server's reply has no 'actions'")
        return [first_steps(as_chunk(message["actions"], turn.action_space), self._steps).astype(np.float64)]
