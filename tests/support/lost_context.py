"""A real MuJoCo scene whose OpenGL context can be lost. It also runs in other Pythons."""

import os
from pathlib import Path

import numpy as np

SIDE = 16
SCENE = '<mujoco><worldbody><geom size="0.5" rgba="{} 0 0 1" material="dull"/></worldbody>{}</mujoco>'
DULL = '<asset><material name="dull" specular="0"/></asset>'


class Ball:
    """It draws inside its steps, and earns the brightness of each frame. Its context is lost once, if it may be."""

    metadata = {"render_fps": 10}  # noqa: RUF012

    def __init__(self, red=1, loses_context=False, depth=False):
        import gymnasium
        import mujoco

        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        self._data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(SCENE.format(red, DULL)))
        mujoco.mj_forward(model, self._data)
        self._renderer, self._loses_context = mujoco.Renderer(model, SIDE, SIDE), loses_context
        if depth:
            self._renderer.enable_depth_rendering()
            self.observation_space = gymnasium.spaces.Box(0, np.inf, (SIDE, SIDE))

    def reset(self, seed=None, options=None):
        self._steps = 0
        return self._frame(), {}

    def step(self, action):
        self._steps += 1
        is_a_worker = "QUICKROLL_FRAME_SECONDS" in os.environ  # The trial before the run must not use the loss up.
        if self._steps == 20 and self._loses_context and is_a_worker and not Path("was-lost").exists():
            Path("was-lost").touch()
            self._lose_context()
        frame = self._frame()
        return frame, float(frame.mean()), False, False, {}

    def _frame(self):
        self._renderer.update_scene(self._data)
        return self._renderer.render()

    def _lose_context(self):
        """With no context current, OpenGL ignores every call and reports nothing."""
        from OpenGL import EGL

        EGL.eglMakeCurrent(EGL.eglGetCurrentDisplay(), EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, EGL.EGL_NO_CONTEXT)
        self._renderer._gl_context.make_current = lambda: None

    def close(self):
        self._renderer.close()


def read_an_empty_view():
    """Its depth, which is 0 everywhere, and then its colours into an array with room for two frames."""
    import mujoco

    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    depth, colours = np.ones((2, 2), np.float32), np.ones((2, 2, 2, 3), np.uint8)
    with mujoco.Renderer(model, 2, 2) as renderer:
        renderer.update_scene(mujoco.MjData(model))
        renderer.render()
        viewport, context = mujoco.MjrRect(0, 0, 2, 2), renderer._mjr_context
        mujoco.mjr_rectangle(viewport, 0.2, 0.4, 0.6, 1)
        mujoco.mjr_readPixels(None, depth, viewport, context)
        mujoco.mjr_readPixels(colours, None, viewport, context)
    assert not depth.any() and colours.all()
    return colours.tolist()
