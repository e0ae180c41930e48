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
    is_nvidia: bool = False


def suitable_egl_devices(devices: list[EglDevice], wanted: str, cuda_index: int) -> list[int]:
    """The best comes first. EGL lists every card in an order of its own, and that is the one with this `cuda_index`."""
    sees_a_card = any(device.cuda_index is not None for device in devices)

    def suits(device: EglDevice) -> bool:
        is_hidden = sees_a_card and device.is_nvidia and device.cuda_index is None  # It may be another user's.
        return not is_hidden and wanted in ("auto", "cpu" if device.software else "gpu")

    def rank(index: int) -> tuple[bool, bool, bool]:
        return devices[index].software, devices[index].cuda_index != cuda_index, not devices[index].is_nvidia

    return sorted((index for index, device in enumerate(devices) if suits(device)), key=rank)


def choose_egl_device(devices: list[EglDevice], wanted: str, cuda_index: int) -> int:
    return next(iter(suitable_egl_devices(devices, wanted, cuda_index)), 0)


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
        is_nvidia = b"EGL_NV_device_cuda" in extensions
        is_cuda = is_nvidia and query_number(handle, EGL_CUDA_DEVICE_NV, ctypes.byref(index))
        devices.append(
            EglDevice(b"EGL_MESA_device_software" in extensions, index.value if is_cuda else None, is_nvidia)
        )
    return devices
