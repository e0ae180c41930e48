"""openpi's wire format, and the observation that its LIBERO policies expect."""

import math
from typing import Any

import msgpack
import numpy as np
from PIL import Image

from quickroll.core.records import Array, Observation

IMAGE_SIZE = 224
RENDER_SIZE = 256


def pack(message: Any) -> bytes:
    def encode(array: Array) -> dict[bytes, Any]:
        return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}

    return bytes(msgpack.packb(message, default=encode))


def unpack(frame: bytes) -> Any:
    def decode(fields: dict[Any, Any]) -> Any:
        if b"__ndarray__" not in fields and b"__npgeneric__" not in fields:
            return fields
        dtype = np.dtype(fields[b"dtype"])
        if dtype.kind not in "biufSU":
            raise ValueError(f"an array of type {dtype} is not plain data")
        if b"__npgeneric__" in fields:
            return dtype.type(fields[b"data"])
        return np.frombuffer(fields[b"data"], dtype).reshape(fields[b"shape"])

    return msgpack.unpackb(frame, object_hook=decode, strict_map_key=False)


def libero_request(observation: Observation, cameras: tuple[str, ...], prompt: str) -> dict[str, Any]:
    if "agent_pos" in observation:  # LeRobot's own environment has turned the frames and built the state.
        state, frames = [observation["agent_pos"]], [observation[camera] for camera in cameras]
    else:
        state = [
            observation["robot_state/eef/pos"],
            axis_angle(observation["robot_state/eef/quat"]),
            observation["robot_state/gripper/qpos"],
        ]
        frames = [observation[camera][::-1, ::-1] for camera in cameras]
    scene, wrist = map(resize_with_padding, frames)
    return {
        "observation/image": scene,
        "observation/wrist_image": wrist,
        "observation/state": np.concatenate(state),
        "prompt": prompt,
    }


def axis_angle(quaternion: Array) -> Array:
    """From (x, y, z, w), with an angle of up to 2π as in robosuite."""
    w = float(np.clip(quaternion[3], -1, 1))
    sine = math.sqrt(1 - w * w)
    return quaternion[:3] * 2 * math.acos(w) / sine if sine else np.zeros(3)


def resize_with_padding(frame: Array) -> Array:
    height, width, _ = frame.shape
    scale = max(height, width) / IMAGE_SIZE
    resized = Image.fromarray(frame).resize((int(width / scale), int(height / scale)), Image.Resampling.BILINEAR)
    canvas = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE))
    canvas.paste(resized, ((IMAGE_SIZE - resized.width) // 2, (IMAGE_SIZE - resized.height) // 2))
    return np.asarray(canvas)
