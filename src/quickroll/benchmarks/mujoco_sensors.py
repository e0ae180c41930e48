"""Depth, segmentation and camera matrices that line up with a MuJoCo camera's frame as a policy sees it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import mujoco
import numpy as np

from quickroll.benchmarks.mujoco_painter import Painter, Surfaces, View
from quickroll.interfaces.records import Array


class Segments(NamedTuple):
    """The ids of a segmentation. 0 is the background."""

    names: list[str]  # By id.
    of_geom: Array
    of_site: Array


class Sensors:
    """The sensors of a simulator's cameras, under the keys that `Simulator.sensor_shapes` describes.

    Both simulators hand a policy the upright frame with its columns reversed. Meta-World reverses the rows too, which
    is the view of a camera that is rolled by 180°. LIBERO does not, and no pose of a camera gives a mirror image. So
    that the extrinsics are always a rigid pose, a mirror image has a negative focal length `fx`.

    Depth is measured along the optical axis. The centre of the top left pixel is at (0, 0).
    """

    def __init__(
        self, painter: Painter, views: Mapping[str, View], segments: Callable[[], Segments], *, is_mirrored: bool
    ) -> None:
        self._painter, self._make_segments, self._is_mirrored = painter, segments, is_mirrored
        kinds = {
            "depth": (self._depth, painter.shape),
            "segmentation": (self._segmentation, painter.shape),
            "intrinsics": (self._intrinsics, (3, 3)),
            "extrinsics": (self._extrinsics, (4, 4)),
        }
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._readers: dict[str, tuple[Callable[[View], Array], View]] = {}
        for camera, view in views.items():
            for kind, (reader, shape) in kinds.items():
                key = kind + camera.removeprefix("pixels")
                self.shapes[key], self._readers[key] = shape, (reader, view)

    @cached_property
    def segments(self) -> Segments:
        return self._make_segments()

    def read(self, key: str) -> Array:
        """Of the moment at which the camera's view was last captured."""
        reader, view = self._readers[key]
        return reader(view)

    def _surfaces(self, view: View) -> Surfaces:
        """One drawing serves both the depth and the segmentation."""
        if view.surfaces is None:
            view.surfaces = self._painter.surfaces(view)
        return view.surfaces

    def _as_seen(self, bottom_row_first: Array) -> Array:
        return bottom_row_first[:: -1 if self._is_mirrored else 1, ::-1].copy()

    def _depth(self, view: View) -> Array:
        return self._as_seen(self._surfaces(view).depth)

    def _segmentation(self, view: View) -> Array:
        tables = {mujoco.mjtObj.mjOBJ_GEOM: self.segments.of_geom, mujoco.mjtObj.mjOBJ_SITE: self.segments.of_site}
        ids = np.zeros(view.scene.ngeom + 1, np.int32)
        for shape in view.scene.geoms[: view.scene.ngeom]:
            if (table := tables.get(mujoco.mjtObj(shape.objtype))) is not None:
                ids[shape.segid + 1] = table[shape.objid]
        return self._as_seen(ids[self._surfaces(view).shapes])

    def _intrinsics(self, view: View) -> Array:
        camera, (height, width) = view.camera, self._painter.shape
        focal = height * camera.frustum_near / (camera.frustum_top - camera.frustum_bottom)
        fx = -focal if self._is_mirrored else focal
        return np.array([[fx, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]], np.float32)

    def _extrinsics(self, view: View) -> Array:
        """From the camera to the world, with OpenCV's axes: x to the right, y down and z forward."""
        camera, pose = view.camera, np.eye(4, dtype=np.float32)
        down = -camera.up if self._is_mirrored else camera.up
        pose[:3] = np.column_stack([np.cross(down, camera.forward), down, camera.forward, camera.pos])
        return pose
