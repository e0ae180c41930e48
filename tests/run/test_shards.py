import json
import shutil
import signal
import sys
from pathlib import Path

import pytest

from bench.soak import survivors
from quickroll import QuickrollError
from quickroll.process.gpus import Gpu
from quickroll.run.local import LocalBackend
from quickroll.run.planning import make_plan
from quickroll.run.shards import shard_commands
from quickroll.settings.options import Settings
from tests.support.processes import TOY, cli, stored, wait_for
from tests.support.runs import contents, toy_run

LAUNCHER = [str(Path(sys.executable).with_name("lerobot-eval-parallel"))]
BARE = ["env.type=toy", "policy.type=random", "output_dir=out"]


def test_shards_from_several_machines_merge_into_the_unbroken_run():
    for shard_id, folder in enumerate(["here", "here", "there"]):
        toy_run(folder, shard_id=shard_id, num_shards=3, video="seen")
    assert json.loads(Path("there/shard_2_of_3.json").read_text())["per_task"][0]["episode_indices"] == [2, 5]
    output = cli("merge", "here", status=3)
    assert "missing from a: 2, 5" in output
    assert "missing from b: 1, 4" in output

    shutil.copytree("there", "there again")
    cli("merge", "here", "there", "there again")
    shutil.rmtree("there")
    overall = json.loads(Path("here/eval_info.json").read_text())["overall"]
    assert (overall["n_episodes"], len(overall["video_paths"])) == (12, 12)
    assert contents("here") == contents(toy_run("clean"))


def test_experiments_never_mix():
    toy_run("one", shard_id=0, num_shards=2)
    toy_run("other", shard_id=1, num_shards=2, seed=4)
    assert "different experiments" in cli("merge", "one", "other", status=2)
    with pytest.raises(QuickrollError, match="another experiment"):
        toy_run("one", shard_id=1, num_shards=2, seed=4)


def test_a_run_goes_on_under_another_number_of_shards():
    toy_run("out", shard_id=1, num_shards=3)
    before = stored("out")
    cli("--num-shards", "2", *BARE, "eval.n_episodes=6", program=LAUNCHER)
    assert before.items() < stored("out").items()
    assert contents("out") == contents(toy_run("clean"))


def test_the_launcher_restarts_a_shard_and_leaves_nothing_when_killed(launch):
    flags = ["--num-shards=2", *BARE, "eval.n_episodes=60", "eval.video=none"]
    launcher = launch(*flags, "env.step_seconds=0.02", program=LAUNCHER)
    wait_for(lambda: len(stored("out")) > 2)
    assert "already running" in cli(*flags, program=LAUNCHER, status=2)
    launcher.children()[0].kill()
    wait_for(lambda: "Starting it again" in launcher.output() and len(launcher.children()) == 2)
    family = launcher.children(recursive=True)
    launcher.send_signal(signal.SIGKILL)
    assert not survivors(family)

    assert "120/120" in cli(*flags, program=LAUNCHER)
    assert contents("out") == contents(toy_run("clean", n_episodes=60))


def test_a_shards_refusal_reaches_the_user():
    Path("mine.py").write_text("import quickroll\ndef act(observation):\n    raise quickroll.QuickrollError('No arm.')")
    flags = ["--num-shards=1", "env.type=toy", "policy.entry=mine.py:act", "eval.use_async_envs=false"]
    assert "stopped: No arm." in cli("parallel", *flags, status=2)


def test_parallel_is_eval_wherever_replicas_do_its_job():
    cli("parallel", *TOY, "--eval.n_episodes=3", "--render-device", "auto", "--output_dir=auto")
    flags = ["--num-shards=2", "env.type=toy", "eval.n_episodes=2", "eval.workers=2", "eval.video=none"]
    output = cli(*flags, "policy.entry=tests.support.walker:Walker", "output_dir=two", program=LAUNCHER)
    assert "It runs as 2 replicas" in output
    assert "Workers: 4" in output
    assert (len(stored("auto")), len(stored("two")), list(Path().glob("*/shard_*"))) == (6, 4, [])


def test_cores_threads_and_gpus_are_divided(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("quickroll.run.local.usable_cores", lambda: 16)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 16)
    plan = make_plan(
        Settings.from_flags({"env.type": "metaworld", "env.task": "easy", "policy.type": "expert"}),
        LocalBackend(shards=3),
    )
    commands = shard_commands(plan, 3, cores=16, gigabytes=64, gpus=[Gpu("GPU-a", "", 80), Gpu("GPU-b", "", 80)])
    assert [one.environment["CUDA_VISIBLE_DEVICES"] for one in commands] == ["GPU-a", "GPU-b", "GPU-a"]
    assert {(one.environment["OMP_NUM_THREADS"], one.environment["MUJOCO_GL"]) for one in commands} == {("5", "egl")}
    assert all(one.environment["MUJOCO_EGL_DEVICE_ID"] is None for one in commands)
    assert all(f"--eval.workers={n}" in one.arguments for n, one in zip((6, 5, 5), commands, strict=True))
