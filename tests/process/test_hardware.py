import sys
from types import SimpleNamespace

import pytest

from quickroll import QuickrollError
from quickroll.interfaces.records import Renderer
from quickroll.process import gpus, hardware
from quickroll.process.portable.egl import EglDevice, choose_egl_device, suitable_egl_devices
from quickroll.process.rendering import choose_renderer, egl_environment
from quickroll.run.capacity import Share, count_simulators
from quickroll.settings.options import EvalSettings
from tests.support.processes import cli


def test_cores_follow_affinity_and_slurm(monkeypatch):
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
    code += "from quickroll.process.hardware import usable_cores; print(usable_cores())"
    assert cli("-c", code, program=[sys.executable]).strip() == "1"
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert hardware.usable_cores() == 1


def test_memory_follows_the_limit_of_a_parent_cgroup(tmp_path):
    for folder, limit in ((tmp_path / "job", "4000"), (tmp_path / "job/step", "max")):
        folder.mkdir()
        (folder / "memory.max").write_text(limit)
        (folder / "memory.stat").write_text("anon 1000\nfile 2500\n")
    assert hardware.cgroup_headroom(tmp_path, ["/job/step"]) == [3000]


@pytest.mark.parametrize(
    ("share", "options", "workers"),
    [
        (Share(16, 100, 80), {}, 16),
        (Share(16, 9, 80), {}, 6),
        (Share(16, -1, 80), {}, 1),
        (Share(16, 100, 8), {}, 8),
        (Share(2, 100, 80), {"batch_size": 10}, 10),
        (Share(2, 9, 80), {"batch_size": 10}, 6),
        (Share(16, 9, 8), {"workers": 30}, 30),
    ],
)
def test_workers_fit_the_cores_the_memory_and_the_card(share, options, workers):
    model = SimpleNamespace(gigabytes=2, batches=True)
    benchmark = SimpleNamespace(worker_gigabytes=1, is_served=False, shares_a_process=False)
    assert count_simulators(share, benchmark, Renderer("egl (NVIDIA)"), EvalSettings(**options), model) == workers


class Driver:
    """CUDA's, with a whole card first and then a MIG slice."""

    def cuInit(self, flags):
        return 0

    def cuDeviceGetCount(self, count):
        count._obj.value = 2

    def cuDeviceGet(self, device, index):
        device._obj.value = index

    def cuDeviceGetName(self, name, length, device):
        name.value = b"H100"

    def cuDeviceTotalMem_v2(self, size, device):
        size._obj.value = (80, 10)[device.value] * 10**9

    def cuDeviceGetUuid(self, uuid, device):
        uuid.raw = bytes(16)

    def cuDeviceGetUuid_v2(self, uuid, device):
        uuid.raw = bytes([device.value] * 16)


def test_gpus_are_as_cuda_sees_them_and_a_mig_slice_tells_what_it_can(monkeypatch):
    import pynvml

    def unsupported(handle):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    with monkeypatch.context() as patch:
        patch.setattr("ctypes.CDLL", lambda name: Driver())
        cards = gpus.visible_gpus.__wrapped__()
    assert [(card.uuid[:13], card.gigabytes) for card in cards] == [("GPU-00000000-", 80), ("MIG-01010101-", 10)]
    monkeypatch.setattr(gpus, "visible_gpus", lambda: cards)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", lambda uuid: uuid)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda uuid: SimpleNamespace(used=3e9 * ("MIG" in uuid)))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUtilizationRates", unsupported)
    assert (gpus.gpu_load(1), gpus.gpu_load(2)) == ((None, 3), None)


def test_a_shard_renders_on_its_own_card_whatever_egl_calls_it():
    devices = [EglDevice(False, None), EglDevice(False, None), EglDevice(False, 0), EglDevice(True, None)]
    assert choose_egl_device(devices, "auto", cuda_index=0) == 2
    assert choose_egl_device(devices, "cpu", cuda_index=0) == 3
    assert egl_environment(2, "5") == {"MUJOCO_EGL_DEVICE_ID": "2", "CUDA_VISIBLE_DEVICES": "5,2"}


def test_no_card_that_is_hidden_from_cuda_is_drawn_on():
    devices = [EglDevice(True, None), EglDevice(False, None), *(EglDevice(False, card, True) for card in (None, 0, 1))]
    assert suitable_egl_devices(devices, "auto", cuda_index=1) == [4, 3, 1, 0]


def test_a_resumed_run_keeps_its_renderer(monkeypatch):
    monkeypatch.delenv("MUJOCO_GL")
    assert choose_renderer().name.startswith("egl")
    assert choose_renderer(stored="osmesa (software)").name == "osmesa (software)"


def test_no_renderer_is_explained(monkeypatch):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "/nothing.json")
    with pytest.raises(QuickrollError, match=r"(?s)No renderer works.*egl:.*apt install"):
        choose_renderer()
