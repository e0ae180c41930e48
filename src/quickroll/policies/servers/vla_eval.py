"""A model server of vla-eval. It keeps each connection's episode and chunk, and answers one action at a time."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from quickroll.interfaces.errors import CallError, LostError, QuickrollError
from quickroll.interfaces.notices import Notice, condition
from quickroll.interfaces.observations import feature_name, is_camera, prompt_of
from quickroll.interfaces.records import Array, EnvSpec, Needs, Observation, Outcome
from quickroll.interfaces.runner import ActionRequest, LoadContext, PolicyRunner
from quickroll.interfaces.spaces import as_chunk
from quickroll.policies import plain_data
from quickroll.policies.mismatches import refuse_or_record, unused_renames
from quickroll.policies.plain_data import libero_cameras
from quickroll.policies.servers.encoding import as_vla_eval, pack, unpack
from quickroll.policies.servers.server import HELLO, LOST, Connection, Server

LIBERO_CAMERAS = ("agentview", "wrist")
LIBERO_SEED = 7
LIBERO_FLAGS = {"max_steps": "episode_length", "num_steps_wait": "num_steps_wait"}  # By the names of its wishes.
FOLLOWED = ("send_wrist_image", "send_state", "quat_no_antipodal", "absolute_action")


class Conversation:
    """One connection, which plays one episode."""

    def __init__(self, server: Server) -> None:
        self._server, self._sent = server, 0
        wishes = server.connect(self._greet)[1].get("observation_params")
        self.wishes: dict[str, Any] = wishes if isinstance(wishes, dict) else {}

    def _greet(self, connection: Connection) -> dict[str, Any]:
        self.connection = connection
        return self.ask("hello", HELLO, "hello")

    def tell(self, kind: str, payload: Mapping[str, Any]) -> None:
        self._sent += 1
        self.connection.send(
            pack({"type": kind, "payload": payload, "seq": self._sent, "timestamp": time.time()}, as_vla_eval)
        )

    def ask(self, kind: str, payload: Mapping[str, Any], answer: str) -> dict[str, Any]:
        self.tell(kind, payload)
        reply = unpack(self.connection.recv(self._server.patience))
        content = reply.get("payload")
        if isinstance(content, dict) and str(reply.get("type")) == "error":
            raise self._server.error(str(content.get("error")))
        if not isinstance(content, dict) or (str(reply.get("type")), str(reply.get("seq"))) != (
            answer,
            str(self._sent),
        ):
            raise CallError(f"the server's reply is not the '{answer}' that was due")
        return content


def _followed(wishes: Mapping[str, Any]) -> list[str]:
    return [name for name in FOLLOWED if wishes.get(name)]


def libero_flags(wishes: Mapping[str, Any]) -> dict[str, Any]:
    """The `--env.*` flags under which LIBERO runs as in vla-eval's harness, for a server that asks for this."""
    numbers = {name: wish for name, wish in wishes.items() if isinstance(wish, int)}
    seed = numbers.get("env_seed", numbers.get("seed", LIBERO_SEED))
    flags: dict[str, Any] = {"protocol": "openvla" if seed == 0 else "openpi"}
    if seed not in (0, LIBERO_SEED):
        flags["fixture_seed"] = seed
    return flags | {flag: numbers[name] for name, flag in LIBERO_FLAGS.items() if name in numbers}


class VlaEvalPolicy(PolicyRunner):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__()
        sample, first = context.sample(), server.when_loaded(lambda: Conversation(server))
        server.keep_as_sentinel(first.connection)
        self.said = first.wishes
        self._server, self._rename_map = server, rename_map
        self._is_raw_libero = plain_data.gives_raw_libero(context.benchmark, sample)
        self._is_libero = plain_data.is_libero(context.benchmark)
        self._open: set[Conversation] = set()
        self._libero_names = self._libero_cameras(sample, context) if self._is_libero else {}
        self.needs = Needs(cameras=tuple(self._libero_names or sample.cameras), every_camera=not self._is_libero)
        if self._is_libero and rename_map:
            raise QuickrollError("--rename_map has no effect on LIBERO, whose cameras vla-eval names itself. Drop it.")
        refuse_or_record(
            unused_renames(rename_map, list(map(feature_name, sample.cameras)), context.benchmark), context
        )
        names = ", ".join(map(self._name, self.needs.cameras)) or "(none)"
        context.notify(Notice(f"The server gets the images {names} at every step."))
        followed = (*FOLLOWED, *(("seed", "env_seed", *LIBERO_FLAGS) if self._is_libero else ()))
        if ignored := {name: wish for name, wish in self.said.items() if name not in followed}:
            text = f"The server asks for {str(ignored)[:300]}, which this run's own flags decide."
            context.notify(condition(text, "protocol"))

    def _name(self, camera: str) -> str:
        return self._libero_names.get(camera) or plain_data.lerobot_name(camera, self._rename_map).rpartition(".")[2]

    def _libero_cameras(self, sample: EnvSpec, context: LoadContext) -> dict[str, str]:
        """Also refuses flags that the server's wishes contradict."""
        names = LIBERO_CAMERAS[: 1 + bool(self.said.get("send_wrist_image"))]
        mode = "absolute" if self.said.get("absolute_action") else "relative"
        if (context.benchmark.lerobot_flags() or {}).get("control_mode", "relative") != mode:
            raise QuickrollError(f"This server gives {mode} actions. Pass --env.control_mode={mode}.")
        cameras = {
            key: name for key, name in zip(libero_cameras(context.benchmark, sample), names, strict=False) if key
        }
        if len(cameras) < len(names) or (self.said.get("send_state") and not sample.state):
            raise QuickrollError("This server needs more than it would get. Drop --env.camera_name and --env.obs_type.")
        return cameras

    def act(self, turns: Sequence[ActionRequest]) -> list[Array]:
        (turn,) = turns
        task, is_first = turn.job.task, not turn.memory
        if is_first:
            turn.memory["conversation"] = self._server.patiently(lambda: Conversation(self._server))
            self._open.add(turn.memory["conversation"])
            if _followed(turn.memory["conversation"].wishes) != _followed(self.said):
                raise QuickrollError(
                    f"The policy server at {self._server.address} now asks for other observations than at the start of "
                    "the run, so it holds another model. Start the first one again, or choose another --output_dir."
                )
        conversation: Conversation = turn.memory["conversation"]
        try:
            if is_first:
                about = {"name": task.text, "suite": task.group, "task_id": task.id, "episode_idx": turn.job.index}
                conversation.tell("episode_start", {"task": about})
            reply = conversation.ask("observation", self._request(turn.observations[-1], task.text), "action")
        except TimeoutError:
            raise self._server.unanswered([turn.job.key]) from None
        except LOST as error:  # What it kept of the episode is gone, so that must start again.
            self._server.note_loss()
            raise LostError(
                str(self._server.error(f"the server was lost in the middle of the episode ({error})"))
            ) from None
        self._server.note_answer()
        chunk = as_chunk(reply.get("actions", reply.get("action")), turn.action_space)
        if len(chunk) > 1:
            raise CallError(f"the server gave {len(chunk)} actions for one step. Set its chunk_size")
        if self._is_libero and np.isfinite(chunk).all():  # As its own harness does.
            chunk[0, -1] = -1 if chunk[0, -1] < 0 else 1
        return [chunk]

    def _request(self, observation: Observation, text: str) -> dict[str, Any]:
        seen = plain_data.as_lerobot_sees(observation, self._is_raw_libero)
        images = {self._name(key): value for key, value in seen.items() if is_camera(key)}
        request = {"images": images, "task_description": prompt_of(observation, text)}
        if self._is_libero and not self.said.get("send_state"):
            return request
        if plain_data.LIBERO_ROTATION in observation:
            return request | self._libero_states(observation)
        return request | (dict.fromkeys(("states", "state"), seen["agent_pos"]) if "agent_pos" in seen else {})

    def _libero_states(self, observation: Observation) -> dict[str, Any]:
        def state(turn: Array) -> Array:
            parts = observation["robot_state/eef/pos"], turn.astype(np.float32), observation["robot_state/gripper/qpos"]
            return np.concatenate(parts)

        quaternion = observation[plain_data.LIBERO_ROTATION]
        shortest = quaternion if quaternion[3] >= 0 or self.said.get("quat_no_antipodal") else -quaternion
        controllers = Rotation.from_matrix(observation["robot_state/eef/mat"]).as_rotvec()
        return {"states": state(plain_data.axis_angle(shortest)), "controller_states": state(controllers).astype("f4")}

    def end_episode(self, memory: dict[str, Any], outcome: Outcome) -> None:
        if conversation := memory.get("conversation"):
            self._open.discard(conversation)
            with contextlib.suppress(*LOST):
                conversation.tell(
                    "episode_end", {"metrics": {"success": outcome.success}, "steps": len(outcome.rewards)}
                )
            conversation.connection.close()

    def close(self) -> None:
        while self._open:
            self._open.pop().connection.close()
        super().close()
