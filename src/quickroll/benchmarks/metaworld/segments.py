"""The ids of a Meta-World segmentation."""

from typing import Any

import numpy as np

from quickroll.benchmarks.mujoco_sensors import Segments

BACKGROUND = ("world", "tablelink", "RetainingWall", "mocap")
ROBOT = "base"


def segments(model: Any) -> Segments:
    """0 is the room with its table, and 1 is the robot. Then come the scene's objects, and then its goal markers.

    An object is a body of the world with all its parts, and a goal marker is a site of the world.
    """
    names = ["background", "robot"]
    of_root = np.zeros(model.nbody, np.int32)
    of_root[model.body(ROBOT).id] = 1
    for root in np.unique(model.body_rootid):
        name = next((name for part in np.flatnonzero(model.body_rootid == root) if (name := model.body(part).name)), "")
        if name not in (*BACKGROUND, ROBOT):
            of_root[root] = len(names)
            names.append(name or f"body {root}")
    of_body = of_root[model.body_rootid]
    of_site = of_body[model.site_bodyid]
    for site in np.flatnonzero(model.site_bodyid == 0):
        of_site[site] = len(names)
        names.append(model.site(site).name)
    return Segments(names, of_body[model.geom_bodyid], of_site)
