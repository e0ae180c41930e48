import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch._dynamo.exc import BackendCompilerFailed

from quickroll.policies.lerobot.model import to_batch
from quickroll.policies.lerobot.noise import CPU, Noise, RowNoise
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from tests.support.processes import cli
from tests.support.reference import needs_0_7

DRAWS = [
    lambda rows, size, device: torch.randn(rows, size, device=device),
    lambda rows, size, device: torch.randn(size=(rows, 2, size), generator=None, device=device).flatten(1),
    lambda rows, size, device: torch.rand((rows, size), device=device),
    lambda rows, size, device: torch.randn_like(torch.empty(rows, size, device=device)),
    lambda rows, size, device: torch.normal(mean=0.0, std=2.0, size=(rows, size), device=device),
]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


@pytest.mark.parametrize("device", [CPU, pytest.param(torch.device("cuda"), marks=needs_cuda)])
@given(st.lists(st.tuples(st.sampled_from(DRAWS), st.integers(1, 40), st.booleans()), min_size=1, max_size=5))
def test_an_episode_draws_the_same_noise_alone_and_in_a_batch(device, calls):
    noises, drawn = [Noise(seed, device) for seed in (5, 6, 7)], []
    for draw, size, batched in calls:
        with (by_row := RowNoise(noises)) if batched else noises[1].as_global():
            drawn.append(draw(3, size, device)[1] if batched else draw(1, size, device)[0])
        if batched:
            by_row.commit()
    torch.manual_seed(6)
    assert torch.equal(torch.cat(drawn), torch.cat([draw(1, size, device)[0] for draw, size, _ in calls]))


def test_frames_become_the_floats_that_lerobot_makes():
    from lerobot.envs import preprocess_observation

    frame = np.arange(48 * 48 * 3).reshape(48, 48, 3).astype(np.uint8)
    ours, stock = to_batch([{"pixels/a": frame}], [""]), preprocess_observation({"pixels": {"a": frame[None]}})
    assert torch.equal(ours["observation.images.a"], stock["observation.images.a"])


@pytest.fixture
def diffusion(checkpoint, load):
    """A loaded policy that batches up to 8, and some episodes to try it on."""
    policy, sample, notes = load(checkpoint("diffusion", "toy"), batch_size=8)
    episodes = [SyntheticEpisode(sample, seed) for seed in range(7)]
    return policy, episodes, np.array([episode.play(policy, calls=1) for episode in episodes]), notes


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        BackendCompilerFailed(None, torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), None),
        RuntimeError("MPS backend out of memory (MPS allocated: 17.2 GB, max allowed: 18.1 GB)."),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
    ids=["cuda", "compiler", "mps", "cublas"],
)
def test_running_out_of_memory_shrinks_the_batch_and_keeps_the_noise(diffusion, error):
    policy, episodes, alone, notes = diffusion

    def tight_memory(module, inputs):
        if len(inputs[0]) > 2:
            raise error

    policy.model.policy.diffusion.unet.register_forward_pre_hook(tight_memory)
    np.testing.assert_allclose(policy.act(first_turns(policy, episodes)), alone, atol=1e-3)
    assert policy.batch_size <= 2
    assert "ran out of memory" in notes


def test_an_unknown_random_operation_ends_batching(diffusion):
    policy, episodes, _, notes = diffusion
    policy.model.policy.diffusion.unet.register_forward_hook(
        lambda _, __, out: out + torch.empty_like(out).exponential_()
    )
    batched = policy.act(first_turns(policy, episodes))
    np.testing.assert_array_equal(batched, [episode.play(policy, calls=1) for episode in episodes])
    assert "batch size 1" in notes


@pytest.mark.slow
@needs_0_7
def test_the_gpu_benchmark_runs_on_any_device():
    printed = cli("--quick", program=[sys.executable, "-m", "bench.gpu"])
    assert "2 of 2 episodes equal stock's" in printed
    assert all(words in printed for words in ("frames a second", "rows a second", "of the limit", "episodes repeat"))
