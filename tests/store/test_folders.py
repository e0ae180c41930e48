"""What may share a run folder, and what a folder shows."""

import errno
import json
import shutil
from pathlib import Path

import pytest

import quickroll
from bench.standins import StandIn
from quickroll import QuickrollError
from quickroll.results.store.database import Store
from quickroll.results.store.folder import read_folders
from tests.support.coin import toss
from tests.support.processes import TOY, cli
from tests.support.runs import contents, evaluate_noting, toy_run


def test_a_shard_of_another_seed_is_refused_while_the_first_is_still_loading():
    class Loading(StandIn):
        def load(self, context):
            with pytest.raises(QuickrollError, match=r"(?s)in use by another experiment.*seed: 1000 there, 2 now"):
                evaluate_noting({}, {"type": "toy"}, StandIn(), "out", seed=2, shard_id=1, num_shards=2)
            return super().load(context)

    evaluate_noting({}, {"type": "toy"}, Loading(), "out", n_episodes=2, shard_id=0, num_shards=2)
    assert sorted(path.name for path in Path("out").glob("*.sqlite")) == ["shard_0_of_2.sqlite"]


def test_a_small_shard_does_not_become_the_result_of_a_run_under_way():
    class Interrupted(StandIn):
        def chunk(self, turn):
            if not Path("out/shard_0_of_1.json").exists():
                evaluate_noting({}, {"type": "toy"}, StandIn(), "out", n_episodes=1, shard_id=0, num_shards=1)
            return super().chunk(turn)

    run, _ = evaluate_noting({}, {"type": "toy"}, Interrupted(), "out", n_episodes=12)
    assert len(run.episodes) == 24
    assert json.loads(Path("out/eval_info.json").read_text())["overall"]["n_episodes"] == 24
    assert len(quickroll.load("out").episodes) == 24


def test_a_tasks_step_limit_is_part_of_the_experiment():
    before = contents(toy_run("out", max_episode_steps=3))
    with pytest.raises(QuickrollError, match=r"task a\.max_steps: 3 there, 12 now"):
        toy_run("out")
    assert contents("out") == before
    toy_run("whole")
    assert "max_steps" in cli("merge", "out", "whole", status=2)
    assert toy_run(None, max_episode_steps=3).output_dir != toy_run(None).output_dir


def test_a_second_suite_keeps_the_first_ones_results():
    first, second = (toy_run(None, env={"task": task}) for task in "ab")
    assert json.loads((first.output_dir / "eval_info.json").read_text())["per_task"][0]["task_name"] == "a"
    assert second.output_dir != first.output_dir == toy_run(None, env={"task": "a"}, n_episodes=7).output_dir


def test_a_command_that_asks_for_less_says_how_to_see_all():
    toy_run("out")
    output = cli("eval", *TOY, "--env.task=b", "--eval.n_episodes=1", "--output_dir=out")
    assert ("holds 11 more episodes" in output, "`quickroll status out --all`" in output) == (True, True)
    assert ": 1 episode in out" in output
    assert "complete, 12/12" in cli("status", "out", "--all")
    assert "/12** |" in cli("report", "out", "--all", "--format=markdown")


def test_a_task_in_two_groups_counts_once():
    run = quickroll.evaluate("expert", "metaworld", task="very_hard,stick-push-v3", n_episodes=1, video="none")
    assert [group["n_episodes"] for group in run.info["per_group"].values()] == [5, 1]
    assert run.info["overall"]["n_episodes"] == len(run.episodes) == 5


def test_episodes_past_the_init_states_repeat_them_and_narrow_no_interval():
    once, thrice = (toss(f"out{n}", env={"init_states": 20}, n_episodes=n).info["overall"] for n in (20, 60))
    assert thrice["pc_success_ci95"] == pytest.approx(once["pc_success_ci95"])
    assert ("20 init states" in cli("status", "out60"), "init states" in cli("status", "out20")) == (True, False)


def test_only_an_episodes_own_video_is_shown():
    toy_run("out", env={"task": "a"}, video="seen", n_videos=2)
    for index in (1, 2):
        Path(f"out/videos/toy_0/eval_episode_{index}.mp4").write_bytes(b"another")
    cli("merge", "out")
    assert Path("out/report.html").read_text().count('"video":') == 1
    assert len(quickroll.load("out").info["overall"]["video_paths"]) == 1


def test_a_moved_folder_resumes_where_it_is():
    cli("eval", *TOY, "--eval.n_episodes=2", "--env.fault=raise", "--output_dir=old", status=3)
    shutil.move("old", "new place")
    assert cli("status", "new place").strip().endswith("--env.fault=raise '--output_dir=new place'")


def test_a_refused_run_leaves_no_folder(checkpoint):
    with pytest.raises(QuickrollError, match="No camera name matches"):
        toy_run("deep/out", checkpoint("act", "toy", cameras={"observation.images.wrist": (3, 48, 48)}))
    assert not Path("deep").exists()


def test_a_stores_tables_are_read_at_one_moment(monkeypatch):
    toy_run("out")
    scores, attempts = Store.scores, []

    def after_a_write(store):
        with pytest.raises(QuickrollError, match="locked"), Store(store.path, store.path) as writer:
            attempts.append(writer)
            writer.forget_attempts()
        return scores(store)

    monkeypatch.setattr("quickroll.results.store.database.BUSY_SECONDS", 0)
    monkeypatch.setattr(Store, "scores", after_a_write)
    assert (len(read_folders([Path("out")]).finished), len(attempts)) == (12, 1)


def test_a_file_system_without_locks_is_refused(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with pytest.raises(QuickrollError, match="no working locks"):
        toy_run("out")


@pytest.mark.parametrize("name", ["eval_info.json", "report.html", "sweep.json"])
def test_results_without_a_run_are_left_alone(name):
    Path("out").mkdir()
    Path("out", name).write_text("theirs")
    with pytest.raises(QuickrollError, match="not written by quickroll"):
        toy_run("out")
    assert [path.read_text() for path in Path("out").iterdir()] == ["theirs"]
