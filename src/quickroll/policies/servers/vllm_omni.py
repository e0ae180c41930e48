"""vLLM-omni's robot endpoint. It may keep an episode's state by its session, so each episode has its own connection."""

import contextlib
import threading
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quickroll.interfaces.errors import CallError, LostError, QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.observations import prompt_of
from quickroll.interfaces.records import Array, Needs, Outcome
from quickroll.interfaces.runner import ActionRequest, LoadContext, PolicyRunner
from quickroll.interfaces.spaces import as_chunk, size_of
from quickroll.policies.mismatches import Mismatch, refuse_or_record
from quickroll.policies.servers import clients
from quickroll.policies.servers.encoding import numbers, pack, unpack, unpack_any
from quickroll.policies.servers.groot import GrootInputs
from quickroll.policies.servers.openpi import action_steps
from quickroll.policies.servers.openpi_inputs import STATE, Inputs
from quickroll.policies.servers.server import LOST, Connection, Server, require_small

KEEP_ALIVE_SECONDS = 5  # The server closes a connection after 30 s without a message, and a ping is none.
PI0_WIDTH = 32  # pi0 pads every robot's actions to this many values, and the server does not cut them.
TAGS = {"LIBERO_PANDA", "SIMPLER_ENV_GOOGLE", "SIMPLER_ENV_WIDOWX"}  # Their actions have the same keys.


def connect(server: Server) -> tuple[Connection, dict[str, Any]]:
    return server.connect(lambda connection: unpack(connection.recv(server.patience)))


def first_connection(server: Server) -> tuple[Connection, dict[str, Any]]:
    connection, said = server.when_loaded(lambda: connect(server))
    server.keep_as_sentinel(connection)
    if "needs_session_id" not in said:  # Most of its models say so, and a server of openpi's takes any path.
        server.require_its_protocol()
    return connection, said


def serves_groot(said: Mapping[str, Any]) -> bool:
    return "embodiment_tag" in said and "action_keys" in said


class VllmOmniPolicy(PolicyRunner):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__()
        sample, settings = context.sample(), server.settings
        sentinel, self.said = first_connection(server)
        self._server, self._open = server, {sentinel}
        self._size = clients.stated_size(self.said.get("image_resolution"))
        self._inputs: GrootInputs | Inputs
        if serves_groot(self.said):
            self._inputs = self._groot_inputs(rename_map, context)
            self.needs = self._inputs.needs
            self.actions_per_call = settings.n_action_steps or self._inputs.client.steps
        else:
            own = {} if settings.inputs else {STATE: "state"}
            self._inputs = Inputs(settings.inputs or "lerobot", rename_map, context.benchmark, sample, own)
            self._inputs.explain(context)
            self.needs = Needs(cameras=tuple(sample.cameras), every_camera=True)
            self.actions_per_call = action_steps(settings)
        context.notify(Notice(f"n_action_steps: {self.actions_per_call}"))
        closed = threading.Event()
        self.borrowed.callback(closed.set)
        threading.Thread(target=self._keep_alive, args=[closed], daemon=True).start()

    def _groot_inputs(self, rename_map: Mapping[str, str], context: LoadContext) -> GrootInputs:
        if self._server.settings.inputs:
            raise QuickrollError("This server holds GR00T, which gets its own client's inputs. Drop --policy.inputs.")
        inputs, sample = GrootInputs({}, rename_map, context), context.sample()
        client, keys = inputs.client, self.said["action_keys"]
        inputs.require("action", list(client.action_sizes), list(map(str, keys)) if isinstance(keys, list) else [])
        blanks = {key: np.zeros(sample.cameras[camera], np.uint8) for key, camera in client.cameras.items()}
        mismatches = []
        if self._size not in (None, *(client.frame(key, blank).shape[:2] for key, blank in blanks.items())):
            fault = f"The server asks for frames of size {self._size}, which GR00T's client does not send here."
            mismatches.append(Mismatch(fault, "Mend image_resolution in its deploy config."))
        if (tag := str(self.said["embodiment_tag"])).upper() in TAGS - {client.tag}:
            mismatches.append(Mismatch(f"The server's embodiment is {tag}.", f"Serve a model for {client.tag}."))
        refuse_or_record(mismatches, context)
        context.notify(Notice(f"The server gets {', '.join(inputs.names)} and prompt."))
        return inputs

    def _keep_alive(self, closed: threading.Event) -> None:
        while not closed.wait(KEEP_ALIVE_SECONDS):
            for connection in list(self._open):
                with contextlib.suppress(*LOST):
                    connection.send(b"")  # The server skips an empty message.

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        (turn,) = turns
        if "session" not in turn.memory:
            connection, _ = self._server.patiently(lambda: connect(self._server))
            turn.memory["session"] = connection, str(uuid.uuid4())
            self._open.add(connection)
        connection, session = turn.memory["session"]
        request = pack(self._request(turn) | {"session_id": session})
        try:
            connection.send(request)
            frame = connection.recv(self._server.settings.timeout_s)
        except TimeoutError:
            raise self._server.unanswered([turn.job.key]) from None
        except LOST as error:  # On a new connection the server would reset the session, so the episode starts again.
            require_small(error)
            self._server.note_loss()
            raise LostError(
                str(self._server.error(f"the server was lost in the middle of the episode ({error})"))
            ) from None
        self._server.note_answer()
        if isinstance(reply := unpack_any(frame), dict) and str(reply.get("type")) == "error":
            raise CallError(f"{self._server.error(str(reply.get('message')))}. The server's own log has the cause")
        if isinstance(self._inputs, GrootInputs):
            return self._inputs.client.chunks(reply, [turn.memory], self.actions_per_call)
        plan, size = numbers(reply, "reply", None, None), size_of(turn.action_space)
        if plan.shape[1] == self.said.get("action_dim") == PI0_WIDTH:
            plan = plan[:, :size]
        return [clients.first_steps(as_chunk(plan, turn.action_space), self.actions_per_call)]

    def _request(self, turn: ActionRequest) -> dict[str, Any]:
        observation, text = turn.observations[-1], turn.job.task.text
        if isinstance(self._inputs, GrootInputs):
            return self._inputs.batch([turn]) | {"prompt": prompt_of(observation, text)}
        request = self._inputs.request(observation, text)
        for key, value in request.items():
            if self._size and isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] == (3,):
                request[key] = clients.resize_with_padding(value, self._size)
        return request

    def restart(self, memory: dict[str, Any]) -> None:
        self._end_session(memory)  # What else it holds is GR00T's sticky gripper, which outlasts a new prompt.

    def end_episode(self, memory: dict[str, Any], outcome: Outcome) -> None:
        self._end_session(memory)

    def _end_session(self, memory: dict[str, Any]) -> None:
        if session := memory.pop("session", None):
            self._open.discard(session[0])
            session[0].close()

    def close(self) -> None:
        while self._open:
            self._open.pop().close()
        super().close()
