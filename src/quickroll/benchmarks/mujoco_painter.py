"""Rendering MuJoCo scenes: the same pixels as the benchmarks' own renderers give, for less work."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np
from OpenGL import GL

from quickroll.interfaces.observations import fitted
from quickroll.interfaces.records import Array
from quickroll.process.heap import discard
from quickroll.process.portable.patching import patched

type Textures = Mapping[int, Callable[[], Any]]

MAX_GEOMS = 1000
CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
MARGIN = 1.05  # A wider view than the camera's, so that rounding never hides something visible.


class Surfaces(NamedTuple):
    """What is at the centre of each pixel, bottom row first."""

    depth: Array  # Metres along the optical axis. Where there is nothing, it is the far clipping plane's.
    shapes: Array  # 1 more than the `segid` of the scene's geom, or 0 where there is nothing.


class View:
    """One camera's scene. Capturing takes microseconds, so it can be done before anyone asks for a frame."""

    def __init__(self, model: Any, camera: str, options: Any) -> None:
        self.scene = mujoco.MjvScene(model, MAX_GEOMS)
        self.surfaces: Surfaces | None = None  # Of the captured scene, once someone has drawn them.
        self._options = options
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._camera.fixedcamid = model.camera(camera).id

    def capture(self, model: Any, data: Any) -> None:
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self.scene)
        self.surfaces = None

    @property
    def camera(self) -> Any:
        """The captured pose and frustum. A scene holds one for each eye, and is drawn from between them."""
        return mujoco.mjv_averageCamera(*self.scene.camera)


class Canvas:
    """An OpenGL context that holds a model's meshes and textures. They are most of a simulator's memory."""

    def __init__(self, model: Any, viewport: Any, textures: Textures | None, options: Any) -> None:
        self.users = 0
        self.gl = mujoco.GLContext(viewport.width, viewport.height)
        self.gl.make_current()
        self.is_software = b"llvmpipe" in GL.glGetString(GL.GL_RENDERER)
        with _only_meshes_shown(model, options) if options else contextlib.nullcontext():
            self.context = _context_with_textures(model) if textures is None else _context_loading(model, textures)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)

    def free(self) -> None:
        self.gl.make_current()
        self.context.free()
        self.gl.free()


_canvases: dict[Hashable, Canvas] = {}


class Painter:
    """Draws one model, on a canvas that is made for the first frame. It takes the textures out of the model.

    Painters with an equal `source` and size share a canvas, so the source must fix the model's meshes and textures.
    If the model has only stand-ins, `textures` gives for each number a loader of a model that holds the real one.
    `options` promises that every view has those, so that the meshes which they hide can be left out.
    """

    def __init__(
        self,
        model: Any,
        width: int,
        height: int,
        textures: Textures | None = None,
        options: Any = None,
        source: Hashable = None,
    ) -> None:
        self._model = model
        self._textures = textures
        self._options = options
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._key = source or object(), width, height
        self._canvas: Canvas | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self._viewport.height, self._viewport.width

    def open(self) -> Canvas:
        if self._canvas is None:
            if self._key not in _canvases:
                buffer = self._model.vis.global_
                buffer.offwidth = max(buffer.offwidth, self._viewport.width)
                buffer.offheight = max(buffer.offheight, self._viewport.height)
                _canvases[self._key] = Canvas(self._model, self._viewport, self._textures, self._options)
            self._canvas = _canvases[self._key]
            self._canvas.users += 1
            if self._textures is None:
                discard(self._model.tex_data)
        return self._canvas

    def _context(self) -> Any:
        self.open().gl.make_current()
        return self.open().context

    def paint(self, view: View) -> Array:
        """The captured scene, bottom row first, as OpenGL gives it."""
        context = self._context()
        self._spare_work(view.scene)
        mujoco.mjr_render(self._viewport, view.scene, context)
        frame = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        mujoco.mjr_readPixels(frame, None, self._viewport, context)
        return frame

    def surfaces(self, view: View) -> Surfaces:
        """Draw the captured scene with each geom's number as its colour, and without anything that is see-through.

        The frame's own depth buffer would not do: it is multisampled, so its values lie off the pixels' centres.
        """
        context = self._context()
        colours, nearness = np.empty((*self.shape, 3), np.uint8), np.empty(self.shape, np.float32)
        self._spare_work(view.scene)
        with _drawing_numbers(view.scene):
            mujoco.mjr_render(self._viewport, view.scene, context)
        context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR  # The other way round loses precision.
        mujoco.mjr_readPixels(colours, nearness, self._viewport, context)
        near, far = view.camera.frustum_near, view.camera.frustum_far
        depth = near * far / (near + nearness.astype(np.float64) * (far - near))
        return Surfaces(depth.astype(np.float32), colours @ np.array([1, 2**8, 2**16], np.int32))

    def sketch(self, view: View, longest_side: int) -> Array:
        """As `paint`, but for people: smaller, and without shadows or reflections."""
        height, width = fitted((self._viewport.height, self._viewport.width), longest_side)
        self.open()
        flags = view.scene.flags.copy()
        view.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = view.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        try:
            with patched(self, _viewport=mujoco.MjrRect(0, 0, width, height)):
                return self.paint(view)
        finally:
            view.scene.flags[:] = flags

    def _spare_work(self, scene: Any) -> None:
        if self.open().is_software:  # A GPU does not notice the work that these save.
            if any(light.castshadow for light in scene.lights[: scene.nlight]):
                _exempt_floor_from_shadow_map(scene)
            else:
                _skip_meshes_out_of_view(scene, self._model, self._viewport.width / self._viewport.height)

    def close(self) -> None:
        canvas, self._canvas = self._canvas, None
        if canvas:
            canvas.users -= 1
            if not canvas.users:
                _canvases.pop(self._key).free()


@contextlib.contextmanager
def _drawing_numbers(scene: Any) -> Iterator[None]:
    """MuJoCo would draw what is see-through as solid, even the markers that robosuite hides by a negative alpha."""
    flags = scene.flags.copy()
    see_through = [(geom, geom.type) for geom in scene.geoms[: scene.ngeom] if geom.rgba[3] < 1]
    scene.flags[:] = False
    scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = flags[mujoco.mjtRndFlag.mjRND_CULL_FACE]
    scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = scene.flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = True
    for geom, _ in see_through:
        geom.type = mujoco.mjtGeom.mjGEOM_NONE
    try:
        yield
    finally:
        scene.flags[:] = flags
        for geom, kind in see_through:
            geom.type = kind


def _context_with_textures(model: Any) -> Any:
    """Textures are most of a scene's memory, so leave out those that nothing wears, and keep one copy of the rest."""
    widths, heights = model.tex_width.copy(), model.tex_height.copy()
    model.tex_width[:] = model.tex_height[:] = 1
    context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
    used = _textures_in_use(model)
    for texture, (start, width, height) in enumerate(zip(model.tex_adr, widths, heights, strict=True)):
        if texture in used:
            model.tex_width[texture], model.tex_height[texture] = width, height
            mujoco.mjr_uploadTexture(model, context, texture)
        discard(model.tex_data[start : start + width * height * model.tex_nchannel[texture]])
    return context


def _context_loading(model: Any, textures: Textures) -> Any:
    """Textures with equal loaders share one copy."""
    context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
    names = context.texture.copy()  # OpenGL's, by MuJoCo's numbers.
    uploaded = {}
    for texture in _textures_in_use(model):
        load = textures[texture]
        if load not in uploaded:
            uploaded[load] = context.texture[0] = names[texture]  # In its own model, it is number 0.
            mujoco.mjr_uploadTexture(load(), context, 0)
        names[texture] = uploaded[load]
    context.texture[:] = names
    return context


def _textures_in_use(model: Any) -> list[int]:
    materials = np.concatenate([model.geom_matid, model.site_matid, model.tendon_matid])
    worn = np.isin(np.arange(model.ntex), model.mat_texid[materials[materials >= 0]])
    return list(map(int, np.flatnonzero(worn | (model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX))))


@contextlib.contextmanager
def _only_meshes_shown(model: Any, options: Any) -> Iterator[None]:
    """A new context uploads every mesh and its convex hull, so make the others look empty to it."""
    shown = options.geomgroup[model.geom_group.clip(0, mujoco.mjNGROUP - 1)].astype(bool)
    meshes = model.geom_dataid[shown & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)]
    faces, hulls = model.mesh_facenum.copy(), model.mesh_graphadr.copy()
    model.mesh_facenum[~np.isin(np.arange(model.nmesh), meshes)] = 0
    if not options.flags[mujoco.mjtVisFlag.mjVIS_CONVEXHULL]:
        model.mesh_graphadr[:] = -1
    try:
        yield
    finally:
        model.mesh_facenum[:], model.mesh_graphadr[:] = faces, hulls


def _exempt_floor_from_shadow_map(scene: Any) -> None:
    """It fills most of the map, and its shadow falls only below itself. Decorations cast none."""
    floor = scene.geoms[0]
    if floor.type == mujoco.mjtGeom.mjGEOM_PLANE and floor.mat[2, 2] == 1:
        floor.category = mujoco.mjtCatBit.mjCAT_DECOR


def _skip_meshes_out_of_view(scene: Any, model: Any, aspect: float) -> None:
    geoms = scene.geoms[: scene.ngeom]
    meshes = [geom for geom in geoms if geom.type == mujoco.mjtGeom.mjGEOM_MESH]
    camera = mujoco.mjv_averageCamera(*scene.camera)
    if not meshes or camera.orthographic or camera.frustum_width or camera.frustum_center:
        return
    boxes = model.geom_aabb[[geom.objid for geom in meshes]]
    corners = boxes[:, None, :3] + CORNERS * boxes[:, None, 3:]
    corners = corners @ np.array([geom.mat.T for geom in meshes]) + np.array([geom.pos for geom in meshes])[:, None]
    hidden = _outside(corners, camera, aspect)
    for mirror in geoms:
        is_box = mirror.type == mujoco.mjtGeom.mjGEOM_BOX
        if mirror.reflectance > 0 and (is_box or mirror.type == mujoco.mjtGeom.mjGEOM_PLANE):
            normal = mirror.mat[:, 2]
            height = (corners - mirror.pos) @ normal - (mirror.size[2] if is_box else 0)
            hidden &= _outside(corners - 2 * height[..., None] * normal, camera, aspect)
    for geom in itertools.compress(meshes, hidden):
        geom.dataid = -1


def _outside(corners: Array, camera: Any, aspect: float) -> Array:
    """For each box, whether all its corners lie beyond one side of the view."""
    relative = corners - camera.pos
    reach = (relative @ camera.forward) * MARGIN * max(camera.frustum_top, -camera.frustum_bottom) / camera.frustum_near
    up, right = relative @ camera.up, relative @ np.cross(camera.forward, camera.up) / aspect
    return np.asarray(np.any([(side > reach).all(axis=1) for side in (up, -up, right, -right)], axis=0))
