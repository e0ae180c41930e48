"""One scene of LIBERO-plus, in any of the variants that share it."""

import contextlib
import tempfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.definitions import Definition
from quickroll.benchmarks.libero.flags import LiberoFlags
from quickroll.benchmarks.libero.packages import OBJECTS_DICT, STYLE_MAPPING, MujocoXMLObject
from quickroll.benchmarks.libero.published import PublishedFiles
from quickroll.benchmarks.libero.simulator import LiberoSimulator
from quickroll.benchmarks.libero_plus.changes import Changes
from quickroll.benchmarks.libero_plus.noise import corrupt
from quickroll.benchmarks.libero_plus.poses import arm_poses, camera_pose
from quickroll.benchmarks.libero_plus.scenery import Scenery
from quickroll.interfaces.records import Array, Step, Task
from quickroll.interfaces.simulation import Simulator
from quickroll.process.portable.patching import patched

CAMERA = "agentview"


class PlusSimulator(LiberoSimulator):
    def __init__(self, flags: LiberoFlags, published: PublishedFiles, task: Task) -> None:
        changes = Changes.of(task.name)
        root, scenery = published.root, Scenery(published)
        definition = Definition(
            root / changes.problem_file if changes.problem_file else files.problem_file(changes.base)
        )
        starts = (
            root / changes.start_states_file if changes.start_states_file else files.start_states_file(changes.base)
        )
        room, arena = scenery.room(definition), dict[str, Any]()
        if room.model:
            styles = {f"{part}_style": style for part, (style, _) in room.styles.items()}
            arena = {"scene_xml": str(root / room.model), "scene_properties": styles}
        added = {name: partial(AddedObject, root / model) for name, model in scenery.added_objects(definition).items()}
        with contextlib.ExitStack() as building:
            building.enter_context(patched(OBJECTS_DICT, **added))
            building.enter_context(patched(STYLE_MAPPING, **{part: dict([one]) for part, one in room.styles.items()}))
            problem = Path(building.enter_context(tempfile.TemporaryDirectory())) / "problem.bddl"
            problem.write_text(definition.text.replace(definition.problem, room.problem), encoding="utf-8")
            super().__init__(flags, problem, starts, **arena)
        camera = self._env.model.worldbody.find(f"camera[@name='{CAMERA}']")
        self._usual_pose = [np.array(camera.get(name).split(), float) for name in ("pos", "quat")]
        self._noisy_camera = f"pixels/{flags.camera_names().get(f'{CAMERA}_image')}"
        self.vary(task)

    def vary(self, task: Task) -> None:
        changes = Changes.of(task.name)
        with self._compiled.amended() as model:
            camera = model.camera(CAMERA)
            camera.pos, camera.quat = camera_pose(self._usual_pose[0], self._usual_pose[1], changes.view)
        self._env.robots[0].init_qpos = arm_poses()[changes.pose]
        self._noise, self._name = changes.noise, task.name

    def reset(self, index: int, seed: int) -> None:
        super().reset(index, seed)
        self._seed, self._steps = seed, 0

    def step(self, action: Array) -> Step:
        self._steps += 1
        return super().step(action)

    def render(self, camera: str) -> Array:
        frame = super().render(camera)
        if not self._noise or camera != self._noisy_camera:
            return frame
        generator = np.random.RandomState([zlib.crc32(self._name.encode()), self._seed, self._steps])
        return corrupt(frame, self._noise, generator)

    def sketch(self, camera: str | None, longest_side: int) -> Any:
        """Whoever watches should see the noise."""
        return Simulator.sketch(self, camera, longest_side) if self._noise else super().sketch(camera, longest_side)


class AddedObject(MujocoXMLObject):  # type: ignore[misc]
    category_name = "added"
    rotation_axis = None

    def __init__(self, model: Path, name: str) -> None:
        joints = [{"type": "free", "damping": "0.0005"}]
        super().__init__(str(model), name=name, joints=joints, obj_type="all", duplicate_collision_geoms=False)
        self.object_properties: dict[str, Any] = {"vis_site_names": {}}
        self.rotation = {"x": (-np.pi / 2, -np.pi / 2), "y": (-np.pi, -np.pi), "z": (np.pi, np.pi)}

    def _get_object_subtree(self) -> Any:
        """Some of these models lack the outer body that robosuite looks inside."""
        wrapped = ElementTree.Element("worldbody")
        bodies = self.worldbody.findall("body/body[@name='object']") or self.worldbody.findall("body[@name='object']")
        ElementTree.SubElement(wrapped, "body").extend(bodies)
        with patched(self, worldbody=wrapped):
            return super()._get_object_subtree()
