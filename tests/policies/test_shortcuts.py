"""Work that is left out of a call, with tiny networks that have a masked camera and a padded prompt."""

import contextlib

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import tests.support.plugin.toy  # noqa: F401
from quickroll.policies.lerobot import preflight
from quickroll.policies.lerobot.plain import PlainPolicy
from quickroll.policies.lerobot.shortcuts import SHORTCUTS, Shortcut, encoding_equal_frames_once
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.process.portable.patching import patched
from tests.support.processes import cli
from tests.support.reference import assert_equals_reference, needs_0_7
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "task": "a", "text": "go"}
MASKED = {"empty_cameras": 1}
PADDED = {"smolvla": MASKED | {"pad_language_to": "max_length"}, "pi0": MASKED, "pi05": MASKED}


@pytest.fixture
def small(checkpoint, small_settings):
    return lambda family, **more: checkpoint(family, "toy", **small_settings(family) | PADDED.get(family, {}) | more)


def episodes(sample):
    texts = ["go", "go a good deal further than that", "go on"]
    return [SyntheticEpisode(sample, seed, text) for seed, text in enumerate(texts, 3)]


def counted(work):
    with FlopCounterMode(display=False) as counter:
        actions = np.asarray(work())
    return actions, counter.get_total_flops()


def first_chunks_without_shortcuts(policy, sample):
    policy.close()
    plain = PlainPolicy(policy.model, tuple(sample.cameras), "")
    return counted(lambda: [episode.play(plain, policy.actions_per_call) for episode in episodes(sample)])


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        *((family, ["no unread layers", "no encoding of masked cameras"]) for family in PADDED),
        ("groot", ["no unread layers", "one projection of the context"]),
    ],
)
def test_at_batch_size_1_a_call_does_less_work_and_changes_no_bit(family, expected, small, load):
    policy, sample, _ = load(small(family))
    assert policy.path.endswith(f"Shortcuts in use: no repeated eval(), {', '.join(expected)}")
    actions, work = counted(lambda: policy.act(first_turns(policy, episodes(sample))))
    plain_actions, plain_work = first_chunks_without_shortcuts(policy, sample)
    np.testing.assert_array_equal(actions, plain_actions)
    assert work < 0.98 * plain_work
    assert not any({"forward", "eval", "sample_actions"} & vars(part).keys() for part in policy.model.policy.modules())


def test_pi05_with_a_masked_camera_equals_the_reference(small):
    path = small("pi05")
    run, notes = evaluate_noting(path, TOY, n_episodes=1, use_async_envs=False)
    assert "no encoding of masked cameras" in notes
    assert_equals_reference(run.episodes[0], path, TOY | {"type": "toy_in_lerobot"})


def test_the_marks_around_a_masked_camera_are_kept(small, load):
    assert "no masked tokens" not in load(small("smolvla", add_image_special_tokens=True), batch_size=3)[0].path


@pytest.mark.parametrize("family", PADDED)
def test_in_a_batch_masked_tokens_are_dropped_and_only_the_rounding_changes(family, small, load):
    policy, sample, _ = load(small(family), batch_size=3)
    assert "in batches of 3" in policy.path
    assert "no masked tokens" in policy.path
    actions, work = counted(lambda: policy.act(first_turns(policy, episodes(sample))))
    plain_actions, plain_work = first_chunks_without_shortcuts(policy, sample)
    np.testing.assert_allclose(actions, plain_actions, atol=2e-6)
    assert work < 0.8 * plain_work


def test_wide_convolutions_become_products_only_in_batches(small, load, monkeypatch):
    monkeypatch.setattr("quickroll.policies.lerobot.cpu_layers.WIDE", 50_000)
    path = small("diffusion", num_inference_steps=2)
    assert "wide convolutions" not in load(path)[0].path
    policy, sample, _ = load(path, batch_size=3)
    assert "wide convolutions as products" in policy.path
    actions = policy.act(first_turns(policy, episodes(sample)))
    np.testing.assert_allclose(actions, first_chunks_without_shortcuts(policy, sample)[0], atol=1e-4)


def test_a_shortcut_that_changes_more_than_the_rounding_is_left_out_of_batches(small, load, monkeypatch):
    def blind(model, saved):
        saved()
        yield patched(model.policy.model.action_head, forward=lambda inputs: inputs[..., :2])

    monkeypatch.setattr(preflight, "SHORTCUTS", (*SHORTCUTS, Shortcut("a bad idea", blind, changes_rounding=True)))
    policy, sample, notes = load(small("act"), batch_size=3)
    assert 'The shortcut "a bad idea" failed the start-up check' in notes
    assert "in batches of 3" in policy.path
    actions = policy.act(first_turns(policy, episodes(sample)))
    np.testing.assert_allclose(actions, first_chunks_without_shortcuts(policy, sample)[0], atol=1e-5)


@pytest.mark.parametrize("fault", [lambda out: out + 1e-4, lambda out: out * torch.nan, lambda out: out[9]])
def test_a_shortcut_that_fails_the_check_is_left_out_and_the_others_stay(fault, small, load, monkeypatch):
    def faulty(model, saved):
        layer, usual = model.policy.model.action_out_proj, model.policy.model.action_out_proj.forward
        saved()
        yield patched(layer, forward=lambda inputs: fault(usual(inputs)))

    monkeypatch.setattr(preflight, "SHORTCUTS", (Shortcut("a bad idea", faulty), *SHORTCUTS))
    policy, sample, notes = load(small("smolvla"))
    assert 'The shortcut "a bad idea" failed the start-up check' in notes
    assert "a bad idea" not in policy.path
    assert "no encoding of masked cameras" in policy.path
    actions = policy.act(first_turns(policy, episodes(sample)))
    np.testing.assert_array_equal(actions, first_chunks_without_shortcuts(policy, sample)[0])


def test_the_check_encodes_a_frame_again_if_one_bit_of_it_differs(small, load):
    policy, _, _ = load(small("smolvla"))
    policy.close()
    holder, frame = policy.model.policy.model.vlm_with_expert, torch.rand(1, 3, 64, 64)
    other = frame.clone()
    other[0, 0, 0, 0] = torch.nextafter(other[0, 0, 0, 0], torch.tensor(2.0))
    with encoding_equal_frames_once(policy.model), torch.no_grad():
        work = [counted(lambda shown=shown: holder.embed_image(shown))[1] for shown in (frame, frame.clone(), other)]
    assert work[0] == work[2] > work[1] == 0


@needs_0_7
@pytest.mark.parametrize(("family", "is_passed"), [("pi05", True), ("groot", True), ("evo1", False)])
def test_noise_is_passed_as_an_argument_only_if_it_equals_what_would_be_drawn(
    family, is_passed, small, load, monkeypatch
):
    """EVO-1 takes the argument, but it scales the noise that it draws itself."""
    monkeypatch.setattr("quickroll.policies.lerobot.shortcuts.SHORT_PROMPT", 1000)  # Only passed noise allows a cut.
    policy, sample, _ = load(small(family), batch_size=3)
    assert ("noise as an argument" in policy.path) == is_passed

    def two_chunks():
        turns = first_turns(policy, [SyntheticEpisode(sample, seed) for seed in range(3)])
        return np.array([policy.act(turns), policy.act(turns)])

    passed = two_chunks()
    policy.passed_noise = None
    np.testing.assert_array_equal(passed, two_chunks())
    assert policy.batch_size == 3
    assert not np.array_equal(*passed)


@needs_0_7
@pytest.mark.parametrize("really", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_compiled_pi05_gives_each_row_its_own_noise_has_one_shape_and_says_that_it_compiles(really, small, load):
    path = small("pi05")
    plain, sample, _ = load(path)
    synthetic = [SyntheticEpisode(sample, seed) for seed in range(8)]
    alone = np.array(plain.act(first_turns(plain, synthetic)))
    with contextlib.nullcontext() if really else torch.compiler.set_stance("force_eager"):
        policy, _, notes = load(path, batch_size=8, compile_model=True, compile_mode="default")
        told = len(notes.notices)
        for rows in range(1, 9):
            np.testing.assert_allclose(policy.act(first_turns(policy, synthetic[:rows])), alone[:rows], atol=1e-4)
    assert policy.path.endswith("no masked tokens, noise as an argument")
    assert policy.compiled_for == {8}
    assert "can take minutes" in notes
    assert "Compiling the policy for batch size 8" in notes
    assert "one noise for a whole batch" not in notes
    assert len(notes.notices) == told


def test_the_command_imports_only_the_family_that_it_runs(small):
    """It must give the episodes that it gives with the whole of LeRobot imported, as it is in this process."""
    path = small("smolvla")
    flags = [f"--env.{name}={value}" for name, value in TOY.items()] + ["--eval.n_episodes=1", "--eval.video=none"]
    printed = cli("eval", f"--policy.path={path}", *flags, "--output_dir=out", env={"PYTHONVERBOSE": "1"})
    assert "import 'lerobot.policies.smolvla.modeling_smolvla'" in printed
    assert "import 'lerobot.policies.groot" not in printed
    assert "import 'peft'" not in printed
    assert contents("out") == contents(evaluate_noting(path, TOY, n_episodes=1, use_async_envs=False)[0])
