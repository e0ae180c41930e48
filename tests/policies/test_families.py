"""Each family that can be built small, on the toy benchmark, against stock `rollout`."""

import json

import numpy as np
import pytest

import tests.support.plugin.drifter
import tests.support.plugin.toy  # noqa: F401
from tests.support.reference import assert_equals_reference
from tests.support.runs import evaluate_noting

TOY = {"type": "toy", "task": "a,b and a long way off", "text": "go to TASK"}
STOCK = TOY | {"type": "toy_in_lerobot"}
PATHS = {
    "act": "batches of up to 3",
    "diffusion": "batches of up to 3",
    "multi_task_dit": "batches of up to 3",
    "smolvla": "batches of up to 3",
    "pi0": "batches of up to 3",
    "pi05": "batches of up to 3",
    "eo1": "batches of up to 3",
    "evo1": "batches of up to 3",
    "vla_jepa": "batches of up to 3",
    "wall_x": "batches of up to 3",
    "groot": "batches of up to 3",
    "molmoact2": "batches of up to 3",
    "pi0_fast": "in chunks, at batch size 1",
    "fastwam": "in chunks, at batch size 1",
    "lingbot_va": "step by step",
    "vqbet": "in chunks, at batch size 1",
    "tdmpc": "step by step",
    "gaussian_actor": "step by step",
    "drifter": "step by step, because DrifterPolicy is not a family",
}


@pytest.mark.parametrize("family", PATHS)
def test_a_family_takes_its_path_and_equals_the_reference(family, checkpoint, small_settings):
    path = checkpoint(family, "toy", **small_settings(family))
    exact, _ = evaluate_noting(path, TOY, output_dir="exact", n_episodes=2, workers=3)
    batched, notes = evaluate_noting(path, TOY, output_dir="batched", n_episodes=2, workers=3, batch_size=3)
    assert PATHS[family] in notes
    for episode in (exact.episodes[0], exact.episodes[3]):
        assert_equals_reference(episode, path, STOCK)
    for one, other in zip(exact.episodes, batched.episodes, strict=True):
        np.testing.assert_allclose(one.actions, other.actions, atol=0.02)


@pytest.mark.slow
@pytest.mark.usefixtures("libero_assets")
def test_xvla_equals_the_reference_on_libero(checkpoint, small_settings):
    """LeRobot gives it LIBERO's processors on any benchmark, and those already normalise the frames."""
    path = checkpoint("xvla", "libero", **small_settings("xvla"))
    saved = json.loads((path / "policy_preprocessor.json").read_text())
    saved["steps"] = [step for step in saved["steps"] if not step["registry_name"].startswith("xvla_image")]
    (path / "policy_preprocessor.json").write_text(json.dumps(saved))
    flags = {"type": "libero", "task": "libero_spatial", "task_ids": [0], "episode_length": 6}
    flags |= {"observation_height": 64, "observation_width": 64}
    run, notes = evaluate_noting(path, flags, n_episodes=1)
    assert "in chunks" in notes
    assert_equals_reference(run.episodes[0], path, flags)
