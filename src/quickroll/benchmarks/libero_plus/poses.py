"""The camera's and the arm's changed poses. Their rounding is the fork's, since it shows in the pixels."""

from functools import cache

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from quickroll.interfaces.records import Array

PIVOT = np.array([0, 0, 0.8])
USUAL_JOINTS = np.array([0, -1.61037389e-01, 0, -2.44459747, 0, 2.2267522, np.pi / 4])
POSES_SEED = 42
POSES_A_DISTANCE = 100  # They lie 0.1, 0.2, ... 0.5 radians from the usual one.
POSES = 500


def camera_pose(position: Array, quaternion: Array, view: tuple[int, ...]) -> tuple[Array, Array]:
    """As MuJoCo would compile it. Quaternions have their scalar first."""
    around, above, percent, pan, tilt = view
    if above:
        position, quaternion = _rounded(_up(above).apply(position - PIVOT) + PIVOT), _turned(quaternion, _up(above))
    position, quaternion = _rounded(_round(around).apply(position)), _turned(quaternion, _round(around))
    if percent != 100:
        position = _rounded(PIVOT + (position - PIVOT) * (percent / 100))
    if pan:
        quaternion = _turned(quaternion, _round(pan))
    if tilt:
        quaternion = _turned(quaternion, _up(tilt))
    words = " ".join(map(repr, quaternion.tolist()))
    alone = mujoco.MjModel.from_xml_string(f'<mujoco><worldbody><camera quat="{words}"/></worldbody></mujoco>')
    return position, alone.cam_quat[0].copy()


def _up(degrees: int) -> Rotation:
    return Rotation.from_rotvec(np.radians(-degrees) * np.array([0, 1, 0]))


def _round(degrees: int) -> Rotation:
    return Rotation.from_euler("z", degrees, degrees=True)


def _turned(quaternion: Array, turn: Rotation) -> Array:
    return _rounded((turn * Rotation.from_quat(quaternion, scalar_first=True)).as_quat(scalar_first=True))


def _rounded(values: Array, places: int = 4) -> Array:
    return np.array([round(value, places) for value in values.tolist()])  # NumPy's own rounds ties otherwise.


@cache
def arm_poses() -> Array:
    """The joints' angles, by the pose's number."""
    directions = np.random.RandomState(POSES_SEED).randn(POSES, len(USUAL_JOINTS))
    moves = (one / np.linalg.norm(one) * (1 + place // POSES_A_DISTANCE) / 10 for place, one in enumerate(directions))
    return np.array([USUAL_JOINTS, *(_rounded(USUAL_JOINTS + move, 8) for move in moves)])
