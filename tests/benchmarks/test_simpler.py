"""SimplerEnv's grids and score, with a stand-in for its scenes. `test_simpler_installed.py` has the real ones."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quickroll
from bench.sapien_speed import as_theirs
from quickroll import QuickrollError
from quickroll.benchmarks.registry import open_benchmark
from quickroll.benchmarks.simpler.benchmark import Simpler
from quickroll.benchmarks.simpler.grids import cells
from quickroll.reports.columns import columns_of, outcomes_in
from quickroll.results.store.folder import open_run
from quickroll.results.summary import Summary
from tests.support.guests import guest_python
from tests.support.runs import evaluate_noting
from tests.support.stand_ins import stand_in_for_simpler, wins

# Of the episodes that the authors' scripts run, as `bench.sapien_loops.simpler_starts` gives them.
OFFICIAL_STARTS = "81e518bfaad79a04a9a9837ed2b7909b48a500a52d08e147f0ff54fa8893afc5"
COLUMNS = {
    "bridge": {"spoon": 24, "carrot": 24, "stack": 24, "eggplant": 24},
    "visual_matching": {
        "vm_coke_horizontal": 100,
        "vm_coke_vertical": 100,
        "vm_coke_standing": 100,
        "vm_coke_can": 300,
        "vm_move_near": 240,
        "vm_drawer_open": 108,
        "vm_drawer_close": 108,
        "vm_drawer": 216,
        "vm_apple": 108,
    },
    "variant_aggregation": {
        "va_coke_horizontal": 225,
        "va_coke_vertical": 225,
        "va_coke_standing": 225,
        "va_coke_can": 675,
        "va_move_near": 480,
        "va_drawer_open": 189,
        "va_drawer_close": 189,
        "va_drawer": 378,
        "va_apple": 189,
        "va_camera_coke_can": 150,
        "va_camera_move_near": 120,
    },
}


@pytest.fixture
def stand_in(monkeypatch):
    stand_in_for_simpler(monkeypatch)


def evaluate(policy, task, steps, output_dir="run", **env):
    env = {"type": "simpler", "task": task} | env
    return quickroll.evaluate(
        policy, env, output_dir=output_dir, use_async_envs=False, workers=1, video="none", max_episode_steps=steps
    )


def test_the_starts_are_the_official_ones():
    lines = sorted(json.dumps(as_theirs(name), sort_keys=True) for name in cells())
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest() == OFFICIAL_STARTS


@pytest.mark.parametrize("suite", COLUMNS)
def test_a_suite_has_the_papers_columns_in_order(suite):
    assert list(Counter(task.group for task in Simpler(suite).tasks()).items()) == list(COLUMNS[suite].items())


@given(
    st.lists(st.sampled_from([*COLUMNS["visual_matching"], *COLUMNS["variant_aggregation"]]), min_size=1, max_size=4)
)
def test_the_last_mean_counts_no_start_twice_and_no_camera_variant(groups):
    benchmark = Simpler(",".join(groups))
    tasks, means = benchmark.tasks(), benchmark.scoring().means
    counted = list(means.values())[-1] if means else [tasks[0].group]
    usual = {task.name for task in tasks if "camera" not in task.name} or {task.name for task in tasks}
    assert sorted(task.name for task in tasks if task.group in counted) == sorted(usual)


def test_a_column_is_the_mean_over_variants_and_a_mean_is_over_tasks(stand_in):
    evaluate(lambda observation: np.zeros(7), "va/*/0", 1)
    run = Summary(open_run(Path("run")))
    ours = {one.name: outcomes_in(one, [[run]], run.headline).mean for one in columns_of([run])}

    def share(group):
        starts = [cell.start for name, cell in cells().items() if group in cell.groups and name.endswith("/0")]
        return np.mean([wins(start.env, start.stage, start.arguments) for start in starts])

    expected = {group: share(group) for group in COLUMNS["variant_aggregation"]}
    three = [expected[group] for group in ("va_coke_can", "va_move_near", "va_drawer")]
    expected |= {"VA, 3 tasks": np.mean(three), "VA, 4 tasks": np.mean([*three, expected["va_apple"]])}
    assert ours == pytest.approx(expected)
    assert list(ours) == list(expected)


@pytest.mark.parametrize(("at", "success"), [("last step", False), ("Any Step", True)])
def test_success_counts_at_the_last_step_unless_the_flag_says_any(stand_in, at, success):
    chunk = np.array([[1] * 7, [-1] * 7])
    (episode,) = evaluate(lambda observation: chunk, "bridge/carrot/0", 2, success_at=at).episodes
    assert (episode.success, len(episode.actions)) == (success, 2)
    assert episode.measures["succeeded at the last step"] == 0
    assert success or episode.measures["succeeded at any step"]


def test_the_two_rules_of_success_are_never_mixed_in_one_folder(stand_in):
    policy, env = {"type": "random"}, {"type": "simpler", "task": "bridge/carrot/0"}
    evaluate_noting(policy, env, output_dir="run", use_async_envs=False, workers=1)
    with pytest.raises(QuickrollError, match="success_at"):
        evaluate_noting(policy, env | {"success_at": "any step"}, output_dir="run", use_async_envs=False, workers=1)


def test_a_signal_moves_the_apple_task_on_and_the_next_one_ends_it(stand_in):
    events = []

    class Policy:
        def reset(self):
            events.append("reset")

        def act(self, observation):
            events.append(observation["task"])
            return np.array([[1] * 7 + [stop] for stop in (0, 0, 1, 0, 0)])

    (episode,) = evaluate(Policy, "vm/apple/plain/0", 200, terminate_episode=True).episodes
    assert events == ["reset", "open top drawer", "reset", "place apple into top drawer"]
    assert (len(episode.actions), episode.success) == (6, True)


@pytest.mark.parametrize(
    ("typed", "starts"), [("Visual Matching", 864), (" Carrot, spoon", 48), ("va/coke_can/*/darker", 75), ("vm", 864)]
)
def test_tasks_are_found_as_people_type_them(typed, starts):
    assert len({task.name for task in Simpler(typed).tasks()}) == starts


@pytest.mark.parametrize(
    ("typed", "message"), [("carot", "Did you mean 'carrot'"), ("carrot,vm_apple", "opposite gripper signs")]
)
def test_a_wrong_task_is_refused(typed, message):
    with pytest.raises(QuickrollError, match=message):
        Simpler(typed).tasks()


def test_a_python_without_it_gets_the_link():
    for flags in ({}, {"python": guest_python("py310")}):
        with pytest.raises(QuickrollError, match=r"not installed in .*github.com/simpler-env/SimplerEnv#installation"):
            open_benchmark({"type": "simpler"} | flags)


def test_a_departure_from_the_paper_is_announced():
    assert Simpler("visual_matching").conditions() == Simpler("bridge", ray_tracing=False).conditions() == []
    assert "ray tracing" in Simpler("vm_drawer", ray_tracing=False).conditions()[0]
    assert "last step" in Simpler(success_at="any step").conditions()[0]


@pytest.mark.parametrize(
    ("protocol", "limit", "steps"), [("simpler", 60, 60), ("starvla", 120, 120), ("groot", 300, 1)]
)
def test_a_protocol_sets_the_step_limit_and_the_score_says_so(stand_in, protocol, limit, steps):
    env = {"type": "simpler", "task": Simpler(task="carrot").tasks()[0].name, "protocol": protocol}
    run = quickroll.evaluate(lambda _: np.ones((60, 7)), env, use_async_envs=False, video="none", output_dir="run")
    assert (Simpler(task="carrot", protocol=protocol).tasks()[0].max_steps, len(run.episodes[0].actions)) == (
        limit,
        steps,
    )
    assert (f"{limit} steps, where SimplerEnv's" in Path("run/eval_info.json").read_text()) == (protocol != "simpler")
