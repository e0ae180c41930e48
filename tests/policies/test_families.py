"""Each family that can be built small, on a LeRobot environment, against stock `rollout`."""

import numpy as np
import pytest

import tests.support.plugin.drifter  # noqa: F401
from tests.support.reference import assert_equals_reference
from tests.support.runs import evaluate_noting

SLIDER = {"type": "slider", "task": "near,far away from here", "discover_packages_path": "tests.support.plugin"}
STOCK = {"type": "slider", "task": SLIDER["task"]}
PATHS = {
    "act": "batches of up to 3",
    "diffusion": "batches of up to 3",
    "multi_task_dit": "batches of up to 3",
    "smolvla": "batches of up to 3",
    "pi0": "batches of up to 3",
    "pi05": "batches of up to 3",
    "xvla": "batches of up to 3",
    "vqbet": "in chunks, at batch size 1",
    "tdmpc": "step by step",
    "gaussian_actor": "step by step",
    "drifter": "step by step, because DrifterPolicy is not a family",
}


@pytest.mark.parametrize("family", PATHS)
def test_a_family_takes_its_path_and_equals_the_reference(family, checkpoint, small_settings):
    path = checkpoint(family, "toy", **small_settings(family))
    exact, _ = evaluate_noting(path, SLIDER, output_dir="exact", n_episodes=2, workers=3)
    batched, notes = evaluate_noting(path, SLIDER, output_dir="batched", n_episodes=2, workers=3, batch_size=3)
    assert PATHS[family] in notes
    for episode in (exact.episodes[0], exact.episodes[3]):
        assert_equals_reference(episode, path, STOCK)
    for one, other in zip(exact.episodes, batched.episodes, strict=True):
        np.testing.assert_allclose(one.actions, other.actions, atol=0.02)
