import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quickroll
from quickroll import QuickrollError
from quickroll.settings.options import Latency
from tests.support.processes import cli
from tests.support.runs import contents, evaluate_noting, toy_run

INLINE = {"n_episodes": 1, "video": "none", "use_async_envs": False}


class NamesItsSteps(quickroll.Policy):
    """An action's second value names the step that it was planned for, and it notes where the toy then was."""

    def __init__(self, chunk):
        self.chunk, self.seen = chunk, []

    def act(self, observations, memories):
        first = len(self.seen) * self.chunk
        self.seen.append(observations[0]["observation.state"][1])
        return [[[0, step + 1] for step in range(first, first + self.chunk)]]


@pytest.mark.parametrize(("latency", "chunk"), [(0, 4), (1, 4), (3, 4), (4, 4), (7, 3), (2, 1), (20, 4)])
def test_a_chunk_takes_effect_that_many_steps_after_its_observation(latency, chunk):
    policy = NamesItsSteps(chunk)
    (episode,) = quickroll.evaluate(policy, "toy", task="a", latency=latency, **INLINE).episodes
    applied = [max(0, step + 1 - latency) for step in range(12)]
    assert episode.actions[:, 1].tolist() == applied
    moved = 0.1 * np.cumsum([0, *applied])[:12:chunk]
    np.testing.assert_allclose(np.array(policy.seen) - policy.seen[0], moved, atol=1e-5)


def test_it_is_part_of_the_experiment_and_none_is_the_plain_run():
    plain = toy_run("plain", "expert")
    assert contents(toy_run("zero", "expert", latency="0 ms")) == contents(plain)
    assert "latency" not in plain.settings
    late, notes = evaluate_noting({"type": "expert"}, {"type": "toy"}, output_dir="late", n_episodes=6, latency="80ms")
    assert (late.settings["latency"], "80ms is 2 steps" in notes) == (2, True)
    assert contents(late) != contents(plain)
    assert "already stored" in cli("eval", "--output_dir=late", "--eval.latency=2")
    assert "latency: 2 there, 3 now" in cli("eval", "--output_dir=late", "--eval.latency=3", status=2)
    assert "came out as stored" in cli("replay", "late", "--index=0")


def test_a_study_varies_it():
    flags = ["--env.type=toy", "--policy.type=expert", "--eval.n_episodes=8", "--eval.video=none"]
    heading, _, prompt, late = (
        cli("study", *flags, "--vary", "eval.latency=0,12").split("latency   ")[1].splitlines()[:4]
    )
    assert (heading.split()[0], prompt.split()[:2], late.split()[0]) == ("toy", ["0", "*"], "12")
    assert " 0.0 (" in late


@given(st.integers(0, 900), st.sampled_from([10, 20, 50, 80]))
def test_a_time_is_rounded_up_to_whole_steps(milliseconds, rate):
    steps = Latency.read(f" {milliseconds} MS").steps(lambda: rate)
    assert (steps - 1) * 1000 < milliseconds * rate <= steps * 1000
    assert Latency.read(f"{milliseconds / 1000}s").steps(lambda: rate) == steps


@pytest.mark.parametrize("latency", ["-1", "1.5", "fast", "", "80 min", "5000", "1e9"])
def test_a_wrong_one_is_refused(latency):
    with pytest.raises(QuickrollError, match=r"--eval\.latency"):
        toy_run("out", latency=latency)
