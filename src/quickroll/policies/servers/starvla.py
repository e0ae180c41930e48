"""starVLA's server, and its client for each benchmark. The server keeps no state, and answers a batch with plans."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from quickroll.bridge.results import LIBEROS
from quickroll.interfaces.errors import CallError, QuickrollError
from quickroll.interfaces.notices import Notice, condition
from quickroll.interfaces.observations import feature_name, prompt_of
from quickroll.interfaces.records import Array, EnvSpec, Needs, Observation
from quickroll.interfaces.runner import ActionRequest, LoadContext
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.plain_data import env_type, gives_raw_libero
from quickroll.policies.servers import clients
from quickroll.policies.servers.connections import BatchedPolicy, Connections
from quickroll.policies.servers.encoding import numbers, pack, unpack
from quickroll.policies.servers.server import Connection, Server, is_starvlas

SAMPLING = {"do_sample": False, "use_ddim": True, "num_ddim_steps": 10}
ENV_FLAGS: dict[str, dict[str, Any]] = {
    **{kind: {"protocol": "starvla"} for kind in (*LIBEROS, "simpler")},
    "calvin": {},
    "robocasa": {"split": "target"},
}
OWN_LIMITS = (
    "Each task has RoboCasa's own step limit. starVLA's loop takes one limit for all tasks, by default the 500 steps "
    "that it means for atomic tasks, as --env.episode_length=500 does."
)


class StarVlaClient(ABC):
    cameras: tuple[str, ...]  # The model knows them only by their order.
    steps: int | None = None  # The actions that are taken from each plan, unless that is the server's chunk size.
    unnorm_key: str | None = None
    action_size = 7

    def frame(self, frame: Array, size: clients.Size) -> Array:
        return clients.resize_with_opencv(frame, size, "INTER_AREA")

    def state(self, observation: Observation) -> dict[str, Array]:
        return {}

    @abstractmethod
    def convert(self, plan: Array, memory: dict[str, Any]) -> Array: ...


class _Libero(StarVlaClient):
    def __init__(self, benchmark: Benchmark, sample: EnvSpec) -> None:
        self.cameras, self._is_raw = clients.both_libero_cameras(benchmark, sample), gives_raw_libero(benchmark, sample)
        self._is_plus = env_type(benchmark) == "libero_plus"  # Its client for that one resizes as the others do.

    def frame(self, frame: Array, size: clients.Size) -> Array:
        frame = frame[::-1, ::-1] if self._is_raw else frame
        return super().frame(frame, size) if self._is_plus else clients.resize(frame, size)

    def convert(self, plan: Array, memory: dict[str, Any]) -> Array:
        actions = plan.astype(np.float32)
        actions[:, 6] = np.where(actions[:, 6] > 0.5, -1, 1)
        return actions.astype(np.float64)


class _Calvin(StarVlaClient):
    cameras = ("pixels/static", "pixels/gripper")

    def frame(self, frame: Array, size: clients.Size) -> Array:
        return clients.resize_with_padding(frame, size)

    def convert(self, plan: Array, memory: dict[str, Any]) -> Array:
        actions = plan.astype(np.float32)
        actions[:, 6] = np.where(actions[:, 6] > 0, 1, -1)
        return actions


class _Simpler(StarVlaClient):
    """It asks at every step, and takes a mean of what the latest plans have for that step."""

    cameras = (clients.SIMPLER_CAMERA,)

    def __init__(self, is_widowx: bool) -> None:
        self._is_widowx = is_widowx
        self.unnorm_key, self.steps = ("oxe_bridge", 7) if is_widowx else ("oxe_rt1", 2)

    def convert(self, plan: Array, memory: dict[str, Any]) -> Array:
        # Each plan loses a step at each call, so it counts for as many steps as it has.
        memory["plans"] = [*(older[1:] for older in memory.get("plans", ()) if len(older) > 1), plan]
        votes = np.stack([one[0] for one in memory["plans"]])
        cosines = (votes * plan[0]).sum(axis=1) / (np.linalg.norm(votes, axis=1) * np.linalg.norm(plan[0]) + 1e-7)
        weights = np.exp(0.1 * cosines)  # The plans that agree with the newest count a little more.
        action = ((weights / weights.sum())[:, None] * votes).sum(axis=0)
        turn = Rotation.from_euler("xyz", action[3:6].astype(np.float64)).as_rotvec()
        return np.array([[*action[:3], *turn, self._gripper(action[6], memory)]], np.float64)

    def _gripper(self, opening: float, memory: dict[str, Any]) -> float:
        if self._is_widowx:
            return 1 if opening > 0.5 else -1
        change = memory.setdefault("opening", opening) - opening
        if abs(change) > 0.5 and not memory.get("sticky"):
            memory["opening"] = opening
        return clients.sticky(memory, change, 10)


class _RoboCasa365(StarVlaClient):
    cameras, steps, action_size = ("pixels/robot0_agentview_left",), 8, 12

    def state(self, observation: Observation) -> dict[str, Array]:
        state = observation["agent_pos"][None]
        return {"state": np.concatenate([np.sin(state), np.cos(state)], axis=1)}

    def convert(self, plan: Array, memory: dict[str, Any]) -> Array:
        return np.roll(plan, 5, axis=1)  # The model has the arm's 7 values first, and LeRobot the base's 5.


def _client_for(benchmark: Benchmark, sample: EnvSpec) -> StarVlaClient:
    match env_type(benchmark):
        case kind if kind in LIBEROS:
            return _Libero(benchmark, sample)
        case "simpler":
            return _Simpler(clients.is_widowx(sample))
        case "calvin":
            return _Calvin()
    if "agent_pos" not in sample.state or _RoboCasa365.cameras[0] not in sample.cameras:
        raise QuickrollError("This server needs more than it would get. Drop --env.camera_name and --env.obs_type.")
    return _RoboCasa365()


class StarVlaPolicy(BatchedPolicy):
    def __init__(self, server: Server, rename_map: Mapping[str, str], context: LoadContext) -> None:
        super().__init__(context)
        if rename_map:
            raise QuickrollError("A starvla server knows the cameras only by their order. Drop --rename_map.")
        self._server, self._client = server, _client_for(context.benchmark, context.sample())
        is_ensembled = isinstance(self._client, _Simpler)
        if is_ensembled and server.settings.n_action_steps not in (None, 1):
            raise QuickrollError("On SimplerEnv, starVLA's client asks at every step. Drop --policy.n_action_steps.")
        self._connections = Connections(server, self._greet)
        self.borrowed.callback(self._connections.close)
        said = self._connections.greeting
        self._size = clients.stated_size(said.get("training_obs_image_size")) or clients.IMAGE_SIZE
        self._unnorm_key = self._choose_statistics(said)
        chosen = None if is_ensembled else server.settings.n_action_steps
        self._steps: int = chosen or self._client.steps or said["action_chunk_size"]
        if is_ensembled and said["action_chunk_size"] < self._steps:
            raise QuickrollError(
                f"starVLA's client ensembles {self._steps} plans, and this model's plans have fewer steps."
            )
        self.needs, self.actions_per_call = Needs(cameras=self._client.cameras), 1 if is_ensembled else self._steps
        names, (height, width) = ", ".join(map(feature_name, self._client.cameras)), self._size
        context.notify(Notice(f"The server gets {names} at {height}×{width}, in that order."))
        context.notify(Notice(f"n_action_steps: {self.actions_per_call}"))
        used = context.benchmark.lerobot_flags() if isinstance(self._client, _RoboCasa365) else None
        if used and not used.get("episode_length"):
            context.notify(condition(OWN_LIMITS, "protocol"))

    def _greet(self, connection: Connection) -> dict[str, Any]:
        said = unpack(connection.recv(self._server.patience))
        if not is_starvlas(said) or type(size := said["action_chunk_size"]) is not int or size < 1:
            raise CallError("its greeting lacks action_chunk_size or available_unnorm_keys")
        return said

    def _choose_statistics(self, said: Mapping[str, Any]) -> str | None:
        """None leaves the choice to the server."""
        key = self._server.settings.unnorm_key or self._client.unnorm_key
        known = list(map(str, said["available_unnorm_keys"])) if isinstance(said["available_unnorm_keys"], list) else []
        if key in known or (key is None and (said.get("default_unnorm_key") or len(known) < 2)):
            return key
        lack = f", and not of {key}" if key else ""
        raise QuickrollError(
            f"The server has the action statistics of {', '.join(known)}{lack}. Choose with --policy.unnorm_key."
        )

    def chunks(self, turns: Sequence[ActionRequest]) -> list[Array]:
        client = self._client
        examples = [
            {
                "image": [client.frame(turn.observations[-1][camera], self._size) for camera in client.cameras],
                "lang": prompt_of(turn.observations[-1], turn.job.task.text),
                **client.state(turn.observations[-1]),
            }
            for turn in turns
        ]
        request = pack({"examples": examples, "unnorm_key": self._unnorm_key, **SAMPLING})
        reply = unpack(self._connections.exchange(request, turns))
        if isinstance(error := reply.get("error"), dict):
            raise self._server.error(str(error.get("message")))
        if not isinstance(data := reply.get("data"), dict) or "actions" not in data:
            raise CallError("the server's reply has no 'data' with 'actions'")
        plans = numbers(data["actions"], "'actions'", len(turns), None, client.action_size)
        cut = [clients.first_steps(plan, self._steps) for plan in plans]
        # A threshold would hide a NaN from the episode's own check.
        return [
            client.convert(plan, turn.memory) if np.isfinite(plan).all() else plan
            for plan, turn in zip(cut, turns, strict=True)
        ]
