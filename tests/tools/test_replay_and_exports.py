import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import numpy as np
import pytest

import quickroll
from tests.support.processes import TOY, cli
from tests.support.runs import edit_store, toy_run


def frames(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode()]


def test_failures_are_replayed_at_full_rate_and_join_the_report():
    run = toy_run("out", "expert")
    assert "as stored" in cli("replay", "--failures", "out")
    failures = {
        f"out/replays/toy_{one.task_id}/eval_episode_{one.index}.mp4" for one in run.episodes if not one.success
    }
    assert set(map(str, Path("out/replays").rglob("*.mp4"))) == failures != set()
    assert all(len(frames(path)) == 13 for path in failures)
    assert Path("out/report.html").read_text().count('"video":') == len(failures)
    assert "Did you mean 'toy_1'" in cli("replay", "out", "--task=toy-1x", status=2)


def test_a_replay_that_goes_otherwise_says_so():
    toy_run("out")
    edit_store("out/episodes.sqlite", "UPDATE episodes SET seed = 1 WHERE task = 'b' AND episode = 2")
    output = cli("replay", "out", "--task", "B", "--index=1-2", status=3)
    assert "Episode 2 of b did not come out as stored: the reward at step 0" in output
    assert "Episode 1" not in output


def test_a_metaworld_replay_shows_what_lerobot_films():
    from tests.support.reference import close, inner_env, stock_env

    quickroll.evaluate(
        "expert", {"type": "short_metaworld", "task": "reach-v3", "steps": 3}, n_episodes=1, output_dir="out"
    )
    assert "4/4 frames" in cli("replay", "out", "--video_size=480", "--video_fps=80")
    _, env = stock_env({"type": "metaworld", "task": "reach-v3"}, "reach-v3", 0, 0)
    upright = inner_env(env).reset(seed=1000)[0]["pixels"]
    close(env)
    replayed = frames("out/replays/reach-v3_0/eval_episode_0.mp4")
    assert len(replayed) == 4
    assert (
        np.abs(replayed[0] - upright.astype(float)).mean()
        < 15
        < np.abs(replayed[0] - upright[::-1].astype(float)).mean()
    )  # It has no shadows.


def test_rollouts_become_a_lerobot_dataset_and_a_longer_run_extends_it():
    from lerobot.datasets import LeRobotDataset

    env = {"task": "a", "size": 64}
    toy_run("out", "expert", env, n_episodes=1, recording=True)
    run = toy_run("out", "expert", env, n_episodes=3, recording=True)
    dataset = LeRobotDataset("eval_recording", root="out/recordings/toy_0", video_backend="pyav")
    assert (dataset.num_episodes, dataset.fps) == (3, 20)
    np.testing.assert_array_equal(
        [row["action"] for row in dataset], np.concatenate([one.actions for one in run.episodes])
    )
    first, second = dataset[0], dataset[1]
    assert (first["task"], first["observation.images.view0"].shape) == ("push the point", (3, 64, 64))
    assert second["observation.state"][0] == pytest.approx(run.episodes[0].rewards[0])
    assert [path.name for path in Path("out/recordings").iterdir()] == ["toy_0"]


def test_recording_is_quiet_and_a_refused_push_keeps_the_data_set():
    class Hub(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(401)

    asked = []
    command = ["eval", *TOY, "--env.task=a", "--env.size=64", "--eval.n_episodes=2", "--output_dir=out"]
    command += ["--eval.recording=true", "--eval.recording_repo_id=me/rollouts"]
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        output = cli(*command, env={"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_TOKEN": "x"}, status=2)
        hub.shutdown()
    assert (asked[0]["organization"], asked[0]["name"], asked[0]["type"]) == ("me", "rollouts_toy_0", "dataset")
    assert "private" in json.dumps(asked[0])
    assert "hf auth login" in output
    assert not any(noise in output for noise in ("Traceback", "Map:", "moov atom"))
    assert Path("out/recordings/toy_0/meta/info.json").exists()


def test_wandb_gets_the_scores_the_table_and_the_videos():
    wandb_flags = ["--wandb.enable=true", "--wandb.mode=offline", "--wandb.project=my-project"]
    cli(
        "eval",
        *TOY,
        "--eval.video=seen",
        "--eval.n_episodes=2",
        "--output_dir=out",
        *wandb_flags,
        env={"WANDB_DATA_DIR": "data"},
    )
    (folder,) = Path("out/wandb").glob("offline-run-*")
    log = next(folder.glob("*.wandb")).read_bytes()
    assert all(word in log for word in (b"eval/pc_success", b"my-project", b"policy:random"))
    assert len(list(folder.rglob("*.mp4"))) == 2
    assert '"ci95_low"' in next(folder.rglob("*.table.json")).read_text()


def test_a_first_episode_that_cannot_be_set_up_does_not_stop_the_other_replays():
    toy_run("out", n_episodes=2)
    toy_run("out", env={"fault": "reset"}, n_episodes=2)
    output = cli("replay", "out", "--workers=1", status=3)
    assert "Episode 0 of a did not come out as stored: RuntimeError: the toy broke" in output
    assert len(list(Path("out/replays").rglob("*.mp4"))) == 3


def test_recording_imports_pytorch_after_this_process_has_rendered():
    flags = ["--env.type=metaworld", "--env.task=reach-v3", "--eval.n_episodes=1", "--eval.max_episode_steps=2"]
    flags += ["--eval.use_async_envs=false", "--eval.recording=true", "--output_dir=out"]
    cli("eval", "--policy.type=expert", *flags)
    assert json.loads(Path("out/recordings/reach-v3_0/meta/info.json").read_text())["total_frames"] == 2
