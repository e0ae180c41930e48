import json
import shutil
from pathlib import Path

import pytest

from quickroll.studies.training_runs import whole_checkpoints
from tests.support.processes import cli, wait_for
from tests.support.runs import contents, toy_run

SWEEP = ["sweep", "train", "--env.type=toy", "--eval.n_episodes=8", "--eval.workers=2", "--output_dir=out"]
DRIFT = {100: -1.0, 200: 2.0, 300: 1.9}


@pytest.fixture
def save(checkpoint):
    """Writes a checkpoint in the order that `lerobot-train` does."""

    def save(step):
        folder = Path(f"train/checkpoints/{step:06}")
        source = checkpoint("act", "toy", n_action_steps=4, action_mean=[DRIFT[step], 0])
        shutil.copytree(source, folder / "pretrained_model", dirs_exist_ok=True)
        (folder / "pretrained_model/train_config.json").write_text(json.dumps({"steps": 300}))
        (folder / "training_state").mkdir()
        (folder.parent / "last").unlink(missing_ok=True)
        (folder.parent / "last").symlink_to(folder.name)

    return save


def test_a_sweep_follows_training_on_the_same_workers_and_names_the_best(save, launch):
    save(100)
    half_written = Path("train/checkpoints/000200/pretrained_model")
    half_written.mkdir(parents=True)
    (half_written / "config.json").write_text("{")
    sweep = launch(*SWEEP, "--watch")
    wait_for(lambda: "Waiting" in sweep.output() or sweep.poll() is not None)
    assert list(whole_checkpoints(Path("train/checkpoints"), training=False)) == [100]
    workers = sweep.children()
    save(200)
    wait_for(lambda: sweep.output().count("Waiting") == 2 or sweep.poll() is not None)
    assert sweep.children() == workers != [], sweep.output()
    save(300)

    assert sweep.wait() == 0, sweep.output()
    result = json.loads(Path("out/sweep.json").read_text())
    assert (result["best"], result["tied"], result["checkpoints"][0]["n_success"]) == (300, [200], 0)
    assert Path("out/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert contents("out/000200") == contents(toy_run("alone", "train/checkpoints/000200", n_episodes=8))
    assert cli(*SWEEP).count("16 of them already stored") == 3


def test_a_folder_with_no_checkpoints_is_refused():
    assert "has no checkpoints" in cli(*SWEEP, status=2)


def test_a_sweep_drops_what_is_shown_worse_and_decides_alike_on_any_workers(save):
    for step in DRIFT:
        save(step)
    flags = ["sweep", "train", "--env.type=toy", "--eval.n_episodes=200", "--stop=decided", "--margin=20"]
    results = []
    for workers in (1, 3):
        output = cli(*flags, f"--eval.workers={workers}", "--eval.video=none", "--output_dir=out")
        results.append(json.loads(Path("out/sweep.json").read_text()))
        shutil.rmtree("out")
    assert "Decided: step 200, step 300 are within 20 points" in output
    assert (results[0], results[0]["dropped"]) == (results[1], [100])
    assert sum(point["n_episodes"] for point in results[0]["checkpoints"]) < 1200 / 3


def test_a_deleted_checkpoint_keeps_its_point_and_a_latency_gets_its_own_folder(save):
    save(200), save(300)
    flags = ["sweep", "train", "--env.type=toy", "--eval.n_episodes=1", "--eval.video=none"]
    cli(*flags)
    shutil.rmtree("train/checkpoints/000200")
    cli(*flags), cli(*flags, "--eval.latency=1")
    curves = [json.loads(path.read_text())["checkpoints"] for path in Path("outputs/eval").glob("*/sweep.json")]
    assert sorted([point["step"] for point in points] for points in curves) == [[200, 300], [300]]
