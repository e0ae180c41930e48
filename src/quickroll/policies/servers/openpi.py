"""A server that speaks openpi's protocol: it keeps no state, and answers an observation with a plan."""

from collections.abc import Mapping, Sequence

import numpy as np

from quickroll.core.errors import CallError, QuickrollError
from quickroll.core.notices import Notice
from quickroll.core.policy import LoadContext, Policy, Turn
from quickroll.core.records import Array, Key, Needs
from quickroll.core.spaces import as_chunk
from quickroll.policies.servers.openpi_connections import Connections
from quickroll.policies.servers.openpi_inputs import Inputs
from quickroll.policies.servers.server import LOST, Server, pack, unpack


class OpenpiPolicy(Policy):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__()
        sample, benchmark = context.sample(), context.benchmark
        self.needs = Needs(cameras=tuple(sample.cameras), every_camera=True)
        self._server = server
        self._inputs = Inputs(server.settings.inputs, rename_map, benchmark, sample)
        self._inputs.explain(context)
        context.notify(Notice(f"n_action_steps: {server.settings.n_action_steps}"))
        self._connections = Connections(server)
        self.borrowed.callback(self._connections.close)

    def act(self, turns: Sequence[Turn]) -> list[Array]:
        (turn,) = turns
        request = pack(self._inputs.request(turn.observations[-1], turn.job.task.text), str.encode)
        if "actions" not in (message := unpack(self._exchange(request, turn.job.key))):
            raise CallError("the server's reply has no 'actions'")
        actions, steps = as_chunk(message["actions"], turn.action_space), self._server.settings.n_action_steps
        if len(actions) < steps:
            raise QuickrollError(f"The server plans {len(actions)} steps. Pass --policy.n_action_steps={len(actions)}.")
        return [actions[:steps].astype(np.float64)]

    def _exchange(self, request: bytes, episode: Key, is_resent: bool = False) -> bytes:
        connection = self._connections.take()
        try:
            connection.send(request)
            reply = connection.recv(self._server.settings.timeout_s)
        except LOST as error:
            connection.close()
            self._connections.close()  # The others may be dead too, without showing it.
            if isinstance(error, TimeoutError):
                raise self._server.unanswered(episode) from None
            self._server.note_loss()
            if is_resent:
                raise self._server.unanswered(episode, "closed the connection twice on the same observation") from None
            return self._exchange(request, episode, is_resent=True)
        self._server.note_answer()
        if isinstance(reply, str):
            connection.close()  # As openpi's server does after an error.
            raise self._server.error(reply)
        self._connections.give_back(connection)
        return reply
