"""Replicas as real processes."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

import tests.support.plugin.toy  # noqa: F401
from bench.soak import survivors
from quickroll.process.gpus import Gpu
from quickroll.run import local, planning
from quickroll.run.replicas import loading
from quickroll.run.session import Session
from quickroll.settings.flags import flatten
from quickroll.settings.options import Settings
from quickroll.tools.evaluation import evaluate
from tests.support.processes import stored, wait_for
from tests.support.reference import assert_equals_reference
from tests.support.runs import Notes, contents, evaluate_noting

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Replicas are forked only on Linux.")

TOY = {"type": "toy", "task": "a", "steps": 6}
WALKER = {"entry": "tests.support.walker:Walker"}


@pytest.fixture
def diffusion(checkpoint):
    """It draws noise and reads a history, so an episode that strays to another replica comes out otherwise."""
    return checkpoint("diffusion", "toy", n_action_steps=2, n_obs_steps=2, num_inference_steps=2)


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(local, "usable_cores", lambda: 2)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 2)


def run_in(session, policy, output_dir, env=TOY, **options):
    nested = {"policy": policy, "env": env, "eval": {"video": "none", "n_episodes": 4} | options}
    evaluate(session, Settings.from_flags(flatten(nested | {"output_dir": output_dir})))
    return contents(output_dir)


def forks_of(process):
    return [child for child in process.children() if child.cmdline() == process.cmdline()]


def fresh_replicas():
    return [child for child in psutil.Process().children() if "quickroll.run.replicas.replica" in child.cmdline()]


class AfterAnEpisode(Notes):
    """Does something once, while the run is under way."""

    def __init__(self, act):
        super().__init__()
        self._act = act

    def update(self, finished, *rest):
        if finished and self._act:
            act, self._act = self._act, None
            act()


def test_a_cpu_gets_a_replica_a_core_and_any_number_gives_the_reference(diffusion, two_cores):
    run, notes = evaluate_noting(diffusion, TOY, n_episodes=4, output_dir="automatic")
    assert "It runs as 2 replicas with 1 thread each, chosen for this machine (--eval.replicas=N overrides" in notes
    assert not forks_of(psutil.Process())

    three, notes = evaluate_noting(diffusion, TOY, n_episodes=4, replicas=3, output_dir="three")
    assert "It runs as 3 replicas with 1 thread each, as --eval.replicas asks" in notes
    one, notes = evaluate_noting(diffusion, TOY, n_episodes=4, replicas=1, output_dir="one")
    assert "only 1 of the 2 cores, because the flags allow 1 replica. --eval.threads=2 lets it" in notes
    assert contents(run) == contents(three) == contents(one)
    assert_equals_reference(run.episodes[3], diffusion, TOY | {"type": "toy_in_lerobot"})


def test_a_fork_can_use_threads_after_its_parent_has(own_checkpoint):
    """OpenMP's threads are not copied, and a child that waited for them would hang."""
    options = {"n_episodes": 2, "threads": 2, "workers": 2, "max_episode_steps": 2}
    two, notes = evaluate_noting(own_checkpoint, TOY, replicas=2, output_dir="two", **options)
    assert "2 replicas with 2 threads each" in notes
    one, _ = evaluate_noting(own_checkpoint, TOY, replicas=1, output_dir="one", **options)
    assert contents(two) == contents(one)


def test_a_model_too_quick_for_replicas_stays_in_this_process(diffusion, two_cores, monkeypatch):
    monkeypatch.setattr(loading, "QUICKEST_WORTH_FORKING", 1000)
    forks = []
    with Session(notes := AfterAnEpisode(lambda: forks.append(forks_of(psutil.Process())))) as session:
        run_in(session, {"path": diffusion}, "out", n_episodes=2)
    assert "too quick to gain from replicas" in notes
    assert forks == [[]]


def test_forks_share_the_weights_and_one_that_is_killed_loses_no_episode(checkpoint):
    path, own_memory = checkpoint("act", "toy", n_action_steps=2, chunk_size=2, dim_feedforward=50_000), []

    def measure_and_kill():
        forks = forks_of(psutil.Process())
        own_memory.extend(fork.memory_full_info().uss for fork in forks)
        for fork in forks:
            fork.kill()

    with Session(notes := AfterAnEpisode(measure_and_kill)) as session:
        broken = run_in(session, {"path": path}, "broken", replicas=2, workers=2, n_episodes=6)
        assert broken == run_in(session, {"path": path}, "clean", replicas=1, workers=1, n_episodes=6)
    assert "is replaced, and its episodes start again. A replica of the policy was ended by SIGKILL" in notes
    assert len(broken) == 6
    assert len(own_memory) == 2
    assert max(own_memory) < (path / "model.safetensors").stat().st_size / 2


@pytest.fixture
def two_cards(monkeypatch):
    """CUDA finds no such cards, so their replicas compute on the CPU."""
    for module in (local, loading, planning):
        monkeypatch.setattr(module, "visible_gpus", lambda: [Gpu("GPU-a", "", 80), Gpu("GPU-b", "", 80)])


def test_each_card_gets_a_process_which_a_session_keeps_and_replaces(two_cards):
    expected = contents(evaluate_noting(WALKER, TOY, n_episodes=4, use_async_envs=False)[0])
    with Session(notes := Notes()) as session:
        assert run_in(session, WALKER, "first", replicas=2, workers=4) == expected
        first, second = sorted(fresh_replicas(), key=lambda process: process.environ()["CUDA_VISIBLE_DEVICES"])
        assert [process.environ()["CUDA_VISIBLE_DEVICES"] for process in (first, second)] == ["GPU-a", "GPU-b"]
        second.kill()
        assert not survivors([second])
        assert run_in(session, WALKER, "second", replicas=2, workers=4) == expected
        assert first in (kept := fresh_replicas())
        assert len(kept) == 2
    assert "It runs as 2 replicas on GPUs 0, 1, as --eval.replicas asks" in notes
    assert not survivors(kept)


@pytest.mark.slow
def test_a_checkpoint_is_loaded_on_every_card_unasked(diffusion, two_cards):
    config = Path(shutil.copytree(diffusion, "trained on a GPU"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"device": "cuda"}))
    run, notes = evaluate_noting(config.parent.resolve(), TOY, n_episodes=4)
    assert "It runs as 2 replicas on GPUs 0, 1, chosen for this machine" in notes
    for episode in run.episodes:
        assert_equals_reference(episode, diffusion, TOY | {"type": "toy_in_lerobot"})


def test_a_replica_that_dies_in_a_call_takes_no_other_episode_with_it(tmp_path):
    expected = contents(evaluate_noting(WALKER, TOY, n_episodes=6, use_async_envs=False)[0])
    policy = WALKER | {"dies_unless": str(tmp_path / "marker")}
    run, notes = evaluate_noting(policy, TOY, n_episodes=6, replicas=2, workers=4)
    assert "A replica of the policy was ended by SIGKILL" in notes
    assert contents(run) == expected


def test_a_flag_that_cannot_be_met_is_named():
    _, notes = evaluate_noting({"type": "random"}, TOY, n_episodes=2, replicas=2, workers=1)
    assert "--eval.replicas=2 gives 1 replica here, because only a checkpoint or a --policy.entry can" in notes


def test_the_launchers_shard_forks_replicas_which_end_with_it(diffusion, launch):
    flags = [f"policy.path={diffusion}", "env.type=toy", "eval.replicas=2", "eval.workers=2", "output_dir=out"]
    program = [str(Path(sys.executable).with_name("lerobot-eval-parallel"))]
    launcher = launch("--num-shards=1", *flags, "eval.n_episodes=500", "eval.video=none", program=program)
    wait_for(lambda: stored("out") or launcher.poll() is not None)
    (shard,), family = launcher.children(), launcher.children(recursive=True)
    assert len(forks_of(shard)) == 2
    os.kill(launcher.pid, signal.SIGKILL)
    assert not survivors(family)
