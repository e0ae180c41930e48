"""What can be tried of the GPU path without a GPU."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tests.support.plugin.toy  # noqa: F401
from quickroll import QuickrollError
from quickroll.policies.checkpoint import best_device
from quickroll.policies.lerobot.equivalence import close, precision
from quickroll.policies.lerobot.model import to_batch
from quickroll.policies.lerobot.uploads import Uploads, frames_may_go_ahead
from tests.support.reference import assert_equals_reference
from tests.support.runs import contents, evaluate_noting, toy_run


def test_frames_go_ahead_only_of_steps_that_leave_them_alone(own_checkpoint):
    from lerobot.policies import ACTConfig, make_pre_post_processors

    preprocessor, _ = make_pre_post_processors(ACTConfig(device="cpu"), pretrained_path=own_checkpoint)
    usual, plugin = preprocessor.steps, SimpleNamespace()

    def goes_ahead(steps, env_steps=()):
        pipelines = {"preprocessor": SimpleNamespace(steps=steps), "env_preprocessor": SimpleNamespace(steps=env_steps)}
        return frames_may_go_ahead(SimpleNamespace(**pipelines))

    assert goes_ahead(usual) and goes_ahead([*usual, plugin])
    assert not (goes_ahead([plugin, *usual]) or goes_ahead(usual, [plugin]) or goes_ahead(usual[:1]))


@pytest.mark.parametrize("family", ["pi0", "pi05"])
def test_pis_frames_go_ahead_unless_they_are_normalised_on_the_way(family, checkpoint, small_settings, load):
    from lerobot.configs import FeatureType, NormalizationMode

    model = load(checkpoint(family, "toy", **small_settings(family)))[0].model
    assert frames_may_go_ahead(model)
    (normaliser,) = (step for step in model.preprocessor.steps if hasattr(step, "norm_map"))
    normaliser.norm_map[FeatureType.VISUAL] = NormalizationMode.MEAN_STD
    assert frames_may_go_ahead(model) == (family == "pi0")  # pi0's normaliser comes after its step to the device.


def test_frames_reach_the_card_asked_for_also_when_it_was_full(monkeypatch):
    events, full = [], True

    def pin(frame):
        if full:
            raise torch.OutOfMemoryError
        return frame

    reading = SimpleNamespace(wait_stream=lambda stream: events.append(("waits for", stream)))
    copying = SimpleNamespace(device=torch.device("meta", 1))  # Made while the second card was the current one.
    monkeypatch.setattr("torch.cuda.Stream", lambda device: copying)
    monkeypatch.setattr("torch.cuda.set_device", lambda device: events.append(("card", device.index)))
    monkeypatch.setattr("torch.cuda.stream", lambda stream: contextlib.nullcontext(events.append(("on", stream))))
    monkeypatch.setattr("torch.cuda.current_stream", lambda device: reading)
    monkeypatch.setattr("torch.Tensor.pin_memory", pin)
    monkeypatch.setattr("torch.Tensor.record_stream", lambda frame, stream: events.append(("kept for", stream)))
    uploads, observation = Uploads(torch.device("meta")), {"pixels": np.zeros((4, 6, 3), np.uint8)}
    rows = [uploads.start(observation)]
    full = False
    rows.append(uploads.start(observation))
    uploads.finish(rows)
    frames = to_batch(rows, ["", ""])["observation.image"]
    assert (frames.device.type, frames.shape, frames.dtype) == ("meta", (2, 3, 4, 6), torch.float32)
    assert events == [("card", 1), ("on", copying)] * 2 + [("waits for", copying), ("kept for", reading)]


def test_a_device_is_used_if_it_is_here(monkeypatch, own_checkpoint):
    with pytest.raises(QuickrollError, match="cuda:99 is not available"):
        toy_run("out", {"path": own_checkpoint, "device": "cuda:99"})
    for kind in ("xpu", "cuda"):
        monkeypatch.setattr(f"torch.{kind}.is_available", lambda: True)
        monkeypatch.setattr(f"torch.{kind}.device_count", lambda: 2)
        assert (best_device(f"{kind}:1"), best_device(f"{kind}:2")) == (f"{kind}:1", "cuda" if kind == "cuda" else kind)


def test_the_checks_tolerance_follows_the_number_type():
    def tolerance(dtype, device="cpu"):
        config = SimpleNamespace(use_amp=False)
        return precision(
            SimpleNamespace(policy=torch.nn.Linear(1, 1, dtype=dtype), config=config, device=torch.device(device))
        )

    assert tolerance(torch.float32) < tolerance(torch.float32, "cuda") < tolerance(torch.bfloat16)
    nearly_still = torch.linspace(1, 1.02, 50)[:, None]
    rounded, exact = nearly_still.bfloat16().float().numpy(), nearly_still.numpy()
    assert close(rounded, exact, tolerance(torch.bfloat16))
    assert not close(rounded, exact, tolerance(torch.float32))
    assert not close(exact * 1.1, exact, tolerance(torch.bfloat16))


def test_no_room_on_the_plain_path_stops_the_run_with_the_way_out(checkpoint, monkeypatch):
    from tests.support.plugin.drifter import DrifterPolicy

    def full(self, batch):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(DrifterPolicy, "select_action", full)
    with pytest.raises(QuickrollError, match="out of memory even for one"):
        toy_run("out", checkpoint("drifter", "toy"))


@pytest.mark.slow
def test_a_compiled_diffusion_acts_as_the_uncompiled_one(checkpoint, small_settings):
    """Stock is no reference: once compiled, it has other tensor names than this checkpoint."""
    path, toy = checkpoint("diffusion", "toy", **small_settings("diffusion")), {"type": "toy", "task": "a"}
    compiled, notes = evaluate_noting({"path": path, "compile_model": True}, toy, n_episodes=2)
    plain, _ = evaluate_noting(path, toy, n_episodes=2)
    assert "in chunks" in notes
    assert contents(compiled).keys() == contents(plain).keys()
    for one, other in zip(compiled.episodes, plain.episodes, strict=True):
        np.testing.assert_allclose(one.actions, other.actions, atol=1e-3)


@pytest.mark.slow
def test_a_compiled_pi0_equals_stocks_compiled_one(checkpoint, small_settings):
    """The uncompiled one is no reference: pi0 draws its noise inside the graph, with the compiler's own generator."""
    path, toy = checkpoint("pi0", "toy", **small_settings("pi0")), {"type": "toy", "task": "a", "text": "go"}
    compiled, notes = evaluate_noting({"path": path, "compile_model": True}, toy, n_episodes=2)
    assert "in chunks" in notes
    for episode in compiled.episodes:
        assert_equals_reference(episode, path, toy | {"type": "toy_in_lerobot"}, {"compile_model": "true"})
