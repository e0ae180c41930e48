import gym_pusht  # noqa: F401
import gymnasium
import numpy as np
import pytest

import quickroll


def test_an_episode_keeps_its_best_coverage_and_its_last():
    sweeps = np.float32([[256, 256], [100, 400], [400, 100], [256, 450], [256, 50]]).repeat(12, axis=0)
    env = {"type": "pusht", "obs_type": "state", "episode_length": len(sweeps)}
    run = quickroll.evaluate(lambda _: sweeps, env, n_episodes=6, video="none", use_async_envs=False)
    for episode in run.episodes:
        plain = gymnasium.make("gym_pusht/PushT-v0", obs_type="state")
        plain.reset(seed=episode.seed)
        coverage = [plain.step(action)[-1]["coverage"] for action in sweeps]
        measured = episode.measures["coverage"], episode.measures["final coverage"]
        # gym-pusht adds up the block's parts in the order of their addresses, which can change the last bit.
        assert measured == pytest.approx((max(coverage), coverage[-1]), rel=1e-12)
    assert any(episode.measures["final coverage"] < episode.measures["coverage"] for episode in run.episodes)
