import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import quickroll
from bench.soak import soak, survivors
from bench.standins import StandIn
from quickroll.interfaces.errors import LostError
from quickroll.results.store.database import Store
from tests.support.processes import TOY, cli, stored, wait_for
from tests.support.runs import contents, evaluate_noting, toy_run

SLOW_RUN = ["eval", *TOY, "--output_dir=out", "--eval.n_episodes=20", "--eval.workers=2"]


@pytest.mark.parametrize("fault", ["kill", "segfault", "hang", "freeze"])
def test_a_broken_worker_is_replaced_and_its_episode_comes_out_the_same(fault, tmp_path):
    marker = tmp_path / "marker"
    timeout = 8 if fault in ("hang", "freeze") else 300
    run = toy_run("out", env={"fault": fault, "fault_marker": marker}, timeout_s=timeout)
    assert marker.exists()
    assert contents(run) == contents(toy_run("clean"))


def test_an_exception_that_would_not_come_again_is_still_its_episodes_error(tmp_path):
    run = toy_run("out", env={"fault": "raise", "fault_marker": tmp_path / "marker"}, use_async_envs=False)
    assert run.errors == {("a", 1): "RuntimeError: the toy broke"}


@pytest.mark.parametrize(("error", "errors"), [(ValueError, 2), (LostError, 0)])
def test_a_batch_that_fails_once_goes_on_only_if_its_connection_was_lost(error, errors):
    class Once(StandIn):
        def act(self, turns):
            if not vars(self).get("has_failed"):
                self.has_failed = True
                raise error("bad luck")
            return super().act(turns)

    run, _ = evaluate_noting({}, {"type": "toy"}, Once(), n_episodes=2, batch_size=2, use_async_envs=False)
    assert (len(run.errors), len(run.episodes)) == (errors, 4 - errors)


def test_an_episode_that_keeps_failing_is_an_error_and_the_rest_finish():
    command = ["eval", *TOY, "--eval.n_episodes=4", "--output_dir=out"]
    output = cli(*command, "--env.fault=segfault", status=3)
    assert "incomplete" in output
    assert "error in episode 1 of a: The worker was ended by SIGSEGV" in output
    overall = json.loads(Path("out/eval_info.json").read_text())["overall"]
    assert (overall["n_episodes"], overall["complete"]) == (7, False)
    assert list(quickroll.load("out").errors) == [("a", 1)]

    cli(*command)
    assert contents("out") == contents(toy_run("clean", n_episodes=4))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes(number, launch):
    main = launch(*SLOW_RUN, "--env.step_seconds=0.05", "--env.fault=hang")
    before = wait_for(lambda: len(episodes := stored("out")) >= 4 and episodes)
    workers = main.children()
    main.send_signal(number)
    status = main.wait(30)

    assert len(workers) == 2
    assert not survivors(workers)
    if number != signal.SIGKILL:
        assert (status, "Finished episodes are stored" in main.output()) == (128 + number, True)
        assert "The run is incomplete" in main.output()
        assert json.loads(Path("out/eval_info.json").read_text())["overall"]["complete"] is False
    assert before.items() <= stored("out").items()
    assert "stopped" in cli("status", "out")
    assert "already stored" in cli(*SLOW_RUN)
    assert contents("out") == contents(toy_run("clean", n_episodes=20))


def test_a_run_cannot_be_started_twice(launch):
    launch(*SLOW_RUN, "--env.step_seconds=0.05", "--env.fault=hang")
    wait_for(lambda: stored("out"))
    assert "already running" in cli(*SLOW_RUN, status=2)
    assert "running" in cli("status", "out").splitlines()[0]


@pytest.mark.parametrize("damage", ["empty", "truncated", "scrambled", "text"])
def test_a_damaged_store_is_named_and_left_alone(damage):
    toy_run("out", n_episodes=60)
    store = Path("out/episodes.sqlite")
    whole = store.read_bytes()
    scrambled = whole[:-8192] + b"\xff" * 8192
    damaged = {"empty": b"", "truncated": whole[: len(whole) // 2], "scrambled": scrambled, "text": b"hello" * 99}[
        damage
    ]
    store.write_bytes(damaged)
    for command in (SLOW_RUN, ["status", "out"], ["merge", "out"]):
        assert "out/episodes.sqlite is damaged" in cli(*command, status=2)
    assert store.read_bytes() == damaged


def in_own_mounts(script):
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if subprocess.run([*prefix, "mount -t tmpfs none /dev/shm"], capture_output=True).returncode:
        pytest.skip("This machine does not allow a private mount namespace.")
    return [*prefix, script, "sh"]


def test_a_full_disk_stops_the_run_and_loses_nothing():
    Path("disk").mkdir()
    small_disk = 'mount -t tmpfs -o size=96k none disk; "$@" || status=$?; cp -r disk/out out; exit $status'
    command = ["eval", *TOY, "--eval.n_episodes=200"]
    output = cli(*command, "--output_dir=disk/out", prefix=in_own_mounts(small_disk), status=2)
    assert f"Cannot write {Path.cwd()}/disk/out/episodes.sqlite" in output
    assert "full" in output
    assert 0 < len(stored("out")) < 400
    cli(*command, "--output_dir=out")
    assert contents("out") == contents(toy_run("clean", n_episodes=200))


def test_frames_larger_than_dev_shm_get_through():
    prefix = in_own_mounts('mount -t tmpfs -o size=64m none /dev/shm; exec "$@"')
    flags = ["--env.size=2048", "--env.cameras=3", "--env.steps=4", "--eval.workers=2", "--eval.n_episodes=1"]
    program = [sys.executable, "-m", "bench.standins"]
    cli(*flags, "--eval.video=none", "--output_dir=out", prefix=prefix, program=program)
    assert len(stored("out")) == 2


def test_random_kills_lose_double_and_change_nothing(tmp_path):
    counts = soak(tmp_path, kills=12, seed=1)
    assert counts["main"] and counts["worker"] and counts["stored_between_kills"]


def test_an_error_in_a_filmed_episode_does_not_crash_the_worker():
    run = toy_run("out", env={"fault": "raise"}, video="full", workers=1)
    assert run.errors == {("a", 1): "RuntimeError: the toy broke"}
    assert len(run.info["overall"]["video_paths"]) == 11


def test_one_bad_row_ends_no_other_episode_of_its_batch():
    class Touchy(StandIn):
        def chunk(self, turn):
            actions = super().chunk(turn)  # The rows before the bad one have drawn their noise.
            if turn.job.key == ("a", 1):
                raise ValueError("bad row \udcff")
            return actions

    batched, _ = evaluate_noting({}, {"type": "toy"}, Touchy(call_seconds=0.05), "out", n_episodes=2, workers=4)
    clean, _ = evaluate_noting({}, {"type": "toy"}, StandIn(), "clean", n_episodes=2, workers=1)
    assert batched.errors == {("a", 1): "The policy raised ValueError: bad row \\udcff"}
    assert contents(batched) == {key: value for key, value in contents(clean).items() if key != ("a", 1)}


def test_a_store_that_lacks_part_of_its_last_page_is_damaged():
    toy_run("out", n_episodes=60)
    os.truncate("out/episodes.sqlite", Path("out/episodes.sqlite").stat().st_size - 1500)
    assert "last 1,500 bytes are missing" in cli("report", "out", status=2)


def test_a_slow_disk_holds_up_no_episode(monkeypatch):
    all_asked, commit = threading.Event(), Store.commit

    class Counting(StandIn):
        def chunk(self, turn):
            if turn.job.index == 5:
                all_asked.set()
            return super().chunk(turn)

    def stuck(store, usage, episodes=()):
        assert not episodes or all_asked.wait(100)
        commit(store, usage, episodes)

    monkeypatch.setattr(Store, "commit", stuck)
    assert evaluate_noting({}, {"type": "toy", "task": "a"}, Counting(), n_episodes=6, workers=1)[0].complete


def test_a_workers_warning_reaches_the_user():
    assert cli("eval", *TOY, "--eval.n_episodes=2", "--env.fault=warn").count("Warning: The toy creaks.") == 1
