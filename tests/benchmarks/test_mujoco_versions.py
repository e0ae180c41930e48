"""What differs between versions of MuJoCo: LIBERO's colours, and the tasks that a version breaks."""

import json
import os
import subprocess
import sys

import mujoco
import numpy as np
import pytest

from bench import forks
from quickroll import QuickrollError
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.metaworld.benchmark import MetaWorld
from quickroll.benchmarks.registry import open_benchmark
from tests.support import first_frames
from tests.support.guests import GUESTS
from tests.support.processes import require

OBJECTS = {"type": "libero", "task": "libero_object", "task_ids": [0]}
PLUS = {"type": "libero_plus", "files": str(forks.PLUS), "task": "libero_object", "perturbation": "camera"}
PRO = {"type": "libero_pro", "files": str(forks.PRO), "task": "libero_object_swap", "task_ids": [0]}
OTHER_SUITES = [OBJECTS | {"task": f"libero_{suite}"} for suite in ("spatial", "goal", "10", "90")]


def under_3_3_2(cases):
    folder = GUESTS / "mujoco332"
    require(folder.exists(), f"{folder} is missing; `scripts/setup guests` makes it")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])}
    command = [sys.executable, "-m", first_frames.__name__, json.dumps(cases), "frames.npz"]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    with np.load("frames.npz") as saved:
        assert saved["version"] == "3.3.2"
        return saved["frames"]


@pytest.mark.usefixtures("fork_files")
@pytest.mark.parametrize(
    "cases", [[OBJECTS, PLUS, PRO], pytest.param(OTHER_SUITES, marks=pytest.mark.slow)], ids=["objects", "others"]
)
def test_frames_have_the_colours_of_mujoco_3_3_2(cases):
    assert mujoco.mj_version() > 332
    for flags, expected in zip(cases, under_3_3_2(cases), strict=True):
        assert np.abs(first_frames.quickrolls(flags) - expected).max() <= 1, flags
        if flags is OBJECTS:  # The model cache is warm now, and the variants then find it as this leaves it.
            assert first_frames.quickrolls(flags | {"texture_colors": "installed"}).mean() < expected.mean() - 20


def pretend(monkeypatch, kind, **versions):
    usual = kind.versions
    monkeypatch.setattr(kind, "versions", lambda self: usual(self) | versions)


@pytest.mark.parametrize(("version", "matters"), [("3.3.2", False), ("3.3.3", True)])
def test_the_colours_set_experiments_apart_only_where_they_differ(monkeypatch, version, matters):
    pretend(monkeypatch, Libero, mujoco=version)
    original, installed = Libero(), Libero(texture_colors="installed")
    assert (original.experiment() != installed.experiment()) == matters
    assert (len(original.conditions()), len(installed.conditions())) == (0, matters)


@pytest.mark.usefixtures("fork_files")
@pytest.mark.parametrize("flags", [OBJECTS, PLUS, PRO], ids=lambda flags: flags["type"])
def test_a_task_that_mujoco_3_4_breaks_is_refused_in_each_variant(monkeypatch, flags):
    spatial = open_benchmark(flags | {"task": "libero_spatial", "task_ids": None})
    assert spatial.tasks()
    pretend(monkeypatch, Libero, mujoco="3.4.0")
    with pytest.raises(QuickrollError, match=r"MuJoCo 3\.4\.0 breaks task \d+ of libero_spatial.*'mujoco<3\.4'"):
        spatial.tasks()
    assert open_benchmark(flags).tasks()
    assert Libero("libero_spatial", task_ids=[4, 6]).tasks()


def test_a_mujoco_that_crashes_meta_world_is_refused(monkeypatch):
    pretend(monkeypatch, MetaWorld, metaworld="3.0.0", mujoco="3.16.0")
    assert MetaWorld().tasks()
    pretend(monkeypatch, MetaWorld, mujoco="3.17.0")
    with pytest.raises(QuickrollError, match=r"crashes under MuJoCo 3\.17"):
        MetaWorld().tasks()
