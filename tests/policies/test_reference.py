"""Real policies on real Meta-World, against stock LeRobot."""

import pytest

import quickroll
from bench.soak import survivors
from tests.support.processes import cli, stored, wait_for
from tests.support.reference import assert_equals_reference
from tests.support.runs import contents

POLICIES = {
    "act": ("act", {"n_action_steps": 3}, 7),
    "ensembling": ("act", {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}, 3),
    "diffusion": ("diffusion", {"n_action_steps": 3}, 7),
    "smolvla": ("smolvla", {"n_action_steps": 3}, 5),
}
STOCK = {"type": "metaworld", "task": "push-v3"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (POLICIES[name][0] != "act")) for name in POLICIES]
)
def test_episodes_equal_the_reference_however_they_are_run(name, checkpoint, launch):
    family, overrides, steps = POLICIES[name]
    path = checkpoint(family, "metaworld")
    env = {"type": "short_metaworld", "task": "push-v3", "steps": steps}
    flags = [f"--policy.{flag}={value}" for flag, value in {"path": path, **overrides}.items()]
    flags += [*(f"--env.{flag}={value}" for flag, value in env.items()), "--eval.n_episodes=3", "--output_dir=killed"]

    main = launch("eval", *flags, "--eval.workers=1", "--eval.video=none")
    wait_for(lambda: stored("killed") or main.poll() is not None, 600)
    workers = main.children()
    main.kill()
    assert not survivors(workers)
    assert 0 < len(stored("killed")) < 3, main.output()
    # With other threads the rounding would change, so the stored number must win.
    output = cli(
        "eval", *flags, "--eval.workers=1", "--eval.video=none", env={"OMP_NUM_THREADS": "3", "MUJOCO_GL": None}
    )
    assert "in chunks" in output
    assert "threads: 3" not in output

    filmed = quickroll.evaluate({"path": path, **overrides}, env, n_episodes=3, workers=3, video="seen")
    assert len(filmed.info["overall"]["video_paths"]) == 3
    assert contents("killed") == contents(filmed)
    for episode in filmed.episodes:
        assert_equals_reference(episode, path, STOCK, overrides, steps)


def test_an_episode_that_succeeds_ends_on_the_same_step(checkpoint):
    path = checkpoint("act", "metaworld", action_mean=[0, 0.9, -0.6, 0], n_action_steps=20)
    flags = {"type": "metaworld", "task": "handle-press-v3"}
    run = quickroll.evaluate(path, flags | {"type": "short_metaworld", "steps": 60}, n_episodes=6, video="none")
    shortest = min(run.episodes, key=lambda episode: len(episode.actions))
    assert shortest.success
    assert_equals_reference(shortest, path, flags, max_steps=60)
