"""Checkpoints that robomimic has trained, against its own rollout. ROBOMIMIC_PYTHON names another version's Python."""

import os
import pickle
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from bench.standins import ROOT
from quickroll import QuickrollError
from quickroll.benchmarks.registry import open_benchmark
from quickroll.policies.python.portable.robomimic import SIDE_BY_SIDE, RobomimicPolicy
from quickroll.process.guest import Guest, guest_command
from tests.support.guests import GUESTS
from tests.support.processes import require
from tests.support.runs import command, evaluate_noting


@pytest.fixture(scope="module")
def python():
    require((GUESTS / "robomimic").exists(), "robomimic is missing; `scripts/setup guests` installs it")
    here = shlex.join(["env", f"PYTHONPATH={GUESTS / 'robomimic'}", sys.executable])
    return os.environ.get("ROBOMIMIC_PYTHON", here)


@pytest.fixture(scope="module")
def ask(python):
    """Calls a function of tests/support/robomimic_training.py there."""
    guest = Guest(guest_command(python, "ROBOMIMIC_PYTHON"))
    guest.request("run", "site:addsitedir", [str(ROOT)])
    yield lambda name, *given: guest.request("run", f"tests.support.robomimic_training:{name}", given)
    guest.close()


@pytest.fixture(scope="module")
def train(ask, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("robomimic"))
    assert ask("demonstrate", folder, 10) >= 7
    return lambda algorithm, steps=1, horizon=400, more={}: ask("train", folder, algorithm, steps, horizon, more)


def assert_equal(run, theirs):
    for episode, own in zip(run.episodes, theirs, strict=True):
        np.testing.assert_array_equal(episode.actions, own["actions"])
        assert episode.success == own["success"]


@pytest.mark.slow
def test_a_trained_checkpoint_plays_as_in_robomimics_rollout(python, ask, train):
    path = train("BC", 2000, 60, {"algo.optim_params.policy.learning_rate.initial": 0.005})
    run, notes = evaluate_noting({"path": path, "python": python}, {}, output_dir="out", n_episodes=4, workers=2)
    assert_equal(run, ask("rollouts", path, [1000, 1001, 1002, 1003]))
    solved = [episode for episode in run.episodes if episode.success]
    assert solved
    assert all(len(episode.actions) < 60 and episode.measures["grasped an object"] for episode in solved)
    assert "The step limit of Lift is 60, where robomimic's is 400." in notes
    with pytest.raises(QuickrollError, match="robomimic checkpoint, and such a file can run code"):
        command("eval", "--output_dir=out")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "more"),
    [("BC_RNN_GMM", {}), ("BC_Transformer", {"observation.modalities.obs.rgb": ["agentview_image"]}), ("HBC", {})],
    ids=["memory and noise", "stacked frames", "one at a time"],
)
def test_so_do_other_kinds(python, ask, train, algorithm, more):
    path = train(algorithm, 1, 4, more)
    run, _ = evaluate_noting({"path": path}, {"python": python}, n_episodes=2, workers=1 if more else 2)
    assert_equal(run, ask("rollouts", path, [1000, 1001]))


def test_frames_of_another_size_are_refused():
    policy = object.__new__(RobomimicPolicy)
    policy._shapes = {"all_shapes": {"image": [3, 84, 96]}}
    for shape in ((3, 84, 96), (84, 96, 3), (10, 3, 84, 96), (2, 84, 96, 3)):
        policy.require_fit({"image": np.zeros(shape)}, [])
    for shape in ((3, 128, 128), (96, 84, 3), (10, 3, 96, 84), (84, 96)):
        with pytest.raises(QuickrollError, match=r"image of shape \(3, 84, 96\)"):
            policy.require_fit({"image": np.zeros(shape)}, [])


@pytest.mark.parametrize("algorithm", SIDE_BY_SIDE)
def test_episodes_that_take_turns_keep_their_own_memory(ask, train, algorithm):
    call, ours, theirs = ask("taking_turns", train(algorithm))
    assert call.endswith(f" {algorithm}")
    np.testing.assert_array_equal(ours, theirs)


def saved(file, **changes):
    meta = {"env_name": "NutAssemblySquare", "type": 1, "env_kwargs": {"robots": ["Sawyer"], "has_renderer": False}}
    whole = {"env_metadata": meta | changes, "shape_metadata": {"use_images": False}, "algo_name": "bc"}
    whole |= {"config": '{"experiment": {"rollout": {"horizon": 500}}}', "model": Remover()}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(whole))
    return file


class Remover:
    def __reduce__(self):
        return shutil.rmtree, ("kept",)


def test_its_environment_is_read_without_running_the_file():
    Path("kept").mkdir()
    one, other = (open_benchmark({"type": "robomimic", "checkpoint": saved(name)}, only_to_list=True) for name in "ab")
    (task,) = one.tasks()
    assert (task.name, task.max_steps, one.setup(task.name)["arguments"]["robots"]) == ("Square_MH", 500, ["Sawyer"])
    assert Path("kept").exists()
    assert (one, one.experiment()) == (other, other.experiment())
    changed = open_benchmark({"type": "robomimic", "checkpoint": saved("a", env_kwargs={})}, only_to_list=True)
    assert changed != one
    assert changed.experiment() != one.experiment()


def test_a_file_that_cannot_be_scored_is_refused():
    Path("cut.pth").write_bytes(Path(saved("whole.pth")).read_bytes()[:100])
    for flags, message in (
        (["--policy.path=absent.pth"], "Cannot read .*absent.pth"),
        (["--policy.path=cut.pth"], "not a whole robomimic checkpoint"),
        ([f"--policy.path={saved('d4rl.pth', env_name='Hopper-v2', type=2)}"], "Hopper-v2, which is not a robosuite"),
        (["--policy.path=whole.pth", "--env.type=robosuite"], "Drop --env.type=robosuite"),
        (["--policy.path=whole.pth", "--env.cameras=frontview"], "Drop --env.cameras"),
        (["--policy.path=whole.pth"], "lacks robomimic. Name the Python"),
    ):
        with pytest.raises(QuickrollError, match=message):
            command("eval", *flags)
