"""The NVIDIA cards that this process may use. CUDA itself is asked: NVML has another order, and knows no MIG slice."""

import contextlib
import ctypes
import sys
import uuid
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from quickroll.interfaces.notices import Notice, warning
from quickroll.process.hardware import GIGABYTE

DRIVER = "libcuda.so.1"
NO_CARD_IS_MEANT = (34, 100)  # What `cuInit` gives in the toolkit's stub, and where no card is visible.


@dataclass(frozen=True)
class Gpu:
    uuid: str  # As CUDA_VISIBLE_DEVICES takes it.
    name: str
    gigabytes: float


class GpuLoad(NamedTuple):
    busy: float | None  # The share of the last moment. A MIG slice does not tell.
    gigabytes: float


@cache
def visible_gpus() -> list[Gpu]:
    """As PyTorch numbers them."""
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    return [_describe(driver, index) for index in range(count.value)]


def _describe(driver: Any, index: int) -> Gpu:
    device, size = ctypes.c_int(), ctypes.c_size_t()
    name, of_card, own = (ctypes.create_string_buffer(length) for length in (256, 16, 16))
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceTotalMem_v2(ctypes.byref(size), device)
    driver.cuDeviceGetUuid(of_card, device)
    driver.cuDeviceGetUuid_v2(own, device)
    kind = "GPU" if own.raw == of_card.raw else "MIG"
    return Gpu(f"{kind}-{uuid.UUID(bytes=own.raw)}", name.value.decode(), size.value / GIGABYTE)


def gpu_at(index: int) -> Gpu | None:
    return next(iter(visible_gpus()[index:]), None)


def gpu_load(index: int = 0) -> GpuLoad | None:
    """By all processes."""
    import pynvml

    load = None
    with contextlib.suppress(pynvml.NVMLError):
        if card := gpu_at(index):
            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByUUID(card.uuid)
            load = GpuLoad(None, pynvml.nvmlDeviceGetMemoryInfo(handle).used / GIGABYTE)
            load = load._replace(busy=pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100)
    return load


def free_card_gigabytes(index: int) -> float | None:
    """What no process holds at this moment. It is the card's size if NVML does not tell, and None without a card."""
    card, load = gpu_at(index), gpu_load(index)
    return max(0, card.gigabytes - (load.gigabytes if load else 0)) if card else None


def why_pytorch_lacks_the_gpu() -> str:
    """It is empty unless this process has imported PyTorch, and that cannot use an NVIDIA card that is here."""
    torch = sys.modules.get("torch")
    if torch is None:
        return ""
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        return ""
    if (status := driver.cuInit(0)) in NO_CARD_IS_MEANT:
        return ""
    if status:
        return (
            f"NVIDIA's driver does not start (CUDA error {status}). See whether `nvidia-smi` works. After an update of "
            "the driver, the machine needs a restart."
        )
    if not visible_gpus() or torch.cuda.is_available():
        return ""
    if not torch.version.cuda:
        return f"PyTorch {torch.__version__} is built without CUDA. Install a CUDA build, as pytorch.org describes."
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = divmod(version.value // 10, 100)
    if major < int(torch.version.cuda.partition(".")[0]):
        return (
            f"PyTorch {torch.__version__} is built for CUDA {torch.version.cuda}, and the driver goes only up to CUDA "
            f"{major}.{minor}. Update the driver, or install a PyTorch for CUDA {major}, as pytorch.org describes."
        )
    return (
        "The usual causes are a driver that is too old for this PyTorch, and other CUDA libraries in LD_LIBRARY_PATH. "
        "`python -c 'import torch; torch.cuda.init()'` shows PyTorch's own reason."
    )


def unused_gpu_warnings() -> list[Notice]:
    reason = why_pytorch_lacks_the_gpu()
    return [warning(f"PyTorch cannot use the GPU, so it computes on the CPU. {reason}", "speed")] if reason else []
