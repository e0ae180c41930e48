"""Observations and actions as NumPy arrays, for policies that are not LeRobot's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.observations import OWN_KEYS, PROMPT, feature_name, is_camera, prompt_of
from quickroll.interfaces.records import Array, EnvSpec, Observation
from quickroll.interfaces.simulation import Benchmark

LIBERO_ROTATION = "robot_state/eef/quat"
SENSORS = ("depth", "segmentation", "intrinsics", "extrinsics")  # They come as the policy should see them.
NAMES = {key: name for name, key in OWN_KEYS.items()}
USUAL_NAMES = {"agentview_image": "image", "robot0_eye_in_hand_image": "image2"}


def env_type(benchmark: Benchmark) -> str:
    """Its `--env.type`, if any client knows it."""
    return benchmark.known_as or str((benchmark.lerobot_flags() or {}).get("type"))


def is_libero(benchmark: Benchmark) -> bool:
    return env_type(benchmark).startswith("libero")


def gives_raw_libero(benchmark: Benchmark, sample: EnvSpec) -> bool:
    if LIBERO_ROTATION in sample.state:
        return True
    return is_libero(benchmark) and not benchmark.is_lerobots_own and "agent_pos" not in sample.state


def as_lerobot_sees(observation: Observation, is_raw_libero: bool) -> Observation:
    """LeRobot turns LIBERO's frames by 180°, and makes one state of 8 values."""
    if not is_raw_libero:
        return observation
    seen = {key: value[::-1, ::-1] for key, value in observation.items() if is_camera(key)}
    seen |= {key: value for key, value in observation.items() if key.partition("/")[0] in SENSORS}
    if LIBERO_ROTATION in observation:
        turn = axis_angle(observation[LIBERO_ROTATION].astype(np.float32))
        parts = observation["robot_state/eef/pos"], turn, observation["robot_state/gripper/qpos"]
        seen["agent_pos"] = np.concatenate(parts)
    return seen


def axis_angle(quaternion: Array) -> Array:
    """From (x, y, z, w), in its own precision, with an angle of up to 2π as in robosuite."""
    w = np.clip(quaternion[3], -1, 1)
    sine = np.sqrt(1 - w * w)
    return np.asarray(quaternion[:3] * (2 * np.arccos(w) / sine if sine else 0))


def lerobot_name(key: str, rename_map: Mapping[str, str]) -> str:
    name = feature_name(key) if is_camera(key) else NAMES.get(key) or f"observation.{key.replace('/', '.')}"
    return rename_map.get(name, name)


def named(observation: Observation, text: str, is_raw_libero: bool, rename_map: Mapping[str, str]) -> dict[str, Any]:
    """Copies, under LeRobot's names, with the task's text."""
    seen = {key: value for key, value in as_lerobot_sees(observation, is_raw_libero).items() if key != PROMPT}
    arrays = {}
    for key, value in seen.items():
        name = lerobot_name(key, rename_map)
        if key == "agent_pos" and "state" in seen:  # Each keeps its own name.
            name = rename_map.get("observation.agent_pos", "observation.agent_pos")
        if name in arrays:
            raise QuickrollError(
                f"Two parts of the observation would both reach the policy as {name}. Rename one in the environment, "
                "or check --rename_map."
            )
        arrays[name] = value.astype(np.float32 if value.dtype.kind == "f" else value.dtype, order="C")
    return {**arrays, "task": prompt_of(observation, text)}


class LiberoCameras(NamedTuple):
    """Each is a key of the observation, or None if the run leaves that camera out."""

    scene: str | None = None
    wrist: str | None = None


def libero_cameras(benchmark: Benchmark, sample: EnvSpec) -> LiberoCameras:
    settings = benchmark.experiment()
    names = settings.get("cameras") or settings.get("camera_name_mapping") or USUAL_NAMES
    keys = [f"pixels/{names.get(camera)}" for camera in USUAL_NAMES]
    if sample.cameras.keys() - keys:  # An environment server has names of its own, so there is only their order.
        return LiberoCameras(*list(sample.cameras)[:2])
    return LiberoCameras(*(key if key in sample.cameras else None for key in keys))
