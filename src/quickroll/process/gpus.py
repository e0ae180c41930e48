"""The NVIDIA cards that this process may use. CUDA itself is asked: NVML has another order, and knows no MIG slice."""

import contextlib
import ctypes
import uuid
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from quickroll.process.hardware import GIGABYTE

DRIVER = "libcuda.so.1"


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
