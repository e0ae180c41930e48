"""Choosing the OpenGL renderer that workers use."""

import os
import sys
from functools import partial
from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.records import NO_RENDERER, SOFTWARE, Renderer
from quickroll.process.children import probe
from quickroll.process.portable.egl import choose_egl_device, egl_devices, is_software

BACKENDS = ("egl", "osmesa", "glfw", "cgl")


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
    failures = {}
    for backend, kind in candidates:
        result = _probe(backend, kind, cuda_index)
        if isinstance(result, Renderer):
            return result
        failures[backend] = f"  {backend}: {result}"
    fix = "Unset MUJOCO_GL to try the others, or install" if asked else "Install"
    raise QuickrollError(
        "\n".join([f"No renderer works{'' if device == 'auto' else f' on the {device.upper()}'}.", *failures.values()])
        + f"\n{fix} one (Debian, Ubuntu: apt install libegl1 libgl1 libgl1-mesa-dri libosmesa6). "
        "A container needs NVIDIA_DRIVER_CAPABILITIES=all to render on its GPU."
    )


def _probe(backend: str, device: str, cuda_index: int) -> Renderer | str:
    """Try it in another process, since a backend is chosen once, on import, and a bad one can crash."""
    environment = {"MUJOCO_GL": backend} | ({"PYOPENGL_PLATFORM": backend} if backend in ("egl", "osmesa") else {})
    found = probe(partial(_open_a_context, device, cuda_index), {"PYOPENGL_PLATFORM": None, **environment})
    if isinstance(found, str):
        return found
    if device != "auto" and found.software != (device == "cpu"):
        return f"it renders on the {'CPU' if found.software else 'GPU'}"
    if found.egl_device is not None:
        environment |= egl_environment(found.egl_device, os.environ.get("CUDA_VISIBLE_DEVICES"))
    return Renderer(f"{backend} ({SOFTWARE if found.software else found.vendor})", environment, cuda_index)


class _Context(NamedTuple):
    software: bool
    vendor: str
    egl_device: int | None


def _open_a_context(device: str, cuda_index: int) -> _Context:
    """Make an OpenGL context as MuJoCo would, and see what renders."""
    import mujoco
    from OpenGL import GL

    egl_device = None
    if os.environ["MUJOCO_GL"] == "egl":
        egl_device = int(os.environ.get("MUJOCO_EGL_DEVICE_ID") or choose_egl_device(egl_devices(), device, cuda_index))
        os.environ["MUJOCO_EGL_DEVICE_ID"] = str(egl_device)
    context = mujoco.GLContext(64, 64)
    context.make_current()
    renderer, vendor = (GL.glGetString(name).decode() for name in (GL.GL_RENDERER, GL.GL_VENDOR))
    context.free()
    return _Context(is_software(renderer), vendor, egl_device)


def egl_environment(egl_device: int, cuda_visible: str | None) -> dict[str, str]:
    environment = {"MUJOCO_EGL_DEVICE_ID": str(egl_device)}
    if cuda_visible and str(egl_device) not in cuda_visible:
        # robosuite asserts that the one appears in the other, although EGL and CUDA count differently.
        environment["CUDA_VISIBLE_DEVICES"] = f"{cuda_visible},{egl_device}"
    return environment
