"""The ids of a LIBERO segmentation, which are those of robosuite's "instance" segmentation."""

from typing import Any

import numpy as np

from quickroll.benchmarks.mujoco_sensors import Segments


def segments(env: Any) -> Segments:
    """0 is the room with its table. Then come the task's objects, its fixtures, the arm, its mount and the gripper."""
    instances, model = env.model.instances_to_ids, env.sim.model
    of_geom, of_site = np.zeros(model.ngeom, np.int32), np.zeros(model.nsite, np.int32)
    for number, parts in enumerate(instances.values(), start=1):
        of_geom[parts["geom"]] = of_site[parts["site"]] = number
    return Segments(["background", *instances], of_geom, of_site)
