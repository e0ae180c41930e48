"""LeRobot's real-time chunking under latency, with a tiny SmolVLA."""

from unittest.mock import patch

import numpy as np
import pytest

from quickroll import QuickrollError
from tests.support.runs import evaluate_noting

RTC = {"rtc_config.enabled": "true", "rtc_config.execution_horizon": "4", "n_action_steps": 3}


@pytest.fixture
def smolvla(checkpoint, small_settings):
    return checkpoint("smolvla", "toy", **small_settings("smolvla"))


def run(path, latency, **flags):
    policy = {"path": path} | RTC | flags
    return evaluate_noting(policy, {"type": "toy", "task": "a"}, n_episodes=1, latency=latency, workers=1)


def test_each_chunk_is_guided_by_the_actions_that_run_while_it_is_computed(smolvla):
    from lerobot import inference

    calls, predict = [], inference.predict_chunk

    def overheard(*arguments, **options):
        calls.append((options, predict(*arguments, **options)))
        return calls[-1][1]

    with patch.object(inference, "predict_chunk", overheard):
        late, notes = run(smolvla, 2)
    assert "real-time chunking" in notes
    (episode,) = late.episodes
    first, *later = calls[3:]  # Three are made at start-up.
    assert not episode.actions[:2].any()
    np.testing.assert_array_equal(episode.actions[2:5], first[1].canonical_actions[:3])
    assert len(later) == 3
    for step, (options, chunk) in zip((3, 6, 9), later, strict=True):
        assert options["inference_delay"] == 2
        np.testing.assert_array_equal(episode.actions[step : step + 2], options["canonical_continuation"][:2])
        np.testing.assert_array_equal(episode.actions[step + 2 : step + 5], chunk.canonical_actions[2:5][: 10 - step])

    weaker, _ = run(smolvla, 2, **{"rtc_config.max_guidance_weight": "0.01"})
    assert not np.array_equal(weaker.episodes[0].actions, episode.actions)
    assert run(smolvla, 0)[0].complete
    with pytest.raises(QuickrollError, match="n_action_steps"):
        run(smolvla, 4)
