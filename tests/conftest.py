import os
import shutil
from pathlib import Path

# Before PyTorch and MuJoCo are imported. Two test processes share the machine, so each takes one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MUJOCO_GL", "egl")
os.environ.pop(
    "PYTHONDONTWRITEBYTECODE", None
)  # Tests start hundreds of processes, and each would compile its imports.
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "RAY_USAGE_STATS_ENABLED": "0"}

import pytest
from hypothesis import settings

from bench import forks
from bench.checkpoints import save_checkpoint
from bench.standins import SEARCH_PATH
from quickroll.benchmarks.libero.files import has_assets
from quickroll.engine.inline import load_triton_first
from tests.support.processes import Launcher, require
from tests.support.shares import Shares

load_triton_first()  # Tests render in this process.
os.environ["PYTHONPATH"] = os.pathsep.join(SEARCH_PATH)
for driver in Path(__file__).parents[1].glob(".tools/lavapipe/share/vulkan/icd.d/*.json"):  # From scripts/setup.
    os.environ.setdefault("VK_ICD_FILENAMES", str(driver))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--share", type=int, help="Of the costly and the slow tests, run only this share.")
    parser.addoption("--record-durations", action="store_true", help="Update tests/durations.json.")


def pytest_configure(config):
    config.pluginmanager.register(Shares(config))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Makes each distinct checkpoint once."""
    made = {}

    def make(family, benchmark, **config):
        key = repr((family, benchmark, config))
        if key not in made:
            made[key] = save_checkpoint(tmp_path_factory.mktemp(family), family, benchmark, **config)
        return made[key]

    return make


@pytest.fixture
def own_checkpoint(checkpoint, tmp_path):
    """A small ACT for the toy benchmark, which the test may damage."""
    return shutil.copytree(checkpoint("act", "toy", n_action_steps=4), tmp_path / "checkpoint")


@pytest.fixture
def launch(tmp_path):
    launcher = Launcher(tmp_path)
    yield launcher
    launcher.end_all()


@pytest.fixture(scope="session")
def libero_assets():
    require(has_assets(), "LIBERO's assets are missing; scripts/install_libero_test_assets.py fetches them")


@pytest.fixture(scope="session")
def fork_files(libero_assets):
    require(
        forks.is_installed(), "LIBERO-plus's and LIBERO-PRO's files are missing; `python -m bench.forks` fetches them"
    )
