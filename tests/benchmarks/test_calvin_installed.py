"""CALVIN against a real copy of its authors' code. `make test-calvin CALVIN_PYTHON=...` runs these."""

import os
import re

import numpy as np
import pytest

import quickroll
from bench.calvin import SUBTASKS, as_theirs, ask_authors
from bench.calvin_loop import Watchful
from quickroll.benchmarks.calvin.chains import ROBOT_START, SENTENCES, chains
from tests.support.processes import cli
from tests.support.runs import contents, evaluate_noting

PYTHON, DATASET = os.environ.get("CALVIN_PYTHON", ""), os.environ.get("CALVIN_DATASET", "")
ENV = {"type": "calvin", "python": PYTHON}
FLAGS = ["--env.type=calvin", f"--env.python={PYTHON}"]

pytestmark = pytest.mark.skipif(not PYTHON, reason="CALVIN has no package; set CALVIN_PYTHON to a Python that has it")


def test_every_start_and_sentence_is_the_authors():
    starts = list({chain.start for chain in chains()})
    theirs = ask_authors(PYTHON, "starts", conditions=[start._asdict() for start in starts])
    np.testing.assert_equal([[np.array(ROBOT_START), start.scene()] for start in starts], theirs)
    assert ask_authors(PYTHON, "sentences") == SENTENCES


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_chains_are_those_that_the_authors_search_finds():
    assert ask_authors(PYTHON, "every_chain") == [as_theirs(number) for number in range(1000)]


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("numbers", "control_mode", "renderer", "chunk"),
    [((4, 6), "relative", "egl", 10), ((1,), "absolute", "egl", 7), ((16,), "relative", "tiny", 3)],
)
def test_a_chain_equals_the_authors_loop_on_a_new_environment(numbers, control_mode, renderer, chunk):
    """The policy's actions depend on every frame, depth, state, sentence and reset. Ours plays on a used worker."""
    policy = {"subtasks": SUBTASKS, "chunk": chunk, "is_absolute": control_mode == "absolute", "depth": True}
    env = ENV | {"task": ",".join(map(str, numbers)), "control_mode": control_mode, "renderer": renderer}
    run = quickroll.evaluate(Watchful(**policy), env, output_dir="run", workers=1)
    assert [episode.task_id for episode in run.episodes] == list(numbers)
    for episode in run.episodes:
        chain = as_theirs(episode.task_id)
        (theirs,) = ask_authors(
            PYTHON, "play", chains=[chain], policy=policy, use_egl=renderer == "egl", dataset=DATASET
        )
        assert episode.measures["average length"] == theirs["length"] > 0
        np.testing.assert_array_equal(episode.actions, theirs["actions"])


def test_shards_and_a_resumed_run_give_the_episodes_of_one_run_and_replay_films_them():
    def expert(folder, task, **options):
        return evaluate_noting({"type": "expert"}, ENV | {"task": task}, output_dir=folder, workers=1, **options)

    whole, notes = expert("whole", "1,4,13")
    assert min(episode.sum_reward for episode in whole.episodes) >= 1
    assert "calvin_env" in notes
    assert re.fullmatch(r"egl \(.+\)", whole.settings["simulator.renderer"])
    expert("resumed", "13")
    assert contents(expert("resumed", "1,4,13", resume=True)[0]) == contents(whole)
    for shard in range(2):
        expert(f"shard{shard}", "1,4,13", shard_id=shard, num_shards=2)
    cli("merge", "shard0", "shard1", "--output_dir=merged")
    assert contents("merged") == contents(whole)
    cli("replay", "whole", "--task=chain_1", "--video_fps=1", "--trust_remote_code")
    assert [path.parent.name for path in whole.output_dir.glob("replays/*/*.mp4")] == ["calvin_D_1"]
    with pytest.raises(quickroll.QuickrollError, match="renderer"):
        evaluate_noting({"type": "expert"}, ENV | {"task": "4", "renderer": "tiny"}, output_dir="whole")


def test_a_study_compares_the_two_control_modes():
    flags = ["--policy.type=expert", "--env.task=4,13", "--eval.video=none", "--eval.workers=1", "--output_dir=study"]
    output = cli("study", *FLAGS, *flags, "--vary", "env.control_mode=relative,absolute")
    assert all(re.search(rf"{mode} .*[1-4]\.\d\d", output) for mode in ("relative", "absolute"))


def test_a_lerobot_checkpoint_runs_with_its_own_camera_names(checkpoint):
    cameras = {"observation.images.top": (3, 200, 200), "observation.images.wrist": (3, 84, 84)}
    path = checkpoint("act", "calvin", cameras=cameras, n_action_steps=5)
    names = dict(zip(("observation.images.static", "observation.images.gripper"), cameras, strict=True))
    run, _ = evaluate_noting(path, ENV | {"task": "0,2"}, rename_map=names, max_episode_steps=10, workers=1)
    first, second = (episode.actions for episode in run.episodes)
    assert first.shape == second.shape == (10, 7)
    assert not np.array_equal(first, second)


def test_doctor_checks_the_install_and_its_renderer():
    output = cli("doctor", *FLAGS)
    assert re.search(r"versions +calvin_env \w+.*pybullet \d", output)
    assert re.search(r"renderer +egl \(.+\) for calvin", output)
    assert re.search(r"ok +calvin +built, stepped and filmed chain_0", output)
    assert "EGL renderer does not start" in cli("doctor", *FLAGS, env={"EGL_VISIBLE_DEVICES": "63"}, status=2)
