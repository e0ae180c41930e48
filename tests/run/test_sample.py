"""`--eval.sample`, and runs of very many variants."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quickroll
from bench.standins import ManyToys
from quickroll import QuickrollError
from quickroll.engine.schedule import Schedule
from quickroll.interfaces.records import Job, Outcome
from quickroll.results.request import Order, Request
from quickroll.results.stats.intervals import sample_interval
from tests.support.processes import cli
from tests.support.runs import contents, toy_run


def sample_counts(tasks, size, seed):
    return Order(tasks, seed).counts(tasks, size)


MANY = ["--env.type=many_toys", "--env.count=600", "--eval.video=none"]


@given(st.integers(1, 60), st.integers(1, 150), st.integers(0, 150), st.integers(0, 99))
def test_a_larger_sample_holds_a_smaller_and_each_kind_has_its_share(count, size, more, seed):
    tasks = ManyToys(count=count).tasks()
    small, large = (np.array(sample_counts(tasks, n, seed)) for n in (size, size + more))
    assert (small.sum(), np.ptp(small) <= 1, (small <= large).all()) == (size, True, True)
    for kind, members in Counter(task.perturbation for task in tasks).items():
        drawn = sum(n for task, n in zip(tasks, small, strict=True) if task.perturbation == kind)
        assert abs(drawn - size * members / count) < 2


@given(st.integers(1, 30), st.integers(1, 50), st.integers(1, 7))
def test_shards_divide_a_sample_between_them(count, size, shards):
    tasks = ManyToys(count=count).tasks()
    request = Request("", "", {}, tasks, 50, {}, sample_counts(tasks, size, 0))
    dealt = [[(task.name, i) for task, own in request.dealt((k, shards)) for i in own] for k in range(shards)]
    everything = [(task.name, index) for task in tasks for index in range(50)]
    assert len({key for own in dealt for key in own}) == sum(map(len, dealt)) == size
    assert request.count_by_shard(everything, shards) == list(map(len, dealt))


def test_500_episodes_give_10030_to_about_4_points():
    tasks, generator = ManyToys(count=10_030).tasks(), np.random.default_rng(0)
    rates = dict(zip(ManyToys.kinds, np.linspace(0.2, 0.9, 7), strict=True))
    won = generator.random(len(tasks)) < [rates[task.perturbation] for task in tasks]
    ends = np.array([sample_interval(won @ sample_counts(tasks, 500, seed), 500, len(tasks)) for seed in range(60)])
    assert np.mean((ends[:, 0] <= won.mean()) & (won.mean() <= ends[:, 1])) >= 0.93
    assert 0.035 < np.diff(ends).mean() / 2 < 0.045


def test_a_sample_estimates_the_full_score_and_grows_into_the_whole_run():
    small = toy_run("out", "expert", n_episodes=20, sample=9)
    estimate, before = small.info["overall"]["estimate"], contents(small)
    assert (small.complete, len(before)) == (True, 9)
    assert "9 of 40 episodes" in small.info["overall"]["sample"]
    assert "9 of them already stored" in cli("eval", "--output_dir=out", "--eval.sample=15")
    whole = quickroll.evaluate(output_dir="out", sample=0)
    assert before.items() < contents(whole).items()
    assert estimate["low"] < whole.info["overall"]["pc_success"] < estimate["high"]
    assert (whole.info["overall"]["sample"], len(whole.episodes)) == (None, 40)
    with pytest.raises(QuickrollError, match="Drop one"):
        toy_run("out", sample=5, precision=10)


def test_variants_of_one_scene_run_together():
    tasks, visits = ManyToys(count=400).tasks(), {0: [], 1: [], 2: []}
    schedule = Schedule(dict.fromkeys(tasks, range(1)), lambda task, index: Job(task, index, 0), lambda outcome: None)
    while not schedule.done:
        for worker, scenes in visits.items():
            if job := schedule.take(worker):
                scenes += [job.task.scene] * (scenes[-1:] != [job.task.scene])
                schedule.finish(worker, Outcome(job))
    assert sum(map(len, visits.values())) <= len({task.scene for task in tasks}) + 2 * len(
        visits
    )  # They share the last.


def test_with_many_tasks_in_shards_every_command_stays_short():
    cli("eval", *MANY, "--policy.type=random", "--output_dir=a")
    for shard in range(2):
        cli("eval", *MANY, "--policy.type=expert", "--output_dir=b", "--eval.num_shards=3", f"--eval.shard_id={shard}")
    assert len(json.loads(Path("b/shard_0_of_3.json").read_text())["per_task"]) == 200
    assert len(cli("status", "b").splitlines()) < 50
    cli("eval", "--output_dir=b")
    for command in (["status", "b"], ["report", "b", "--format=markdown"], ["compare", "a", "b"], ["table", "a", "b"]):
        printed = cli(*command)
        assert len(printed.splitlines()) < 70
        assert all(kind in printed for kind in ManyToys.kinds)
    assert "level 5" in cli("table", "a", "b", "--by=difficulty")
    info = quickroll.load("b").info
    for by in ("perturbation", "difficulty"):
        assert sum(part["n_success"] for part in info[f"per_{by}"].values()) == info["overall"]["n_success"] > 0
