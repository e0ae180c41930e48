"""A run has one batch shape, so that an episode does not depend on which others shared its calls."""

import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from lerobot.policies.act.modeling_act import ACT

from quickroll.policies.lerobot.plain import ModelPolicy
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.results.store.folder import open_run
from tests.support.reference import needs_0_7
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy"}


@pytest.fixture
def on_a_card(monkeypatch):
    """ACT's network rounds by the size of its batch, as a card's kernels do. It gives the sizes that it has seen."""
    sizes = []

    def forward(network, batch):
        state = batch["observation.state"]
        sizes.append(len(state))
        return (state[:, None] + torch.arange(50.0)[:, None]).sin() + 1e-6 * len(state), (None, None)

    monkeypatch.setattr(ACT, "forward", forward)
    monkeypatch.setattr(ModelPolicy, "device", property(lambda _: "card", lambda *_: None))
    return sizes


def test_on_an_accelerator_the_workers_change_no_episode(on_a_card, own_checkpoint):
    one, notes = evaluate_noting(own_checkpoint, TOY, output_dir="one", n_episodes=3, workers=1)
    many, _ = evaluate_noting(own_checkpoint, TOY, output_dir="many", n_episodes=3, workers=3)
    assert "in batches of 6" in notes
    assert "may not repeat" not in notes
    assert contents(one) == contents(many)
    assert set(on_a_card) == {1, 6}  # The start-up check also plays alone.


def test_a_run_keeps_its_batch_size_and_says_when_a_flag_changes_it(on_a_card, own_checkpoint):
    def run(**options):
        return evaluate_noting(own_checkpoint, TOY, output_dir="out", use_async_envs=False, **options)[1]

    run(n_episodes=2)
    assert open_run(Path("out")).facts["batch_size"] == 4
    assert "in batches of 4" in run(n_episodes=4)
    assert "Some episodes ran in batches of 4 and others of 2" in run(n_episodes=5, batch_size=2)


@pytest.mark.parametrize(
    "leak", [lambda actions: actions.mean(0), lambda actions: torch.arange(len(actions))[:, None, None]]
)
def test_rounding_that_depends_on_a_neighbour_or_on_the_place_is_a_condition(leak, on_a_card, own_checkpoint):
    usual = ACT.forward
    ACT.forward = lambda *given: ((actions := usual(*given)[0]) + 1e-5 * leak(actions), (None, None))
    run, _ = evaluate_noting(own_checkpoint, TOY, n_episodes=2, use_async_envs=False)
    assert any("single episodes may not repeat" in str(condition) for condition in run.conditions)


def test_the_batch_leaves_the_renderers_their_memory(on_a_card, own_checkpoint, load, monkeypatch):
    """The card has room for 8 rows of a megabyte each, less whatever tensors of bytes are held."""
    empty, held, usual = torch.empty, weakref.WeakSet(), ACT.forward

    def allocate(*arguments, **options):
        tensor = empty(*arguments, **options)
        if tensor.dtype == torch.uint8:
            held.add(tensor)
        return tensor

    def forward(network, batch):
        if len(batch["observation.state"]) + sum(map(len, held)) / 1e6 > 8:
            raise torch.OutOfMemoryError
        return usual(network, batch)

    monkeypatch.setattr("torch.empty", allocate)
    ACT.forward = forward
    for renderers, rows in ((0, 8), (0.003, 4), (0.008, 1)):
        assert load(own_checkpoint, batch_size=16, renderer_gigabytes=renderers)[0].batch_size == rows


@pytest.mark.parametrize("family", ["smolvla", pytest.param("pi05", marks=needs_0_7)])
def test_a_neighbours_prompt_changes_no_bit_of_a_row(family, checkpoint, small_settings, load, monkeypatch):
    monkeypatch.setattr("quickroll.policies.lerobot.shortcuts.SHORT_PROMPT", 40)
    policy, sample, _ = load(checkpoint(family, "toy", **small_settings(family)), batch_size=2)
    short, long = SyntheticEpisode(sample, 0), SyntheticEpisode(sample, 1, text="go on and " * 14)

    def chunks(*episodes):
        return policy.act(first_turns(policy, episodes))

    np.testing.assert_array_equal(chunks(short, long), [chunks(short, short)[0], chunks(long, long)[1]])


def test_on_a_cpu_the_workers_change_no_batch_that_was_asked_for(own_checkpoint):
    one, notes = evaluate_noting(own_checkpoint, TOY, output_dir="one", n_episodes=2, workers=1, batch_size=3)
    many, _ = evaluate_noting(own_checkpoint, TOY, output_dir="many", n_episodes=2, workers=3, batch_size=3)
    assert contents(one) == contents(many)
    assert "--eval.batch_size=1 would be faster" in notes
