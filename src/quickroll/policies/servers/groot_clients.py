"""What GR00T's own loop sends on each benchmark, and how it turns the reply into the simulator's actions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from quickroll.bridge.results import LIBEROS
from quickroll.interfaces.errors import CallError, QuickrollError
from quickroll.interfaces.records import Array, EnvSpec, Observation
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.plain_data import env_type, gives_raw_libero
from quickroll.policies.servers import clients
from quickroll.policies.servers.encoding import numbers

LANGUAGE = "annotation.human.action.task_description"
POSE = ("x", "y", "z", "roll", "pitch", "yaw")
ENV_FLAGS: dict[str, dict[str, Any]] = {
    # GR00T has no loop for LIBERO's variants, some of which are defined by the init states that its protocol drops.
    **{kind: {"protocol": "openvla"} for kind in LIBEROS},
    **{kind: {"protocol": "groot"} for kind in ("libero", "simpler", "robocasa_v02")},
}


class GrootClient(ABC):
    tag: str  # The server's --embodiment-tag.
    steps: int  # The actions that are taken from each plan, as in GR00T's instructions for the benchmark.
    cameras: Mapping[str, str]  # From each video key to the camera that it shows.
    action_sizes: ClassVar[Mapping[str, int]] = dict.fromkeys((*POSE, "gripper"), 1)  # In the simulator's order.

    @abstractmethod
    def frame(self, key: str, frame: Array) -> Array: ...

    @abstractmethod
    def state(self, observation: Observation) -> Mapping[str, Any]: ...

    @abstractmethod
    def _convert(self, actions: Array, memory: dict[str, Any]) -> Array: ...

    def chunks(self, reply: Any, memories: list[dict[str, Any]], steps: int) -> list[Array]:
        """From the server's map of action keys, which may have the prefix `action.`, to each episode's chunk."""
        if not isinstance(reply, dict):
            raise CallError(f"the server's actions are not a map, but of type {type(reply).__name__}")
        given = {str(key).removeprefix("action."): value for key, value in reply.items()}
        parts: list[Array] = []
        for key, size in self.action_sizes.items():
            if key not in given:
                raise CallError(f"the server's reply has no action '{key}', but only {str(list(given))[:200]}")
            parts.append(
                numbers(given[key], f"action '{key}'", len(memories), parts[0].shape[1] if parts else None, size)
            )
        plans = [clients.first_steps(plan, steps) for plan in np.concatenate(parts, axis=2)]
        # A threshold would hide a NaN from the episode's own check.
        return [
            self._convert(plan, memory) if np.isfinite(plan).all() else plan
            for plan, memory in zip(plans, memories, strict=True)
        ]


class _Libero(GrootClient):
    tag, steps = "LIBERO_PANDA", 8

    def __init__(self, benchmark: Benchmark, sample: EnvSpec) -> None:
        self.cameras = dict(zip(("image", "wrist_image"), clients.both_libero_cameras(benchmark, sample), strict=True))
        self._is_raw = gives_raw_libero(benchmark, sample)
        if not sample.state:
            raise QuickrollError("GR00T's client sends the robot's state. Drop --env.obs_type.")

    def frame(self, key: str, frame: Array) -> Array:
        return frame[::-1, ::-1] if self._is_raw else frame

    def state(self, observation: Observation) -> Mapping[str, Any]:
        state = clients.libero_state(observation)  # An axis-angle, whatever the keys say.
        return dict(zip(POSE, state[:6], strict=True)) | {"gripper": state[6:]}

    def _convert(self, actions: Array, memory: dict[str, Any]) -> Array:
        actions[:, 6] = -np.sign(2 * actions[:, 6] - 1)
        return actions


class _GoogleRobot(GrootClient):
    tag, steps = "SIMPLER_ENV_GOOGLE", 1

    def __init__(self) -> None:
        self.cameras = {"image": clients.SIMPLER_CAMERA}

    def frame(self, key: str, frame: Array) -> Array:
        return clients.resize_with_opencv(frame, (256, 320), "INTER_LINEAR")

    def state(self, observation: Observation) -> Mapping[str, Any]:
        position, turn, opening = np.split(observation["agent_pos"], [3, 7])
        turn = -turn if turn[0] < 0 else turn  # Its `eef_pos` comes from a matrix, so w is never negative.
        keys = ("x", "y", "z", "rw", "rx", "ry", "rz", "gripper")
        return dict(zip(keys, [*position, *turn, 1 - opening], strict=True))

    def _convert(self, actions: Array, memory: dict[str, Any]) -> Array:
        actions[:, 6] = [clients.sticky(memory, -(2 * opening - 1), 15) for opening in actions[:, 6]]
        return actions


class _WidowX(GrootClient):
    tag, steps = "SIMPLER_ENV_WIDOWX", 4

    def __init__(self) -> None:
        self.cameras = {"image_0": clients.SIMPLER_CAMERA}

    def frame(self, key: str, frame: Array) -> Array:
        return clients.resize_with_opencv(frame, (256, 256), "INTER_LINEAR")

    def state(self, observation: Observation) -> Mapping[str, Any]:
        position, turn, opening = np.split(observation["agent_pos"], [3, 7])
        # Bridge's angles are 0 for a hand that points down.
        turned = Rotation.from_quat(turn, scalar_first=True) * Rotation.from_euler("y", -np.pi / 2)
        return dict(zip(POSE, [*position, *turned.as_euler("xyz")], strict=True)) | {"pad": 0, "gripper": opening}

    def _convert(self, actions: Array, memory: dict[str, Any]) -> Array:
        actions[:, 6] = np.where(actions[:, 6] > 0.5, 1, -1)
        return actions


class _RoboCasa(GrootClient):
    tag, steps = "ROBOCASA_PANDA_OMRON", 8
    action_sizes: ClassVar[Mapping[str, int]] = {
        "end_effector_position": 3,
        "end_effector_rotation": 3,
        "gripper_close": 1,
        "base_motion": 4,
        "control_mode": 1,
    }
    _views: ClassVar = {"side_0": "agentview_left", "side_1": "agentview_right", "wrist_0": "eye_in_hand"}
    _states: ClassVar = {
        "gripper_qpos": "gripper_qpos",
        "gripper_qvel": "gripper_qvel",
        "base_position": "base_pos",
        "base_rotation": "base_quat",
        "end_effector_position_relative": "base_to_eef_pos",
        "end_effector_rotation_relative": "base_to_eef_quat",
        "end_effector_position_absolute": "eef_pos",
        "end_effector_rotation_absolute": "eef_quat",
        "joint_position": "joint_pos",
        "joint_position_cos": "joint_pos_cos",
        "joint_position_sin": "joint_pos_sin",
        "joint_velocity": "joint_vel",
    }

    def __init__(self) -> None:
        views = self._views.items()
        self.cameras = {f"res{size}_image_{key}": f"pixels/robot0_{name}" for size in (256, 512) for key, name in views}

    def frame(self, key: str, frame: Array) -> Array:
        return clients.resize_with_opencv(frame, (256, 256), "INTER_LINEAR") if "256" in key else frame

    def state(self, observation: Observation) -> Mapping[str, Any]:
        return {key: observation[f"robot0_{name}"] for key, name in self._states.items()}

    def _convert(self, actions: Array, memory: dict[str, Any]) -> Array:
        actions[:, [6, 11]] = np.where(actions[:, [6, 11]] < 0.5, -1, 1)
        return actions.astype(np.float64)


def client_for(benchmark: Benchmark, sample: EnvSpec) -> GrootClient:
    clients.require_client("groot", benchmark, ENV_FLAGS)
    match env_type(benchmark):
        case kind if kind in LIBEROS:
            return _Libero(benchmark, sample)
        case "simpler":
            return _WidowX() if clients.is_widowx(sample) else _GoogleRobot()
        case _:
            return _RoboCasa()
