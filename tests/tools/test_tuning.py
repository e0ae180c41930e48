import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.standins import StandIn, Toy
from quickroll.core.records import Needs, Sample
from quickroll.run.batch_advice import BatchAdviser
from quickroll.tools.autotune.choice import Machine, Measurements, ModelCost, WorkerCost, choose
from tests.support.processes import cli

SIZES = (1, 2, 4, 8, 16, 32)
ON_CPU = ModelCost("cpu", 1, 0, 6, 10, {1: 0.12, 2: 0.24}, {1: 0.36, 2: 0.72})
ON_GPU = ModelCost("cuda", 4, 9, 20, 10, {n: 0.06 + 0.005 * n for n in SIZES}, {n: 0.02 + 0.001 * n for n in SIZES})
SOFTWARE = WorkerCost(1.5, 6, 0.6, 0.012, {"cpu": 0.25})
EITHER = replace(SOFTWARE, render_seconds={"cpu": 0.25, "gpu": 0.004})


def choice(machine, model, worker, episodes=2000):
    return choose(Measurements(machine, model, worker, 40, episodes, 300))


def test_a_laptop_runs_one_model_in_the_memory_it_has():
    chosen = choice(Machine(8, 7), ON_CPU, SOFTWARE)
    assert (chosen.replicas, chosen.workers, chosen.batch_size, chosen.render_device) == (1, 3, 1, "cpu")


def test_16_cores_and_an_h100_batch_on_one_model():
    chosen = choice(Machine(16, 128, [80]), ON_GPU, EITHER)
    assert (chosen.replicas, chosen.render_device) == (1, "gpu")
    assert chosen.workers >= 16
    assert chosen.batch_size >= 8


@pytest.mark.parametrize(("copied_as", "shards", "replicas"), [("replica", 1, 8), ("shard", 8, 1)])
def test_8_gpus_get_a_replica_each_or_else_a_shard(copied_as, shards, replicas):
    chosen = choice(Machine(128, 1000, [80] * 8), replace(ON_GPU, copied_as=copied_as), EITHER, episodes=20_000)
    assert (chosen.shards, chosen.replicas) == (shards, replicas)


def test_a_cpu_gets_a_fork_a_core_where_whole_copies_would_not_fit():
    large = ModelCost("cpu", 7, 0, 20, 50, {1: 4}, {1: 4}, copied_as="forked replica")
    cheap = WorkerCost(0.2, 1, 0.01, 0.001, {"cpu": 0.002})
    chosen = choice(Machine(8, 24), large, cheap)
    assert (chosen.shards, chosen.replicas, chosen.workers) == (1, 8, 8)
    assert choice(Machine(8, 24), replace(large, copied_as="replica"), cheap).replicas == 3
    quick = replace(large, actions_per_call=1, latency={1: 0.002}, cpu_seconds={1: 0.002})
    assert choice(Machine(8, 24), quick, cheap).replicas == 1


def test_a_gpu_that_one_process_cannot_keep_busy_gets_more_replicas():
    step_by_step = replace(ON_GPU, actions_per_call=1, latency={1: 0.02}, cpu_seconds={1: 0.02})
    assert choice(Machine(32, 256, [80]), step_by_step, EITHER).replicas == 1
    assert choice(Machine(32, 256, [80]), replace(step_by_step, gpu_busy=0.3), EITHER).replicas > 1


def test_a_4_core_container_ignores_its_hosts_192(monkeypatch):
    from quickroll.process.hardware import usable_cores

    monkeypatch.setattr("os.cpu_count", lambda: 192)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(192)))
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 4)
    chosen = choice(Machine(usable_cores(), 64), ON_CPU, SOFTWARE)
    assert (usable_cores(), chosen.replicas) == (4, 1)
    assert 3 <= chosen.workers <= 8


def test_a_small_gpu_gets_the_renderers_that_fit_or_leaves_rendering_to_the_cpu():
    assert choice(Machine(16, 64, [10]), ON_GPU, EITHER).render_device == "cpu"
    chosen = choice(Machine(16, 64, [13]), ON_GPU, EITHER)
    assert (chosen.render_device, chosen.workers) == ("gpu", 4)


@pytest.mark.parametrize(
    ("alone", "trial", "told"), [(0.1, 0.11, True), (0.1, 0.38, False), (None, None, False), (0.025, 0.1, False)]
)
def test_a_batch_that_would_be_twice_as_fast_is_named(alone, trial, told, monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("quickroll.run.batch_advice.time", clock)
    policy, notices = StandIn(), []
    policy.needs, policy.time_a_batch = Needs(), lambda turns: trial if len(turns) > 1 else alone
    sample = Sample(Toy(steps=300).tasks()[0], {}, {}, 2, 20, [])
    engine = SimpleNamespace(sample=lambda: sample, simulators_cpu=lambda: clock.now / 10)
    adviser = BatchAdviser(policy, engine, replicas=1, episodes=50, cores=2, notify=notices.append)
    for _ in range(20):
        clock.now += 0.1
        adviser(0.1)
    assert [notice.text[:45] for notice in notices] == ["--eval.batch_size=10 would run about 6 times "] * told


@given(st.integers(1, 200), st.integers(4, 999), st.integers(0, 8), st.integers(1, 5000))
def test_a_choice_always_fits_the_machine(cores, gigabytes, gpus, episodes):
    model = ON_GPU if gpus else ON_CPU
    chosen = choice(Machine(cores, gigabytes, [24] * gpus), model, EITHER if gpus else SOFTWARE, episodes)
    memory = chosen.replicas * model.gigabytes + chosen.workers * SOFTWARE.gigabytes
    assert memory <= gigabytes or (chosen.replicas, chosen.workers) == (1, 1)
    assert chosen.batch_size * chosen.replicas <= chosen.workers <= episodes


def test_autotune_measures_and_prints_a_command_that_runs(own_checkpoint):
    flags = [f"policy.path={own_checkpoint}", "env.type=toy", "env.step_seconds=0.01", "eval.n_episodes=2"]
    result = json.loads(
        cli(*flags, "--json", program=[Path(sys.executable).with_name("lerobot-eval-autotune")]).split("\n}")[0] + "}"
    )
    assert result["measurements"]["model"]["actions_per_call"] == 4
    assert result["measurements"]["worker"]["step_seconds"] >= 0.01
    assert result["measurements"]["model"]["copied_as"] == "forked replica"
    assert f"--eval.replicas={result['choice']['replicas']}" in result["command"]
    assert not Path("outputs").exists()
    assert "4/4" in cli(*shlex.split(result["command"])[1:])
    assert "Bottleneck" in cli("autotune", "policy.type=expert", "env.type=toy")


def test_autotune_plans_for_the_sample_and_for_videos_of_failures():
    flags = ["autotune", "--json", "--policy.type=expert", "--env.type=toy", "--eval.n_episodes=500"]
    result = json.loads(cli(*flags, "--eval.sample=6", "--eval.video=failures").split("\n}")[0] + "}")
    measured = result["measurements"]
    assert (measured["episodes"], measured["tasks"], measured["video_frames"] > 0) == (6, 2, True)
    assert result["choice"]["workers"] <= 6
    assert {"--eval.sample=6", "--eval.video=failures"} <= set(shlex.split(result["command"]))
