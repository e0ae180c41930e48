import numpy as np
import pytest

import quickroll
import tests.support.plugin.drifter  # noqa: F401
from quickroll import QuickrollError
from tests.support import reference
from tests.support.processes import cli, stored
from tests.support.runs import evaluate_noting

SLIDER = {"type": "slider", "discover_packages_path": "tests.support.plugin"}


@pytest.mark.parametrize(
    ("family", "flags", "chunk"),
    [
        ("diffusion", {"type": "pusht", "episode_length": 40}, 8),
        ("act", {"type": "aloha", "task": "AlohaTransferCube-v0", "episode_length": 6}, 3),
    ],
    ids=["pusht", "aloha"],
)
def test_a_later_episode_equals_the_reference(family, flags, chunk, checkpoint):
    path = checkpoint(family, flags["type"], n_action_steps=chunk)
    run = quickroll.evaluate(path, flags, n_episodes=2, workers=1)
    reference.assert_equals_reference(run.episodes[1], path, flags)


def test_a_plugin_environment_is_batched_resumed_and_equal_to_the_reference(checkpoint):
    path = checkpoint("act", "toy", n_action_steps=4)
    evaluate_noting(path, SLIDER | {"task": "far"}, output_dir="out", n_episodes=2, use_async_envs=False)
    run, notes = evaluate_noting(
        path, SLIDER, output_dir="out", n_episodes=2, workers=2, batch_size=2, video="seen", resume=True
    )
    assert all(words in notes for words in ("general adapter", "2 of them already stored", "batches of 2"))
    assert "Warning" not in notes
    reference.assert_equals_reference(run.episodes[3], path, {"type": "slider"})


def test_a_prompt_that_changes_with_the_episode_reaches_the_policy(checkpoint):
    path, quirk = checkpoint("drifter", "toy"), {"task": "near", "quirk": "rewords"}
    run, _ = evaluate_noting(path, SLIDER | quirk, n_episodes=3, use_async_envs=False)
    reference.assert_equals_reference(run.episodes[2], path, {"type": "slider", **quirk})


def test_what_an_environment_reports_is_in_eval_info():
    run, _ = evaluate_noting({"type": "random"}, SLIDER, output_dir="out", n_episodes=1, use_async_envs=False)
    start = np.random.default_rng(1000).uniform(-0.5, 0.5, 2)[1]
    (entry,) = quickroll.load("out").info["per_task"][0]["metrics"]["per_episode"]
    assert entry["metrics"]["height"] == pytest.approx(start + 0.1 * run.episodes[0].actions[:, 1].sum(), abs=1e-6)


@pytest.mark.parametrize(("quirk", "words"), [("ignores seed", "does not fix"), ("starts alike", "start alike")])
def test_a_benchmark_whose_seed_does_not_choose_the_episode_is_named(quirk, words):
    _, notes = evaluate_noting({"type": "random"}, SLIDER | {"quirk": quirk}, n_episodes=1, use_async_envs=False)
    assert words in notes


def test_no_success_flag_is_an_error_and_not_a_score_of_zero():
    with pytest.raises(QuickrollError, match="never reported 'is_success'"):
        quickroll.evaluate("random", SLIDER | {"quirk": "no flag"}, n_episodes=1, use_async_envs=False)


@pytest.mark.parametrize("consent", [["--trust_remote_code"], ["--env.type=envhub", "--env.trust_remote_code=true"]])
def test_a_hub_environment_runs_from_the_cache_with_consent(consent, tmp_path):
    repository = tmp_path / f"hub/{'models' if reference.ON_0_6 else 'spaces'}--someone--slider"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    (snapshot / "env.py").write_text(
        "from tests.support.plugin.environment import Slider\n"
        "def make_env(n_envs, use_async_envs):\n    return Slider('slide', '')\n"
    )
    flags = [
        "--policy.type=random",
        "--env.hub_path=someone/slider",
        "--eval.n_episodes=2",
        "--eval.use_async_envs=false",
    ]
    output = cli("eval", *flags, *consent, env={"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"})
    assert "2/2 episodes" in output
    assert "episodes, 0.0% success" in output  # On a used environment, an episode would begin solved.


@reference.needs_0_7
@pytest.mark.parametrize(
    "flags",
    [
        {"type": "metaworld", "task": "reach-v3"},
        pytest.param({"type": "libero", "task": "libero_object", "task_ids": [0]}, marks=pytest.mark.slow),
    ],
    ids=["metaworld", "libero"],
)
def test_lerobots_own_wrappers_skip_frames_and_equal_the_reference(flags, checkpoint, libero_assets):
    path = checkpoint("act", flags["type"], n_action_steps=4)
    general = flags | {"type": f"lerobot_{flags['type']}", "discover_packages_path": "bench.wrappers"}
    run, notes = evaluate_noting(path, general, output_dir="out", n_episodes=2, workers=1, max_episode_steps=6)
    assert "only the frames that are read are drawn" in notes
    assert all(score.took({"frames"}) for score in stored("out").values())
    reference.assert_equals_reference(run.episodes[1], path, flags, max_steps=6)
