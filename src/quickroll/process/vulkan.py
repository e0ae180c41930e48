"""Choosing the Vulkan driver that SAPIEN draws with."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from quickroll.core.errors import QuickrollError
from quickroll.core.renderer import SOFTWARE, VULKAN_DEVICE, Renderer

DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")  # Older loaders read only the second.
SYSTEM_ROOTS = ("/etc", "/usr/local/share", "/usr/share")
NEEDED_EXTENSION = "VK_KHR_external_semaphore_fd"  # SAPIEN asks for it, and old versions of lavapipe lack it.
RAY_TRACING = "VK_KHR_ray_tracing_pipeline"
NVIDIA = 0x10DE
VENDORS = {NVIDIA: "NVIDIA", 0x1002: "AMD", 0x8086: "Intel"}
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
        reasons += [f"  {driver}: {found}"] if isinstance(found, str) else []
        for one in [] if isinstance(found, str) else found:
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
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("vulkan_probe.py"))]
    environment = os.environ | dict.fromkeys(DRIVER_VARIABLES, driver)
    try:
        probe = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
    except subprocess.TimeoutExpired:
        return "it hangs"
    if probe.returncode:
        return (probe.stderr.strip().splitlines() or [f"it crashes with status {probe.returncode}"])[-1]
    devices = [Device(**one, driver=driver) for one in json.loads(probe.stdout.splitlines()[-1])]
    return devices or "it does not load, or finds no device"
