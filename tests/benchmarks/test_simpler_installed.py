"""SimplerEnv against a real copy of its authors' code. `make test-simpler SIMPLER_PYTHON=...` runs these."""

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import quickroll
from bench.sapien_speed import OnSimpler, as_theirs, ask_plain
from quickroll.benchmarks.registry import open_benchmark
from quickroll.benchmarks.simpler.grids import cells
from tests.support.processes import cli
from tests.support.runs import contents

PYTHON = os.environ.get("SIMPLER_PYTHON", "")
ENV = {"type": "simpler", "python": PYTHON, "ray_tracing": False}
FLAGS = ["--env.type=simpler", f"--env.python={PYTHON}"]
STEPS = 12

pytestmark = [
    pytest.mark.skipif(not PYTHON, reason="SimplerEnv has no package; set SIMPLER_PYTHON to a Python that has it"),
    pytest.mark.timeout(3600),
]


def evaluate(policy, names, output_dir="run", env=None, **options):
    env = ENV | {"task": ",".join(names)} | (env or {})
    run = quickroll.evaluate(policy, env, output_dir=output_dir, workers=1, video="none", **options)
    by_name = {episode.task_name: episode for episode in run.episodes}
    return [by_name[name] for name in names]


def test_the_starts_are_those_of_the_authors_scripts():
    def counted(starts):
        return Counter(json.dumps(start, sort_keys=True) for start in starts)

    assert counted(map(as_theirs, cells())) == counted(ask_plain(PYTHON, "simpler_starts"))


@pytest.mark.parametrize("variant", ["vm/move_near/plain", "va/move_near/base"])
def test_move_near_lists_the_prompts_that_the_environment_gives(variant):
    starts = [cells()[f"{variant}/{layout}"].start for layout in range(60)]
    assert [start.text for start in starts] == ask_plain(PYTHON, "move_near_texts", env=starts[0].env)


@pytest.mark.parametrize(
    ("names", "chunk", "terminates"),
    [
        (["bridge/spoon/5", "bridge/carrot/23", "bridge/eggplant/7"], 4, False),
        (["vm/coke_can/vertical/tabletop_1/7", "vm/move_near/cabinet_1/31", "vm/drawer/close_top/plain/2"], 1, False),
        (["va/coke_can/standing/more_distractors/3", "va/camera_move_near/camera_2/8", "va/apple/darker/4"], 3, True),
    ],
)
def test_an_episode_equals_the_authors_loop(names, chunk, terminates):
    """The policy's actions depend on every pixel and on the prompt. Ours plays all of them in one process."""
    ours = evaluate(OnSimpler(chunk, terminates), names, env={"terminate_episode": terminates}, max_episode_steps=STEPS)
    settings = {"chunk": chunk, "terminates": terminates, "ray_tracing": False, "max_steps": STEPS}
    theirs = ask_plain(PYTHON, "simpler", starts=list(map(as_theirs, names)), **settings)
    np.testing.assert_equal([one.actions for one in ours], [one["actions"] for one in theirs])
    assert [one.success for one in ours] == [one["success"] for one in theirs]


@pytest.mark.parametrize(
    "names", [["bridge/stack/0"], ["vm/coke_can/horizontal/plain/12", "vm/drawer/open_top/plain/4"]]
)
def test_the_expert_succeeds_and_ends_with_the_authors_last_frame(names):
    env = {"terminate_episode": True}
    ours = evaluate("expert", names, env=env)
    given = [episode.actions for episode in ours]
    theirs = ask_plain(PYTHON, "simpler", starts=list(map(as_theirs, names)), given=given, ray_tracing=False)
    for name, episode, reference in zip(names, ours, theirs, strict=True):
        assert episode.success
        assert reference["success"]
        assert len(episode.actions) == len(reference["actions"]) < cells()[name].start.max_steps
        simulator = started(name, **env)
        for action in episode.actions:
            simulator.step(action)
        np.testing.assert_equal(simulator.render("pixels/image"), reference["last_frame"])


def started(name, **flags):
    benchmark = open_benchmark(ENV | {"task": name} | flags)
    simulator = benchmark.simulator(benchmark.tasks()[0])
    simulator.reset(0, 0)
    return simulator


def test_the_apples_prompt_changes_when_the_policy_says_so_or_after_step_100():
    simulator = started("vm/apple/plain/13", terminate_episode=True)
    stop = simulator.hold_action() + np.eye(8)[7]
    assert simulator.prompt() == "open top drawer"
    assert (simulator.step(stop).done, simulator.prompt()) == (False, "place apple into top drawer")
    assert simulator.step(stop).done
    simulator.reset(0, 0)
    prompts = [simulator.step(simulator.hold_action()) and simulator.prompt() for _ in range(101)]
    assert prompts == ["open top drawer"] * 100 + ["place apple into top drawer"]


@pytest.mark.parametrize(("name", "closing"), [("bridge/carrot/0", -1), ("vm/coke_can/standing/plain/0", 1)])
def test_the_worked_example_of_the_docs(name, closing):
    """A move and a rotation vector are along the base's axes, and the two grippers have opposite signs."""
    simulator = started(name)
    before = simulator.state()["agent_pos"]
    simulator.step(np.array([0.02, 0, 0, 0, 0, 0.1, closing], np.float32))
    for _ in range(4):
        simulator.step(np.array([0, 0, 0, 0, 0, 0, closing], np.float32))
    after = simulator.state()["agent_pos"]
    first, last = (Rotation.from_quat(np.roll(state[3:7], -1)) for state in (before, after))
    for change, asked in [(after[:3] - before[:3], [0.02, 0, 0]), ((last * first.inv()).as_rotvec(), [0, 0, 0.1])]:
        assert change @ asked / np.linalg.norm(change) / np.linalg.norm(asked) > 0.9
    assert before[7] > 0.9 > 0.3 > after[7]


def test_shards_and_a_resumed_run_equal_one_run_and_an_episode_replays():
    command = ["eval", *FLAGS, "--policy.type=random", "--eval.max_episode_steps=3", "--eval.video=none"]
    command += ["--eval.workers=1", "--env.task=bridge/stack/[01]"]
    cli(*command, "--output_dir=whole")
    for shard in range(2):
        cli(*command, "--output_dir=shards", "--eval.num_shards=2", f"--eval.shard_id={shard}")
    cli(*command, "--output_dir=resumed", "--env.task=bridge/stack/1")
    cli(*command, "--output_dir=resumed", "--resume=true")
    assert contents("whole") == contents("shards") == contents("resumed")
    cli("replay", "whole", "--task=bridge/stack/1", "--index=0", "--trust_remote_code")
    assert list(Path("whole").rglob("*.mp4"))


def test_a_missing_stage_is_refused_before_any_episode(tmp_path):
    said = cli("eval", *FLAGS, "--policy.type=random", status=2, env={"MS2_REAL2SIM_ASSET_DIR": str(tmp_path)})
    assert "lacks" in said
    assert "bridge_table_1_v1.glb" in said


def test_doctor_tries_the_install_and_its_renderer():
    said = cli("doctor", *FLAGS)
    assert "vulkan (" in said
    assert "built, stepped and filmed bridge/spoon/0" in said
