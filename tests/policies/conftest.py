"""Settings that make each family small, and a way to load one."""

import contextlib
import json
import shutil
from dataclasses import replace

import pytest
import torch

from quickroll.benchmarks.registry import open_benchmark
from quickroll.engine.scene import Scene
from quickroll.interfaces.records import Job
from quickroll.interfaces.runner import LoadContext
from quickroll.policies.registry import open_policy
from tests.support import backbones, backbones_0_7
from tests.support.reference import ON_0_6
from tests.support.runs import Notes


@pytest.fixture
def xvla_for_libero(checkpoint, small_settings, tmp_path):
    """Without its own steps for frames, since LeRobot's processors for LIBERO already normalise them."""
    path = shutil.copytree(checkpoint("xvla", "libero", **small_settings("xvla")), tmp_path / "xvla")
    saved = json.loads((path / "policy_preprocessor.json").read_text())
    saved["steps"] = [step for step in saved["steps"] if not step["registry_name"].startswith("xvla_image")]
    (path / "policy_preprocessor.json").write_text(json.dumps(saved))
    return path


@pytest.fixture
def load():
    """Loads a checkpoint for the toy benchmark, and gives the policy, a sample and what the user was told."""
    with contextlib.ExitStack() as loaded:

        def load(path, batch_size=0, renderer_gigabytes=0, **flags):
            benchmark, notes = open_benchmark({"type": "toy", "text": "go"}), Notes()
            sample = Scene(benchmark).sample(Job(benchmark.tasks()[0], 0, 0))
            source = open_policy({"path": path, "device": "cpu"} | flags, {}, benchmark)
            context = LoadContext(benchmark, lambda: sample, 8, notes.notice, batch_size=batch_size)
            policy = source.load(replace(context, renderer_gigabytes=renderer_gigabytes))
            return loaded.enter_context(contextlib.closing(policy)), sample, notes

        yield load


@pytest.fixture
def small_settings(tmp_path, monkeypatch):
    folder = tmp_path / "backbone"
    gpt = dict.fromkeys(("gpt_input_dim", "gpt_output_dim", "gpt_hidden_dim"), 32) | {"gpt_n_layer": 1}
    makers = {
        "act": lambda: {"n_action_steps": 4},
        "diffusion": lambda: {"n_action_steps": 2, "n_obs_steps": 3},
        "pi0": lambda: backbones.pi("pi0", folder, monkeypatch),
        "pi05": lambda: backbones.pi("pi05", folder, monkeypatch),
        "vqbet": lambda: gpt | {"crop_shape": None, "pretrained_backbone_weights": None, "action_chunk_size": 3},
        "tdmpc": lambda: {"cameras": {}, "mlp_dim": 32, "n_gaussian_samples": 16, "n_elites": 4, "n_pi_samples": 4},
        "gaussian_actor": lambda: {"cameras": {}},
        "drifter": dict,
    }

    def settings(family):
        torch.manual_seed(0)
        if family in makers:
            return makers[family]()
        if hasattr(backbones, family):
            return getattr(backbones, family)(folder, monkeypatch)
        if ON_0_6:
            pytest.skip(f"{family} came with LeRobot 0.7")
        return getattr(backbones_0_7, family)(folder, monkeypatch)

    return settings
