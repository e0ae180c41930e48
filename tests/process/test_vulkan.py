import pytest

from quickroll import QuickrollError
from quickroll.interfaces.records import VULKAN_DEVICE
from quickroll.process import vulkan
from quickroll.process.vulkan import NEEDED_EXTENSION, NVIDIA, RAY_TRACING, Device, choose_vulkan

DEVICES = {
    "old.json": Device("llvmpipe 15", 0x10005, True, [], "old.json"),
    "lvp.json": Device("llvmpipe 23", 0x10005, True, [NEEDED_EXTENSION, RAY_TRACING], "lvp.json"),
    "intel.json": Device("UHD", 0x8086, False, [NEEDED_EXTENSION], "intel.json"),
    "nvidia.json": Device("A100", NVIDIA, False, [NEEDED_EXTENSION], "nvidia.json"),
}


@pytest.fixture
def drivers(monkeypatch):
    monkeypatch.setattr(vulkan, "_probe", lambda driver: [DEVICES[driver]])
    monkeypatch.setenv("VK_DRIVER_FILES", ":".join(DEVICES))


@pytest.mark.parametrize(
    ("asked", "driver", "device"),
    [
        ({"card": 1}, "nvidia.json", "cuda:1"),
        ({"device": "cpu"}, "lvp.json", "cpu"),
        ({"stored": "vulkan (software)"}, "lvp.json", "cpu"),
        ({"stored": "vulkan (Intel)"}, "intel.json", ""),
        ({"traces_rays": True}, "lvp.json", "cpu"),
    ],
)
def test_the_best_driver_that_will_do_is_chosen(drivers, asked, driver, device):
    environment = choose_vulkan(**asked).environment
    assert (environment["VK_ICD_FILENAMES"], environment[VULKAN_DEVICE]) == (driver, device)


def test_a_refusal_says_what_is_wrong_with_each_driver(drivers):
    with pytest.raises(QuickrollError, match=r"(?s)15 is too old.*23 is not what.*A100 cannot trace rays.*lavapipe"):
        choose_vulkan("gpu", traces_rays=True)


def test_a_broken_or_missing_manifest_is_explained(monkeypatch, tmp_path):
    (tmp_path / "broken.json").write_text("{")
    monkeypatch.setenv("VK_DRIVER_FILES", f"{tmp_path}/broken.json:{tmp_path}/absent.json")
    with pytest.raises(QuickrollError, match=r"(?s)broken.json: .*absent.json: there is no such file.*libvulkan1"):
        choose_vulkan()
