"""The devices that EGL can draw on."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

EGL_CUDA_DEVICE_NV = 0x323A
EGL_EXTENSIONS = 0x3055
MOST_DEVICES = 64


class EglDevice(NamedTuple):
    software: bool
    cuda_index: int | None  # Among the cards that CUDA_VISIBLE_DEVICES shows.


def choose_egl_device(devices: list[EglDevice], wanted: str, cuda_index: int) -> int:
    """EGL lists every card in an order of its own, so find the one that CUDA calls `cuda_index`."""

    def unsuitability(index: int) -> tuple[bool, bool]:
        return devices[index].software != (wanted == "cpu"), devices[index].cuda_index != cuda_index

    return min(range(len(devices)), key=unsuitability, default=0)


def is_software(renderer: str) -> bool:
    return any(word in renderer.lower() for word in ("llvmpipe", "softpipe", "software"))


def egl_devices() -> list[EglDevice]:
    find = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("eglGetProcAddress", ctypes.CDLL("libEGL.so.1")))

    def function(name: str, *signature: Any) -> Any:
        return ctypes.CFUNCTYPE(*signature)(find(name.encode()))

    query_string = function("eglQueryDeviceStringEXT", ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int)
    query_number = function("eglQueryDeviceAttribEXT", ctypes.c_uint, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    query_devices = function("eglQueryDevicesEXT", ctypes.c_uint, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    handles, found = (ctypes.c_void_p * MOST_DEVICES)(), ctypes.c_int()
    query_devices(MOST_DEVICES, handles, ctypes.byref(found))
    devices = []
    for handle in handles[: found.value]:
        extensions = query_string(handle, EGL_EXTENSIONS) or b""
        index = ctypes.c_ssize_t()
        is_cuda = b"EGL_NV_device_cuda" in extensions and query_number(handle, EGL_CUDA_DEVICE_NV, ctypes.byref(index))
        devices.append(EglDevice(b"EGL_MESA_device_software" in extensions, index.value if is_cuda else None))
    return devices
