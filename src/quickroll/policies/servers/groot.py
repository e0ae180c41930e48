"""GR00T's server. It says which keys it reads, keeps no state, and answers a batch of observations with plans."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from quickroll.interfaces.errors import CallError, QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.observations import prompt_of
from quickroll.interfaces.records import Array, Needs
from quickroll.interfaces.runner import ActionRequest, LoadContext
from quickroll.policies.mismatches import refuse_or_record, unused_renames
from quickroll.policies.servers.connections import BatchedPolicy, Connections
from quickroll.policies.servers.encoding import Encoding, as_msgpack_numpy, as_npy, pack, unpack, unpack_any
from quickroll.policies.servers.groot_clients import LANGUAGE, client_for
from quickroll.policies.servers.server import Connection, Server

LONGEST_HISTORY = 1000


class Modality(NamedTuple):
    keys: list[str]
    steps: list[int]  # Counted from now, so an observation's are 0 or below.


class GrootInputs:
    """The observations that a GR00T model reads. Where it names no keys, it gets all that GR00T's client has."""

    def __init__(self, wanted: Mapping[str, Modality], rename_map: Mapping[str, str], context: LoadContext) -> None:
        sample = context.sample()
        self.client = client = client_for(context.benchmark, sample)
        known = {"video": list(client.cameras), "state": list(client.state(sample.state))}
        names = [f"{kind}.{key}" for kind in known for key in known[kind]]
        refuse_or_record(unused_renames(rename_map, names, context.benchmark), context)
        self._own: dict[str, dict[str, str]] = {}  # From the server's key to the client's.
        for kind, keys in known.items():
            own = {rename_map.get(f"{kind}.{key}", key).removeprefix(f"{kind}."): key for key in keys}
            self.require(kind, wanted[kind].keys if kind in wanted else [], list(own))
            self._own[kind] = {key: own[key] for key in (wanted[kind].keys if kind in wanted else own)}
        self._steps = {kind: wanted[kind].steps if kind in wanted else [0] for kind in known}
        steps = self._steps["video"] + self._steps["state"]
        if not -LONGEST_HISTORY < min(steps) <= max(steps) <= 0:
            raise QuickrollError(f"The server's model reads the observations of steps {steps}, where now is step 0.")
        cameras = dict.fromkeys(client.cameras[key] for key in self._own["video"].values())
        self.needs = Needs(cameras=tuple(cameras), history=1 - min(steps))
        self.names = [f"{kind}.{key}" for kind in known for key in self._own[kind]]

    def require(self, kind: str, wanted: list[str], given: list[str]) -> None:
        if missing := [key for key in wanted if key not in given]:
            rename = (
                "" if kind == "action" else f""", or map a key with --rename_map='{{"{kind}.OLD": "{kind}.NEW"}}'"""
            )
            raise QuickrollError(
                f"The server's model does not fit this benchmark: the {kind} key '{missing[0]}' is not among "
                f"{', '.join(given)}. Serve a model with --embodiment-tag {self.client.tag}{rename}."
            )

    def batch(self, turns: Sequence[ActionRequest]) -> dict[str, dict[str, Array]]:
        """Each array's first axes are the episodes and the steps of the history."""
        client = self.client
        seen = {
            kind: [[turn.observations[step - 1] for step in steps] for turn in turns]
            for kind, steps in self._steps.items()
        }
        states = [list(map(client.state, row)) for row in seen["state"]]
        return {
            "video": {
                key: np.array([[client.frame(own, one[client.cameras[own]]) for one in row] for row in seen["video"]])
                for key, own in self._own["video"].items()
            },
            "state": {
                key: np.array([[np.atleast_1d(one[own]) for one in row] for row in states], np.float32)
                for key, own in self._own["state"].items()
            },
        }


class GrootPolicy(BatchedPolicy):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__(context)
        self._server = server
        self._encoding: Encoding = as_msgpack_numpy
        self._is_nested = False
        self._connections = Connections(server, self._greet)
        self.borrowed.callback(self._connections.close)
        wanted = self._connections.greeting
        self._inputs = GrootInputs(wanted, rename_map, context)
        self._language = wanted["language"].keys if "language" in wanted else [LANGUAGE]
        client = self._inputs.client
        if "action" in wanted:
            self._inputs.require("action", list(client.action_sizes), wanted["action"].keys)
        self.needs, self.actions_per_call = self._inputs.needs, server.settings.n_action_steps or client.steps
        context.notify(Notice(f"The server gets {', '.join([*self._inputs.names, *self._language])}."))
        context.notify(Notice(f"n_action_steps: {self.actions_per_call}"))
        try:
            self._call("reset", {"options": None}, [])  # As its own loop does, once.
        except CallError as error:
            raise QuickrollError(f"The policy server at {server.address} does not reset: {error}") from None

    def _greet(self, connection: Connection) -> dict[str, Modality]:
        connection.send(self._request({"endpoint": "get_modality_config"}))
        config = unpack(connection.recv(self._server.patience))
        if "error" in config:
            raise self._server.error(str(config["error"]))
        modalities = {}
        for kind in config.keys() & {"video", "state", "action", "language"}:
            try:
                fields = config[kind]["as_json"]
                modalities[kind] = Modality(
                    list(map(str, fields["modality_keys"])), list(map(int, fields["delta_indices"]))
                )
            except (LookupError, TypeError, ValueError):
                raise CallError("its modality config is not in the form of GR00T N1.6 or later") from None
            if "__ModalityConfig_class__" in config[kind]:  # This mark changed along with the form of arrays.
                self._encoding = as_npy
        return modalities

    def _request(self, message: dict[str, Any]) -> bytes:
        return pack(message | ({"api_token": self._server.key} if self._server.key else {}), self._encoding)

    def _call(self, endpoint: str, data: Mapping[str, Any], turns: Sequence[ActionRequest]) -> Any:
        reply = unpack_any(self._connections.exchange(self._request({"endpoint": endpoint, "data": data}), turns))
        if isinstance(reply, dict) and "error" in reply:
            raise self._server.error(str(reply["error"]))
        return reply

    def chunks(self, turns: Sequence[ActionRequest]) -> list[Array]:
        batch = self._inputs.batch(turns)
        prompts = [prompt_of(turn.observations[-1], turn.job.task.text) for turn in turns]
        observation: dict[str, Any]
        if self._is_nested:
            observation = batch | {"language": {key: [[prompt] for prompt in prompts] for key in self._language}}
        else:
            observation = {f"{kind}.{key}": array for kind in batch for key, array in batch[kind].items()}
            observation |= dict.fromkeys(self._language, prompts)
        try:
            reply = self._call("get_action", {"observation": observation, "options": None}, turns)
        except CallError as error:
            # Only this tells of a server that was started without --use-sim-policy-wrapper.
            if self._is_nested or "'video'" not in str(error):
                raise
            self._is_nested = True
            return self.chunks(turns)
        if not isinstance(reply, list) or len(reply) != 2:
            raise CallError(f"the server's reply is not a pair of actions and info, but {str(reply)[:80]}")
        return self._inputs.client.chunks(reply[0], [turn.memory for turn in turns], self.actions_per_call)

    def restart(self, memory: dict[str, Any]) -> None:
        """GR00T keeps the sticky gripper in its environment, where it outlasts a new prompt."""
