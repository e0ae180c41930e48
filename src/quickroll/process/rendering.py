"""Choosing the OpenGL renderer that workers use, by having it draw a frame."""

import contextlib
import itertools
import multiprocessing.connection
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from quickroll.interfaces.errors import ProcessLostError, QuickrollError, describe, unknown
from quickroll.interfaces.records import NO_RENDERER, SOFTWARE, Renderer
from quickroll.process.children import PROBE_SECONDS, Child, describe_exit
from quickroll.process.gpus import visible_gpus
from quickroll.process.hardware import usable_cores
from quickroll.process.portable.egl import EglDevice, egl_devices, is_software, suitable_egl_devices
from quickroll.process.timing import format_duration

BACKENDS = ("egl", "osmesa", "glfw", "cgl")
CONTEXT_SECONDS = 20  # A driver that is not kept loaded takes seconds to start.
PROBE_FRAME_SECONDS = 5
CROWD = 8
PROBE_PIXELS = 64
RED_BALL = f"""
<mujoco>
  <visual>
    <global offwidth="{PROBE_PIXELS}" offheight="{PROBE_PIXELS}"/>
    <quality shadowsize="0" numslices="8" numstacks="8"/>
  </visual>
  <worldbody><geom size="0.5" rgba="1 0 0 1"/></worldbody>
</mujoco>
"""


def choose_renderer(device: str = "auto", stored: str | None = None, cuda_index: int = 0) -> Renderer:
    """The first renderer that works on `device`. MUJOCO_GL decides if set, else a resumed run's `stored` one."""
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    if asked and asked not in BACKENDS:
        raise unknown("MUJOCO_GL", asked, BACKENDS)
    on_linux = ["osmesa", "egl"] if device == "cpu" else ["egl", "osmesa", "glfw"]
    backends = ["glfw", "cgl"] if sys.platform == "darwin" else on_linux
    candidates = [(backend, device) for backend in ([asked] if asked else backends)]
    if stored and stored != NO_RENDERER.name:
        backend, stored_device = stored.split()[0], "cpu" if SOFTWARE in stored else "gpu"
        if backend in BACKENDS and asked in ("", backend) and device in ("auto", stored_device):
            candidates.insert(0, (backend, stored_device))
    failures: list[str] = []
    for backend, kind in dict.fromkeys(candidates):
        for result in _renderers(backend, kind, cuda_index):
            if isinstance(result, Renderer):
                return replace(result, passed_over="\n".join(dict.fromkeys(failures)))
            failures.append(f"  {result}")
    fix = "Unset MUJOCO_GL to try the others, or install" if asked else "Install"
    raise QuickrollError(
        f"No renderer works{'' if device == 'auto' else f' on the {device.upper()}'}.\n"
        + "\n".join(dict.fromkeys(failures))
        + f"\n{fix} one (Debian, Ubuntu: apt install libegl1 libgl1 libgl1-mesa-dri libosmesa6). "
        "A container needs NVIDIA_DRIVER_CAPABILITIES=all to render on its GPU."
    )


def why_not_on_the_gpu(renderer: Renderer) -> str:
    """It is empty unless `renderer` is software, and an NVIDIA card is here."""
    if SOFTWARE not in renderer.name or not renderer.environment or not visible_gpus():
        return ""
    causes = (
        "The usual causes are a container without NVIDIA_DRIVER_CAPABILITIES=all, a driver that was installed without "
        "its graphics libraries, WSL 2, a MIG slice, and MUJOCO_GL=osmesa."
    )
    return f"The GPU does not draw:\n{renderer.passed_over}\n{causes}" if renderer.passed_over else causes


def why_it_cannot_draw(renderer: Renderer) -> str:
    """Draw a frame with one of MuJoCo's GPU renderers again. It is empty if that works, and for any other renderer."""
    if "MUJOCO_GL" not in renderer.environment:
        return ""
    with contextlib.closing(_Probe(renderer.environment)) as trial:
        found = trial.draw({}, is_on_a_gpu=True)
    return found if isinstance(found, str) else ""


def _renderers(backend: str, device: str, cuda_index: int) -> Iterator[Renderer | str]:
    """For each device of `backend`, with the best first, its renderer or why it has none."""
    environment = {"MUJOCO_GL": backend} | ({"PYOPENGL_PLATFORM": backend} if backend in ("egl", "osmesa") else {})
    for place in itertools.count():
        with contextlib.closing(_Probe(environment)) as trial:
            if isinstance(listed := trial.egl_devices(), str):
                yield f"{backend}: {listed}"
                return
            named = os.environ.get("MUJOCO_EGL_DEVICE_ID", "").strip()
            numbers = [int(named)] if listed and named.isdecimal() else suitable_egl_devices(listed, device, cuda_index)
            label, own, egl = backend, dict[str, str](), None
            if place < len(numbers):
                label = f"{backend}, device {numbers[place]}"
                own = egl_environment(numbers[place], os.environ.get("CUDA_VISIBLE_DEVICES"))
                egl = dict(enumerate(listed)).get(numbers[place])
            # Only now can the CPU still take over, so it is worth trying the GPU as a run's workers will use it.
            crowd = min(CROWD, 1 + usable_cores()) if device == "auto" and egl and not egl.software else 1
            found = trial.draw(own, bool(egl and not egl.software), crowd)
        if isinstance(found, str):
            yield f"{label}: {found}"
        elif device != "auto" and found.software != (device == "cpu"):
            yield f"{label}: it renders on the {'CPU' if found.software else 'GPU'}"
        else:
            card = cuda_index if egl is None or egl.cuda_index is None else egl.cuda_index
            yield Renderer(f"{backend} ({SOFTWARE if found.software else found.vendor})", environment | own, card)
        if place + 1 >= len(numbers):
            return


class _Context(NamedTuple):
    software: bool
    vendor: str


class _Probe:
    """Tries a backend in other processes, since it is chosen once, on import, and a bad one can crash or hang."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {"PYOPENGL_PLATFORM": None, **environment}
        self._children = [Child.fresh("it", _draw_a_frame, self._environment)]
        self._listed = 0  # How many of them have named EGL's devices.

    def egl_devices(self) -> list[EglDevice] | str:
        waiting, self._listed = self._children[self._listed :], len(self._children)
        devices: list[EglDevice] | str = _answer(waiting, PROBE_SECONDS, "as it starts")
        return devices

    def draw(self, variables: Mapping[str, str], is_on_a_gpu: bool, crowd: int = 1) -> _Context | str:
        """Some drivers draw for one process and hang for several, so a `crowd` draws at the same moment."""
        self._children += [Child.fresh("it", _draw_a_frame, self._environment) for _ in range(crowd - 1)]
        if isinstance(failure := self.egl_devices(), str):
            return failure
        found: _Context | str = ""
        for seconds, step in ((CONTEXT_SECONDS, "as its context opens"), (PROBE_FRAME_SECONDS, "at its first frame")):
            for child in self._children:
                child.send(variables)
            if isinstance(found := _answer(self._children, seconds if is_on_a_gpu else PROBE_SECONDS, step), str):
                break
        return found

    def close(self) -> None:
        for child in self._children:
            child.send_signal(signal.SIGKILL)  # All at once, since each takes a moment to leave the driver.
        for child in self._children:
            child.close()


def _answer(children: Sequence[Child], seconds: float, step: str) -> Any:
    """The answer that they all give, or else one line that says what failed."""
    answer = None
    for child in children:
        if not multiprocessing.connection.wait([child.socket], seconds):
            return f"it hung for {format_duration(seconds)} {step}"
        try:
            answer = child.receive()
        except ProcessLostError:
            return f"it {describe_exit(child.status or 0)} {step}"
        if isinstance(answer, str):
            break
    return answer


def _draw_a_frame(parent: Connection) -> None:
    """Name EGL's devices, open a context as MuJoCo would, and draw. The parent starts each of the last two steps."""
    try:
        import mujoco
        import numpy as np
        from OpenGL import GL

        parent.send(egl_devices() if os.environ["MUJOCO_GL"] == "egl" else [])
        os.environ.update(parent.recv())
        gl = mujoco.GLContext(PROBE_PIXELS, PROBE_PIXELS)
        gl.make_current()
        renderer, vendor = (GL.glGetString(name).decode() for name in (GL.GL_RENDERER, GL.GL_VENDOR))
        model = mujoco.MjModel.from_xml_string(RED_BALL)
        data, scene, camera = mujoco.MjData(model), mujoco.MjvScene(model, 8), mujoco.MjvCamera()
        mujoco.mj_forward(model, data)
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        parent.send(found := _Context(is_software(renderer), vendor))
        parent.recv()
        viewport = mujoco.MjrRect(0, 0, PROBE_PIXELS, PROBE_PIXELS)
        frame = np.zeros((PROBE_PIXELS, PROBE_PIXELS, 3), np.uint8)
        mujoco.mjr_render(viewport, scene, context)
        mujoco.mjr_readPixels(frame, None, viewport, context)
        red, green, _ = frame.mean(axis=(0, 1))
        parent.send(found if red > green + 1 else "its frame does not show the scene")
    except Exception as error:
        parent.send(describe(error).strip().splitlines()[-1])
    parent.recv()  # It keeps its context until all of the crowd have drawn.


def egl_environment(egl_device: int, cuda_visible: str | None) -> dict[str, str]:
    environment = {"MUJOCO_EGL_DEVICE_ID": str(egl_device)}
    if cuda_visible and str(egl_device) not in cuda_visible:
        # robosuite asserts that the one appears in the other, although EGL and CUDA count differently.
        environment["CUDA_VISIBLE_DEVICES"] = f"{cuda_visible},{egl_device}"
    return environment
