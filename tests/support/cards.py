"""Stand-ins for GPUs: the driver in `cards.c`, EGL's devices, and a policy and a simulator that they fail."""

import ctypes
import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.standins import Toy, ToySimulator
from quickroll.process import rendering
from quickroll.process.portable.egl import EglDevice
from tests.support.walker import Walker

ILLEGAL_ACCESS = "CUDA error: an illegal memory access was encountered"
_draw_a_frame = rendering._draw_a_frame


def build_driver(folder):
    """Returns the variables under which a new process finds it. That process also needs STANDIN_CARDS."""
    library = Path(folder, "libcuda.so.1")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True)
    library.with_name("libnvidia-ml.so.1").symlink_to(library)
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))}


def _hang():
    ctypes.PyDLL(None).sleep(10_000)  # It keeps the interpreter's lock, as a stuck driver may.


class OnCards(Walker):
    """On the cards in `failing`, the third call fails as `fault` says, and so does every later one, in any process."""

    def __init__(self, fault: str = "", failing: str = ""):
        super().__init__()
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "GPU-00")[5]
        self._fault, self._calls = fault if card in str(failing) else "", 0
        self._has_failed = Path(f"card-{card}-has-failed")
        if self._fault == "full" or (self._fault == "gone" and self._has_failed.exists()):
            raise RuntimeError("CUDA out of memory" if self._fault == "full" else "No CUDA GPUs are available")
        self._is_cured = self._fault == "once" and self._has_failed.exists()

    def act(self, observations, memories):
        self._calls += 1
        if self._fault and not self._is_cured and (self._calls >= 3 or self._has_failed.exists()):
            self._has_failed.touch()
            if self._fault == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if self._fault == "hang":
                _hang()
            raise RuntimeError(ILLEGAL_ACCESS)
        return super().act(observations, memories)


def _state_of_own_device():
    """STANDIN_EGL lists a state for each card. EGL numbers them backwards, and has the software device last."""
    states, own = json.loads(os.environ["STANDIN_EGL"]), int(os.environ["MUJOCO_EGL_DEVICE_ID"])
    if own == len(states):
        return "software"
    return "broken" if Path(f"egl-{own}-has-failed").exists() else states[::-1][own]


def draw_a_frame(parent):
    """The real probe on Mesa, which passes for each of the cards."""
    import mujoco
    from OpenGL import GL

    if os.environ["MUJOCO_GL"] != "egl":
        return _draw_a_frame(parent)
    cards = len(json.loads(os.environ["STANDIN_EGL"]))
    mesa = mujoco.egl.EGL.eglQueryDevicesEXT()[rendering.suitable_egl_devices(rendering.egl_devices(), "cpu", 0)[0]]
    read_pixels, get_string = mujoco.mjr_readPixels, GL.glGetString

    def devices():
        if _state_of_own_device() == "broken":
            raise RuntimeError("EGL_NOT_INITIALIZED")
        if _state_of_own_device() == "hangs in a crowd":
            Path(f"context-{os.getpid()}").touch()
        return [mesa] * (cards + 1)

    def read(*arguments):
        state = _state_of_own_device()
        if state == "hangs" or (state == "hangs in a crowd" and len(list(Path().glob("context-*"))) > 1):
            _hang()
        if state != "black":
            read_pixels(*arguments)

    mujoco.egl.EGL.eglQueryDevicesEXT, mujoco.mjr_readPixels = devices, read
    GL.glGetString = lambda name: get_string(name) if _state_of_own_device() == "software" else b"NVIDIA"
    rendering.egl_devices = lambda: [
        *(EglDevice(False, card, True) for card in reversed(range(cards))),
        EglDevice(True, None),
    ]
    return _draw_a_frame(parent)


@dataclass(frozen=True)
class DrawnToy(Toy):
    uses_opengl = True

    def simulator(self, task):
        return DrawnToySimulator(self, task)


class DrawnToySimulator(ToySimulator):
    """Its card passes the probe, and then fails it as the card's state says."""

    def render(self, camera):
        state, failed = _state_of_own_device(), Path(f"egl-{os.environ['MUJOCO_EGL_DEVICE_ID']}-has-failed")
        if state == "broken" or (state == "breaks" and self._steps == 2):
            failed.touch()
            raise RuntimeError("something went wrong")
        if state == "hangs for workers" or (state == "hangs once" and not Path("has-hung").exists()):
            Path("has-hung").touch()
            _hang()
        return super().render(camera)
