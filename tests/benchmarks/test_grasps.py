"""An object counts as grasped only while the fingers squeeze it."""

import contextlib

import pytest

from quickroll.benchmarks.registry import open_benchmark
from quickroll.engine.measures import Measures
from tests.support import libero_script

GRIPPERS = {
    "right": lambda value: value,
    "reversed": lambda value: -value,
    "never opens": lambda value: 1,
    "never closes": lambda value: -1,
}


def outcomes(flags, choose, grasped, steps, grippers=GRIPPERS, index=0):
    """Whether the episode succeeded, and whether it grasped, with each kind of gripper."""
    benchmark, found = open_benchmark(flags), {}
    gripper = benchmark.gripper_index
    with contextlib.closing(benchmark.simulator(benchmark.tasks()[0])) as simulator:
        for name in grippers:
            simulator.reset(index, 1000 + index)
            measures = Measures()
            for number in range(steps):
                action = choose(simulator, number)
                action[gripper] = GRIPPERS[name](action[gripper])
                step = simulator.step(action)
                measures.note(number, simulator.measures())
                if step.done:
                    break
            assert (measures.kept["progress"] == 1) == step.success
            found[name] = step.success, measures.kept[grasped]
    return found


def script(simulator, step):
    return libero_script.action_at(step, simulator.state()["robot_state/eef/pos"])


def expert(simulator, step):
    return simulator.expert_action()


@pytest.mark.usefixtures("libero_assets")
def test_on_libero_only_the_right_gripper_grasps():
    found = outcomes(libero_script.ENV, script, "grasped the alphabet soup", 160)
    assert found == dict.fromkeys(GRIPPERS, (False, False)) | {"right": (True, True)}


@pytest.mark.parametrize("task", ["pick-place-v3", "coffee-pull-v3", "hammer-v3"])
def test_on_metaworld_only_the_right_gripper_grasps(task):
    found = outcomes({"type": "metaworld", "task": task}, expert, "grasped", 120)
    assert found == dict.fromkeys(GRIPPERS, (False, False)) | {"right": (True, True)}


def test_an_object_that_is_pushed_to_its_goal_was_not_grasped():
    found = outcomes({"type": "metaworld", "task": "push-v3"}, expert, "grasped", 250, ["right", "reversed"])
    assert found == {"right": (True, True), "reversed": (True, False)}


def test_the_expert_that_lifts_a_lid_with_shut_fingers_has_grasped_it():
    assert outcomes({"type": "metaworld", "task": "box-close-v3"}, expert, "grasped", 250, ["right"]) == {
        "right": (True, True)
    }
