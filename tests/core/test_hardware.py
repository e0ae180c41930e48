import sys

import pytest

from quickroll import QuickrollError
from quickroll.core import hardware
from quickroll.core.gl_probe import EglDevice, choose_egl_device
from quickroll.core.rendering import choose_renderer, egl_environment
from tests.support.processes import cli

CARDS = [hardware.Gpu(f"GPU-{letter * 4}", "card", 80) for letter in "abc"]


def test_cores_follow_affinity_and_slurm(monkeypatch):
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
    code += "from quickroll.core.hardware import usable_cores; print(usable_cores())"
    assert cli("-c", code, program=[sys.executable]).strip() == "1"
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert hardware.usable_cores() == 1


def test_memory_follows_the_limit_of_a_parent_cgroup(tmp_path):
    for folder, limit in ((tmp_path / "job", "4000"), (tmp_path / "job/step", "max")):
        folder.mkdir()
        (folder / "memory.max").write_text(limit)
        (folder / "memory.stat").write_text("anon 1000\nfile 2500\n")
    assert hardware.cgroup_headroom(tmp_path, ["/job/step"]) == [3000]


@pytest.mark.parametrize(("cores", "gigabytes", "workers"), [(16, 100, 16), (16, 9, 4), (16, -1, 1)])
def test_workers_fit_cores_and_memory(cores, gigabytes, workers):
    assert hardware.fitting_workers(cores, gigabytes, worker_gigabytes=2) == workers


@pytest.mark.parametrize(
    ("visible", "wanted"), [(None, [0, 1, 2]), ("2, 0", [2, 0]), ("GPU-b", [1]), ("", []), ("0,7,1", [0])]
)
def test_gpus_follow_cuda_visible_devices(visible, wanted):
    assert hardware.select_gpus(CARDS, visible) == [CARDS[index] for index in wanted]


def test_a_shard_renders_on_its_own_card_whatever_egl_calls_it():
    devices = [EglDevice(False, None), EglDevice(False, None), EglDevice(False, 0), EglDevice(True, None)]
    assert choose_egl_device(devices, "auto", cuda_index=0) == 2
    assert choose_egl_device(devices, "cpu", cuda_index=0) == 3
    assert egl_environment(2, "5") == {"MUJOCO_EGL_DEVICE_ID": "2", "CUDA_VISIBLE_DEVICES": "5,2"}


def test_a_resumed_run_keeps_its_renderer(monkeypatch):
    monkeypatch.delenv("MUJOCO_GL")
    assert choose_renderer().name.startswith("egl")
    assert choose_renderer(stored="osmesa (software)").name == "osmesa (software)"


def test_no_renderer_is_explained(monkeypatch):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "/nothing.json")
    with pytest.raises(QuickrollError, match=r"(?s)No renderer works.*egl:.*apt install"):
        choose_renderer()
