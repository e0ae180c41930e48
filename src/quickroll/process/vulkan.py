"""Choosing the Vulkan driver that SAPIEN draws with."""

import ctypes
import os
import struct
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import SOFTWARE, VULKAN_DEVICE, Renderer
from quickroll.process.children import probe

DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")  # Older loaders read only the second.
SYSTEM_ROOTS = ("/etc", "/usr/local/share", "/usr/share")
NEEDED_EXTENSION = "VK_KHR_external_semaphore_fd"  # SAPIEN asks for it, and old versions of lavapipe lack it.
RAY_TRACING = "VK_KHR_ray_tracing_pipeline"
NVIDIA = 0x10DE
VENDORS = {NVIDIA: "NVIDIA", 0x1002: "AMD", 0x8086: "Intel"}
PROPERTIES_BYTES, EXTENSION_BYTES, MOST = 4096, 260, 1024
CREATE_INFO = "@iPIPIPIP"  # VkInstanceCreateInfo.
CPU_TYPE = 4
ADVICE = (
    "For an NVIDIA GPU, install libvulkan1 and the driver's graphics libraries. A container also needs "
    "NVIDIA_DRIVER_CAPABILITIES=all. To draw on the CPU, install libvulkan1 and a recent lavapipe, such as "
    "conda-forge's mesa-lavapipe, and set VK_ICD_FILENAMES to its share/vulkan/icd.d/lvp_icd.x86_64.json."
)


@dataclass(frozen=True)
class Device:
    name: str
    vendor: int
    software: bool
    extensions: list[str]
    driver: str  # The path of its manifest.

    @property
    def renderer_name(self) -> str:
        return f"vulkan ({SOFTWARE if self.software else VENDORS.get(self.vendor, self.name)})"


def choose_vulkan(
    device: str = "auto", stored: str | None = None, card: int = 0, traces_rays: bool = False
) -> Renderer:
    """A resumed run's `stored` renderer comes first, then an NVIDIA GPU, another GPU, and the CPU."""
    if sys.platform == "darwin":
        return Renderer("vulkan (MoltenVK)")  # SAPIEN brings its own.
    usable, reasons = [], []
    for driver in _drivers():
        found = _probe(driver)
        if isinstance(found, str):
            reasons.append(f"  {driver}: {found}")
            continue
        for one in found:
            if flaw := _flaw(one, device, traces_rays):
                reasons.append(f"  {driver}: {one.name} {flaw}")
            else:
                usable.append(one)
    if not usable:
        listed = reasons or ["  None is installed."]
        raise QuickrollError(
            "\n".join(["SAPIEN draws with Vulkan, and no Vulkan driver here will do.", *listed, ADVICE])
        )
    best = min(usable, key=lambda one: (one.renderer_name != stored, one.software, one.vendor != NVIDIA))
    named = "cpu" if best.software else f"cuda:{card}" if best.vendor == NVIDIA else ""
    return Renderer(best.renderer_name, dict.fromkeys(DRIVER_VARIABLES, best.driver) | {VULKAN_DEVICE: named}, card)


def _flaw(found: Device, device: str, traces_rays: bool) -> str:
    if NEEDED_EXTENSION not in found.extensions:
        return f"is too old for SAPIEN, since it lacks {NEEDED_EXTENSION}"
    if device != "auto" and found.software != (device == "cpu"):
        return f"is not what --eval.render_device={device} asks for"
    if traces_rays and RAY_TRACING not in found.extensions:
        return "cannot trace rays, which these tasks need unless you pass --env.ray_tracing=false"
    return ""


def _drivers() -> list[str]:
    """The manifests that the user has named, or else those of the system and of the active conda environment."""
    for variable in DRIVER_VARIABLES:
        if named := os.environ.get(variable):
            return [path for path in named.split(os.pathsep) if path]
    prefixes = dict.fromkeys(filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix]))
    roots = [*SYSTEM_ROOTS, *(f"{prefix}/share" for prefix in prefixes)]
    return [str(path) for root in dict.fromkeys(roots) for path in sorted(Path(root, "vulkan/icd.d").glob("*.json"))]


@cache
def _probe(driver: str) -> list[Device] | str:
    """The driver's devices, or why it cannot be asked."""
    if not Path(driver).exists():
        return "there is no such file"
    found = probe(partial(_devices, driver), dict.fromkeys(DRIVER_VARIABLES, driver))  # A bad driver can crash.
    return found or "it does not load, or finds no device"


def _devices(driver: str) -> list[Device] | str:
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return "the Vulkan loader, libvulkan.so.1, is not installed"
    instance = ctypes.c_void_p()
    if vulkan.vkCreateInstance(struct.pack(CREATE_INFO, 1, *[0] * 7), None, ctypes.byref(instance)):
        return []
    count, handles = ctypes.c_uint32(MOST), (ctypes.c_void_p * MOST)()
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles):
        return []
    return [_described(vulkan, ctypes.c_void_p(handle), driver) for handle in handles[: count.value]]


def _described(vulkan: ctypes.CDLL, device: ctypes.c_void_p, driver: str) -> Device:
    properties = ctypes.create_string_buffer(PROPERTIES_BYTES)
    vulkan.vkGetPhysicalDeviceProperties(device, properties)
    _, _, vendor, _, kind, name = struct.unpack_from("@5I256s", properties)
    count, listed = ctypes.c_uint32(MOST), ctypes.create_string_buffer(MOST * EXTENSION_BYTES)
    vulkan.vkEnumerateDeviceExtensionProperties(device, None, ctypes.byref(count), listed)
    extensions = [_text(one) for one, _ in struct.iter_unpack("@256sI", listed[: count.value * EXTENSION_BYTES])]  # type: ignore[arg-type]
    return Device(_text(name), vendor, kind == CPU_TYPE, extensions, driver)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
