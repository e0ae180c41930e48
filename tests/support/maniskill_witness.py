"""Runs in the guest that holds ManiSkill's simulators, so that the tests share one start of its renderer."""

from mani_skill.sensors.camera import Camera

from bench import sapien_loops
from quickroll.benchmarks.maniskill.portable import player as maniskill

_drawn, _capture = [], Camera.capture
Camera.capture = lambda camera: _drawn.append(camera.uid) or _capture(camera)


class Witness:
    plain_loop = staticmethod(sapien_loops.maniskill)
    step_limits = staticmethod(maniskill.step_limits)

    def draws(self):
        """The number of times that the base camera was drawn since the last call."""
        number = _drawn.count("base_camera")
        _drawn.clear()
        return number
