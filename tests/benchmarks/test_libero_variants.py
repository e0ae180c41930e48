"""LIBERO-plus and LIBERO-PRO, against their forks' own environments."""

import contextlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import quickroll
from bench import forks
from quickroll import QuickrollError
from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.definitions import Definition
from quickroll.benchmarks.libero_plus.benchmark import CATEGORIES
from quickroll.benchmarks.libero_plus.changes import Changes
from quickroll.benchmarks.libero_plus.noise import corrupt
from quickroll.benchmarks.libero_plus.poses import arm_poses
from quickroll.benchmarks.libero_plus.scenery import Scenery
from quickroll.benchmarks.registry import open_benchmark
from quickroll.engine.scene import Scene
from quickroll.interfaces.records import Job
from tests.support import authors_loop, fork_episode
from tests.support.processes import cli
from tests.support.runs import evaluate_noting

pytestmark = pytest.mark.usefixtures("fork_files")

SMALL = {"observation_height": fork_episode.SIZE, "observation_width": fork_episode.SIZE, "texture_colors": "installed"}
PLUS = {"type": "libero_plus", "files": str(forks.PLUS), **SMALL}
PRO = {"type": "libero_pro", "files": str(forks.PRO), **SMALL}
ALL_SUITES = "libero_spatial,libero_object,libero_goal,libero_10"
ADDED = forks.STAND_IN_TASKS[0]


def ask_fork(fork, cases):
    Path("cases.json").write_text(json.dumps(cases))
    command = [sys.executable, "-P", fork_episode.__file__, "cases.json", "answers.npz"]
    result = subprocess.run(command, env=os.environ | forks.as_libero(fork), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    with np.load("answers.npz") as answers:
        return [
            {key.partition(":")[2]: answers[key] for key in answers if key.startswith(f"{place}:")}
            for place in range(len(cases))
        ]


def played(scene, task, index):
    simulator = scene.set_up(Job(task, index, 1000 + index))
    seen = []
    for action in [None, *fork_episode.ACTIONS]:
        if action is not None:
            simulator.step(action)
        seen.append(simulator.state() | {camera: simulator.render(camera) for camera in simulator.cameras})
    world = np.array(simulator._env.sim.data.body_xpos)
    return {key: np.array([one[key] for one in seen]) for key in seen[0]} | {"world": world}


def assert_as_in_the_fork(flags, tasks, index=1):
    is_plus = flags["type"] == "libero_plus"
    expected = ask_fork(Path(flags["files"]), [("play", task.name, is_plus, index) for task in tasks])
    with contextlib.closing(Scene(open_benchmark(flags))) as scene:
        for task, theirs in zip(tasks, expected, strict=True):
            np.testing.assert_equal(played(scene, task, index), theirs, err_msg=task.name)


@pytest.fixture(scope="module")
def plus_tasks():
    return {task.name: task for task in open_benchmark(PLUS | {"task": ALL_SUITES}).tasks()}


def of_kind(tasks, kind, group="libero_spatial"):
    return [task for task in tasks.values() if (task.perturbation, task.group) == (kind, group)]


def test_every_task_is_understood_and_no_prompt_holds_a_suffix(plus_tasks):
    kinds = Counter(task.perturbation for task in plus_tasks.values())
    expected = {"camera": 1599, "robot": 1550, "language": 1537, "noise": 1601, "light": 1142, "background": 1076}
    assert kinds == expected | {"layout": 1525}
    plain = {task.name: task.text for task in open_benchmark({"type": "libero"}).catalog()}
    scenery = Scenery(open_benchmark(PLUS).published())
    for task in plus_tasks.values():
        assert (task.text == plain[task.base]) or task.perturbation == "language"
        assert "initstate" not in task.text
        if problem := Changes.of(task.name).problem_file:
            models = scenery.models(Definition(forks.PLUS / forks.PACKAGE / problem))
            assert bool(models) == ("_level" not in task.name)
    assert of_kind(plus_tasks, "language")[0].text.startswith("grasp the darkhued rounded container")


@pytest.mark.parametrize("spell", [str, str.lower, lambda name: name.replace(" ", "_"), lambda name: f" {name} "])
def test_a_perturbation_is_taken_under_its_name_in_the_paper(spell):
    for category, kind in CATEGORIES.items():
        assert open_benchmark(PLUS | {"perturbation": spell(category)}).kinds() == [kind]


@pytest.mark.slow
def test_variants_of_one_scene_equal_the_forks(plus_tasks):
    camera, robot = of_kind(plus_tasks, "camera")[3], of_kind(plus_tasks, "robot")[2]
    assert camera.scene == robot.scene
    assert_as_in_the_fork(PLUS, [camera, robot])


@pytest.mark.slow
@pytest.mark.parametrize("suite", ALL_SUITES.split(","))
def test_a_sample_of_each_kind_equals_the_forks(plus_tasks, suite):
    generator = np.random.default_rng(0)
    kinds = [of_kind(plus_tasks, kind, suite) for kind in ("camera", "camera", "robot", "language")]
    kinds.append([task for task in of_kind(plus_tasks, "noise", suite) if 10 < Changes.of(task.name).noise <= 30])
    kinds.append([task for task in of_kind(plus_tasks, "layout", suite) if "_level" in task.name])
    tasks = [kind[generator.integers(len(kind))] for kind in kinds]
    assert_as_in_the_fork(PLUS, tasks + [plus_tasks[name] for name in forks.STAND_IN_TASKS if name.startswith(suite)])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [PLUS, PRO], ids=["plus", "pro"])
def test_under_a_protocol_episodes_equal_the_forks_in_that_loop(plus_tasks, flags):
    benchmark = open_benchmark(flags | {"protocol": "openvla", "task": "libero_spatial"})
    if flags is PLUS:
        tasks = [of_kind(plus_tasks, "camera")[3], of_kind(plus_tasks, "robot")[2]]
    else:
        tasks = benchmark.tasks()[4:20:10]
    cases = [("under_openvlas_protocol", task.name, flags is PLUS, index) for index, task in enumerate(tasks)]
    expected = ask_fork(Path(flags["files"]), cases)
    with contextlib.closing(Scene(benchmark)) as scene:
        for index, task in enumerate(tasks):
            ours = authors_loop.quickrolls_episode(scene.set_up(Job(task, 5, 0)), index, fork_episode.ACTIONS)
            np.testing.assert_equal(ours[-1], expected[index], err_msg=task.name)


@pytest.mark.parametrize("flags", [PLUS, PRO], ids=["plus", "pro"])
def test_a_protocol_sets_the_step_limits_of_the_changed_suites_too(flags):
    benchmark = open_benchmark(flags | {"protocol": "openvla", "task": "libero_spatial,libero_goal", "task_ids": [0]})
    assert ({task.max_steps for task in benchmark.tasks()}, benchmark.fixture_seed) == ({220, 300}, 0)


def test_noise_and_poses_equal_the_forks_for_the_same_random_numbers():
    # The wheel's copy of the fork can do fog at 256 pixels only, and glass at 224.
    cases = [(noise, 64) for noise in range(1, 31)] + [(noise, 256) for noise in range(31, 41)] + [(44, 224), (50, 224)]
    *frames, poses = ask_fork(forks.PLUS, [*(("corrupt", *case) for case in cases), ("poses",)])
    for (noise, size), theirs in zip(cases, frames, strict=True):
        ours = corrupt(fork_episode.picture(size), noise, np.random.RandomState(noise))
        np.testing.assert_array_equal(ours, theirs["frame"], err_msg=str(noise), strict=True)
    np.testing.assert_array_equal(poses["poses"], [arm_poses()] * 2)


@pytest.mark.parametrize("noise", [10, 20, 30, 40, 50])
@pytest.mark.parametrize("shape", [(4, 4, 3), (360, 360, 3), (90, 300, 3)])
def test_noise_works_at_any_size(noise, shape):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    noisy = corrupt(frame, noise, np.random.RandomState(0))
    assert (noisy.shape, noisy.dtype, np.array_equal(noisy, frame)) == (shape, np.uint8, False)


def test_a_run_gives_its_results_by_kind_and_builds_its_scene_once(plus_tasks, checkpoint):
    fog = next(task for task in of_kind(plus_tasks, "noise") if 30 < Changes.of(task.name).noise <= 40)
    tasks = [fog, *(of_kind(plus_tasks, kind)[0] for kind in ("camera", "robot", "language"))]
    env = PLUS | {"task_ids": [task.id for task in tasks], "episode_length": 4}
    cameras = {f"observation.images.{name}": (3, fork_episode.SIZE, fork_episode.SIZE) for name in ("image", "image2")}
    path = checkpoint("act", "libero", cameras=cameras, n_action_steps=4)
    run, _ = evaluate_noting(path, env | {"perturbation": "Camera, language,noise"}, output_dir="out", workers=1)
    assert list(run.info["per_perturbation"]) == ["camera", "language", "noise"]
    assert {entry["n_episodes"] for entry in run.info["per_perturbation"].values()} == {1}
    assert len({episode.actions.tobytes() for episode in run.episodes}) == 3
    assert "scene" not in run._summary.run.latest.usage["totals"]
    assert all(words in cli("table", "out") for words in ("camera", "noise", "Total"))

    _, notes = evaluate_noting({"type": "random"}, env | {"task_ids": [fog.id]}, n_episodes=2, workers=1)
    assert "take 2 times as long" in notes


def test_changed_tasks_equal_the_forks_and_take_their_prompts_from_their_definitions():
    tasks = {task.name: task for task in open_benchmark(PRO | {"task": "libero_goal"}).tasks()}
    assert Counter(task.perturbation for task in tasks.values()) == dict.fromkeys(
        ("object", "position", "language", "goal"), 10
    )
    assert tasks["libero_goal_task/turn_on_the_stove"].text == "turn off the stove"
    assert tasks["libero_goal_lan/turn_on_the_stove"].text == "switch on the stove"
    assert_as_in_the_fork(PRO, [tasks["libero_goal_object/turn_on_the_stove"]])


@pytest.mark.slow
@pytest.mark.parametrize("group", ["libero_spatial_object", "libero_object_object", "libero_10_object", "libero_goal"])
def test_more_changed_tasks_equal_the_forks(group):
    assert_as_in_the_fork(PRO, open_benchmark(PRO | {"task": group, "task_ids": [3]}).tasks())


@pytest.mark.slow
def test_every_changed_object_loads_and_a_task_without_start_states_says_so():
    run, notes = evaluate_noting(
        {"type": "random"}, PRO | {"perturbation": "object", "episode_length": 2}, n_episodes=1
    )
    assert (run.complete, len(run.episodes), sum("no start state" in text for text in notes.notices)) == (True, 40, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (PLUS | {"perturbation": "camra"}, "Did you mean 'camera'"),
        (PLUS | {"perturbation": "noise", "task_ids": [0]}, "None of these tasks"),
        (PLUS | {"task": "libero_90"}, "Unknown LIBERO suite"),
        (PLUS | {"files": "nowhere"}, "not a folder"),
        (PLUS | {"files": "."}, "lacks benchmark/task_classification.json .* github.com/sylvestf"),
        (PRO | {"perturbation": "environment"}, "Choose from: object, position, language, goal"),
        (PRO | {"task": "libero_goal_swap", "perturbation": "goal"}, "Drop that flag"),
    ],
)
def test_wrong_flags_are_refused(flags, message):
    with pytest.raises(QuickrollError, match=message.replace(" github", ".*github")):
        open_benchmark(flags).tasks()


def test_a_file_that_cannot_be_had_is_named_before_the_first_episode(plus_tasks):
    ids = [of_kind(plus_tasks, "camera")[0].id, of_kind(plus_tasks, "light")[-1].id]
    with pytest.raises(QuickrollError, match=r"lacks assets/scenes/lights/\w+\.xml .*assets\.zip"):
        quickroll.evaluate("random", PLUS | {"task_ids": ids}, output_dir="out")
    assert not Path("out").exists()


def test_task_files_run_no_code():
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    with zipfile.ZipFile("states", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(Trap()))
    with pytest.raises(QuickrollError, match="Cannot read the start states"):
        files.start_states(Path("states"))
    task = Path(shutil.copy(forks.PLUS / forks.PACKAGE / f"bddl_files/{ADDED}.bddl", "task.bddl"))
    task.write_text(task.read_text().replace("(0 0)", "(0 exit)"))
    with pytest.raises(QuickrollError, match="not a number"):
        Definition(task)
    assert not Path("sprung").exists()
