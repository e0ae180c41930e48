"""Which of a LIBERO observation's frames shows the scene, and which is the wrist camera's."""

from typing import NamedTuple

from quickroll.core.records import Sample
from quickroll.core.simulation import Benchmark

USUAL_NAMES = {"agentview_image": "image", "robot0_eye_in_hand_image": "image2"}


class LiberoCameras(NamedTuple):
    """Each is a key of the observation, or None if the run leaves that camera out."""

    scene: str | None = None
    wrist: str | None = None


def libero_cameras(benchmark: Benchmark, sample: Sample) -> LiberoCameras:
    settings = benchmark.experiment()
    names = settings.get("cameras") or settings.get("camera_name_mapping") or USUAL_NAMES
    keys = [f"pixels/{names.get(camera)}" for camera in USUAL_NAMES]
    if sample.cameras.keys() - keys:  # An environment server has names of its own, so there is only their order.
        return LiberoCameras(*list(sample.cameras)[:2])
    return LiberoCameras(*(key if key in sample.cameras else None for key in keys))
