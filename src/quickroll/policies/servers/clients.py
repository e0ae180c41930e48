"""What the projects' own clients have in common: the benchmarks that they know, their frames, and a sticky gripper."""

import importlib
import math
from collections.abc import Collection
from typing import Any

import numpy as np
from PIL import Image

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Array, EnvSpec, Observation, scene_of
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.plain_data import LIBERO_ROTATION, env_type, libero_cameras

type Size = tuple[int, int]  # The height and the width.

IMAGE_SIZE = (224, 224)
SIMPLER_CAMERA = "pixels/image"


def require_client(project: str, benchmark: Benchmark, known: Collection[str]) -> None:
    if env_type(benchmark) not in known:
        raise QuickrollError(
            f"quickroll knows what {project}'s client sends, and how it reads the actions, only with --env.type="
            f"{', '.join(known)}. Elsewhere, call the server from a Python policy of your own (--policy.entry)."
        )


def is_widowx(sample: EnvSpec) -> bool:
    """On SimplerEnv, whose other robot is Google's."""
    scene = scene_of(sample.task)
    if not scene.startswith(("widowx", "google_robot")):
        raise QuickrollError(
            f"SimplerEnv's two robots need different clients, and {scene!r} does not say which one it has. "
            "Start the task's name, or its scene's if it has one, with widowx or google_robot."
        )
    return scene.startswith("widowx")


def both_libero_cameras(benchmark: Benchmark, sample: EnvSpec) -> tuple[str, str]:
    scene, wrist = libero_cameras(benchmark, sample)
    if not scene or not wrist:
        raise QuickrollError("This server's client sends both of LIBERO's cameras. Drop --env.camera_name.")
    return scene, wrist


def libero_state(observation: Observation) -> Array:
    """The axis-angle is rounded as in openpi's and GR00T's clients, which multiply in another order than LeRobot."""
    if LIBERO_ROTATION not in observation:
        return observation["agent_pos"]  # LeRobot's own environment has built it.
    quaternion = observation[LIBERO_ROTATION]
    w = min(1.0, max(-1.0, float(quaternion[3])))
    sine = math.sqrt(1 - w * w)
    rotation = quaternion[:3] * (2 * math.acos(w)) / sine if sine else np.zeros(3)
    return np.concatenate([observation["robot_state/eef/pos"], rotation, observation["robot_state/gripper/qpos"]])


def resize(frame: Array, size: Size) -> Array:
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))


def resize_with_padding(frame: Array, size: Size = IMAGE_SIZE) -> Array:
    height, width, _ = frame.shape
    scale = max(height / size[0], width / size[1])
    resized = Image.fromarray(resize(frame, (int(height / scale), int(width / scale))))
    canvas = Image.new("RGB", size[::-1])
    canvas.paste(resized, ((canvas.width - resized.width) // 2, (canvas.height - resized.height) // 2))
    return np.asarray(canvas)


def resize_with_opencv(frame: Array, size: Size, interpolation: str) -> Array:
    """Pillow's filters give other pixels than OpenCV's."""
    try:
        cv2 = importlib.import_module("cv2")
    except ImportError:
        raise QuickrollError(
            "This server's client resizes frames with OpenCV. Run `pip install opencv-python-headless`."
        ) from None
    return np.asarray(cv2.resize(frame, size[::-1], interpolation=getattr(cv2, interpolation)))


def stated_size(value: Any) -> Size | None:
    """The size of frames that a server's greeting names, if it names one."""
    if not isinstance(value, list) or len(value) != 2 or not all(type(n) is int and 0 < n <= 4096 for n in value):
        return None
    return value[0], value[1]


def first_steps(plan: Array, steps: int) -> Array:
    if len(plan) < steps:
        raise QuickrollError(f"The server plans {len(plan)} steps. Pass --policy.n_action_steps={len(plan)}.")
    return plan[:steps].copy()


def sticky(memory: dict[str, Any], command: float, steps: int) -> float:
    """The Google robot's gripper takes changes, and a large one is held for `steps` steps, whatever comes meanwhile."""
    if not memory.get("sticky") and abs(command) > 0.5:
        memory["sticky"] = [command] * steps
    return float(memory["sticky"].pop()) if memory.get("sticky") else command
