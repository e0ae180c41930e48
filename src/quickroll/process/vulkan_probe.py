"""Print this machine's Vulkan devices as JSON. It runs in a process of its own, since a bad driver can crash."""

import ctypes
import json
import struct
import sys
from typing import Any

PROPERTIES_BYTES, EXTENSION_BYTES, MOST = 4096, 260, 1024
CREATE_INFO = "@iPIPIPIP"  # VkInstanceCreateInfo.
CPU_TYPE = 4


def devices() -> list[dict[str, Any]]:
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        sys.exit("the Vulkan loader, libvulkan.so.1, is not installed")
    instance = ctypes.c_void_p()
    if vulkan.vkCreateInstance(struct.pack(CREATE_INFO, 1, *[0] * 7), None, ctypes.byref(instance)):
        return []
    count, handles = ctypes.c_uint32(MOST), (ctypes.c_void_p * MOST)()
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles):
        return []
    return [_described(vulkan, ctypes.c_void_p(handle)) for handle in handles[: count.value]]


def _described(vulkan: ctypes.CDLL, device: ctypes.c_void_p) -> dict[str, Any]:
    properties = ctypes.create_string_buffer(PROPERTIES_BYTES)
    vulkan.vkGetPhysicalDeviceProperties(device, properties)
    _, _, vendor, _, kind, name = struct.unpack_from("@5I256s", properties)
    count, listed = ctypes.c_uint32(MOST), ctypes.create_string_buffer(MOST * EXTENSION_BYTES)
    vulkan.vkEnumerateDeviceExtensionProperties(device, None, ctypes.byref(count), listed)
    extensions = [_text(one) for one, _ in struct.iter_unpack("@256sI", listed[: count.value * EXTENSION_BYTES])]  # type: ignore[arg-type]
    return {"name": _text(name), "vendor": vendor, "software": kind == CPU_TYPE, "extensions": extensions}


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


if __name__ == "__main__":
    print(json.dumps(devices()))
