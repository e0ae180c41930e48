"""Each family that can be built small, on the toy benchmark, against stock `rollout`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tests.support.plugin.drifter
import tests.support.plugin.toy  # noqa: F401
from tests.support import backbones_0_7
from tests.support.reference import ON_0_6, assert_equals_reference, needs_0_7
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "task": "a,b and a long way off", "text": "go to TASK"}
STOCK = TOY | {"type": "toy_in_lerobot"}
PATHS = {
    "act": "batches of 3",
    "diffusion": "batches of 3",
    "multi_task_dit": "batches of 3",
    "smolvla": "batches of 3",
    "pi0": "batches of 3",
    "pi05": "batches of 3",
    "eo1": "batches of 3",
    "evo1": "batches of 3",
    "vla_jepa": "batches of 3",
    "wall_x": "batches of 3",
    "groot": "batches of 3",
    "molmoact2": "batches of 3",
    "pi0_fast": "in chunks, at batch size 1",
    "fastwam": "in chunks, at batch size 1",
    "lingbot_va": "step by step",
    "vqbet": "in chunks, at batch size 1",
    "tdmpc": "step by step",
    "gaussian_actor": "step by step",
    "cosmos3_edge": "batches of 3",
    "cosmos3_nano": "batches of 3",
    "dm05": "batches of 3",
    "fineart_vla": "batches of 3",
    "lawam": "batches of 3",
    "lingbot_vla_v2": "batches of 3",
    "wall_oss_05": "batches of 3",
    "g05": "in chunks, at batch size 1",
    "nat_vla": "in chunks, at batch size 1",
    "flux3": "step by step, because its processors remember",
    "longwam": "step by step, because it remembers the frames",
    "drifter": "step by step, because DrifterPolicy is not a family",
}
PI05_MEMORY = {"memory_frames": 3, "memory_stride": 2, "memory_temporal_attention_every": 1}
REMEMBERS = "step by step, because it remembers across chunks (in _memory"
# Settings that came with LeRobot 0.7, and that bear on the path.
VARIANTS = {
    "pi05 with visual memory": (PI05_MEMORY | {"use_visual_memory": True}, REMEMBERS),
    "pi05 with proprioceptive memory": (PI05_MEMORY | {"use_proprioceptive_memory": True}, REMEMBERS),
    "flux3 on one frame": ({"conditioning": "frame", "action_representation": "absolute"}, "batches of 3"),
    "nat_vla in real time": ({"rtc_steps": 2}, "step by step, because it begins each chunk"),
    "g05 with thoughts": ({"predict_cot": True, "runtime_system": "system2"}, "in chunks"),
    "g05 with relative actions": ({"use_relative_actions": True}, "in chunks"),
    "fastwam with its video": ({"return_predicted_video": True}, "in chunks"),
}
FALSE_ALARMS = ("failed the start-up check", "moving average")
LIBERO = {"type": "libero", "task": "libero_spatial", "task_ids": [0], "episode_length": 6}
LIBERO |= {"observation_height": 64, "observation_width": 64, "texture_colors": "installed"}


def assert_takes_path_and_equals_reference(words, path=None, flags=None, rounding=0.02):
    policy = {"path": path} if path else flags
    exact, _ = evaluate_noting(policy, TOY, output_dir="exact", n_episodes=2, workers=3)
    batched, notes = evaluate_noting(policy, TOY, output_dir="batched", n_episodes=2, workers=3, batch_size=3)
    assert words in notes, notes.notices
    assert not any(alarm in notes for alarm in FALSE_ALARMS), notes.notices
    for episode in (exact.episodes[0], exact.episodes[3]):
        assert_equals_reference(episode, path, STOCK, flags)
    for one, other in zip(exact.episodes, batched.episodes, strict=True):
        np.testing.assert_allclose(one.actions, other.actions, atol=rounding)


@pytest.mark.parametrize("family", PATHS)
def test_a_family_takes_its_path_and_equals_the_reference(family, checkpoint, small_settings):
    path = checkpoint(family, "toy", **small_settings(family))
    in_float32 = hasattr(backbones_0_7, family)
    assert_takes_path_and_equals_reference(PATHS[family], path, rounding=2e-5 if in_float32 else 0.02)


@needs_0_7
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_takes_its_path_and_equals_the_reference(variant, checkpoint, small_settings):
    family, (settings, words) = variant.split()[0], VARIANTS[variant]
    assert_takes_path_and_equals_reference(words, checkpoint(family, "toy", **small_settings(family) | settings))


def test_relative_actions_count_from_the_same_state_as_in_the_reference(checkpoint, small_settings):
    path = checkpoint("pi05", "toy", use_relative_actions=True, **small_settings("pi05"))
    assert_takes_path_and_equals_reference("relative to each step's state" if ON_0_6 else "batches of 3", path)


@needs_0_7
def test_g05_unnormalises_each_step_of_a_chunk_by_its_own_statistics(checkpoint, small_settings):
    path = checkpoint("g05", "toy", use_stepwise_action_norm=True, **small_settings("g05"))
    (file,) = path.glob("policy_postprocessor_*.safetensors")
    by_step = np.arange(1, 7, dtype=np.float32)[:, None] / 4
    save_file({name: by_step * values for name, values in load_file(file).items()}, file)
    assert_takes_path_and_equals_reference("in chunks", path)


@pytest.mark.parametrize("family", ["groot", "molmoact2"])
def test_a_makers_own_files_run_without_a_path_and_equal_the_reference(family, small_settings):
    flags = {"type": family, "device": "cpu"} | small_settings(f"{family}_as_published")
    assert_takes_path_and_equals_reference("batches of 3", flags=flags)


def as_wall_x_was_saved(files):
    later = ("render_", "wall_x_prompt", "wall_x_tokenizer")
    steps = files["policy_preprocessor.json"]["steps"]
    steps[:] = [step for step in steps if not step["registry_name"].startswith(later)]


def as_vla_jepa_was_saved(files):
    del files["config.json"]["gripper_joint_names"]
    files["config.json"] |= {"pre_snap_gripper_action": True, "binarize_gripper_action": True}


@needs_0_7
@pytest.mark.parametrize(("family", "age"), [("wall_x", as_wall_x_was_saved), ("vla_jepa", as_vla_jepa_was_saved)])
def test_an_older_checkpoint_that_stock_refuses_acts_as_a_new_one(family, age, checkpoint, small_settings):
    new = checkpoint(family, "toy", **small_settings(family))
    old = Path(shutil.copytree(new, "old"))
    files = {name: json.loads((old / name).read_text()) for name in ("config.json", "policy_preprocessor.json")}
    age(files)
    for name, content in files.items():
        (old / name).write_text(json.dumps(content))
    runs = [evaluate_noting(path, TOY, n_episodes=1, use_async_envs=False)[0] for path in (new, old)]
    assert runs[0].output_dir != runs[1].output_dir
    assert contents(runs[0]) == contents(runs[1])


def test_praxis_goes_step_by_step_and_equals_the_reference(checkpoint, small_settings):
    path = checkpoint("praxis", "toy", **small_settings("praxis"))
    arm = {"axes": 6, "steps": 28}  # It reads its memory only after a whole chunk, of 24.
    run, notes = evaluate_noting(path, TOY | arm, n_episodes=2, workers=3)
    assert "step by step, because it remembers the frames" in notes
    longest = max(reversed(run.episodes), key=lambda episode: len(episode.actions))
    assert len(longest.actions) == 28
    assert_equals_reference(longest, path, STOCK | arm)


@pytest.mark.slow
@pytest.mark.usefixtures("libero_assets")
def test_xvla_equals_the_reference_on_libero(xvla_for_libero):
    path = xvla_for_libero
    run, notes = evaluate_noting(path, LIBERO, n_episodes=1, allow_mismatch=True)  # Of the control mode.
    assert "in chunks" in notes
    assert_equals_reference(run.episodes[0], path, LIBERO)


@pytest.mark.slow
@pytest.mark.usefixtures("libero_assets")
def test_cosmos3_equals_the_reference_on_libero(checkpoint, small_settings):
    """There LeRobot turns its ten values, with the rotation as two axes, into LIBERO's seven."""
    no_motion = [0, 0, 0, 1, 0, 0, 0, 1, 0, 0.5]
    path = checkpoint("cosmos3_edge", "libero", action_mean=no_motion, **small_settings("cosmos3_edge"))
    run, notes = evaluate_noting(path, LIBERO, n_episodes=1)
    assert "in chunks" in notes
    assert_equals_reference(run.episodes[0], path, LIBERO)
