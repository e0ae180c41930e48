"""Whatever the number of episodes under way does during a run, the run ends, and its episodes are the same."""

import time
from collections import Counter
from types import SimpleNamespace

import pytest

import quickroll
from bench.standins import StandIn, Toy
from quickroll.benchmarks.registry import BUILT_IN
from quickroll.engine.schedule import Schedule
from quickroll.interfaces.records import NO_RENDERER, Job
from quickroll.interfaces.runner import ModelOptions
from quickroll.results.store.folder import open_run
from quickroll.results.usage import total_usage
from quickroll.run import capacity
from quickroll.run.plan import RunSpec
from quickroll.run.ray import driver
from quickroll.run.ray.cluster import Node
from quickroll.run.ray.node import NodeActor
from tests.support.crowded import Batching, Heavy, Windy
from tests.support.runs import contents


class Waiting(quickroll.Policy):
    batch_size = 4

    def __init__(self, seconds=0):
        self.seconds = seconds

    def act(self, observations, memories):
        time.sleep(self.seconds)
        return [[[0.1, 0.0]] * 2] * len(observations)


def entry(name):
    return {"entry": f"tests.support.crowded:{name}", "task": "a", "steps": 6}


@pytest.fixture(autouse=True)
def _one_core(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")


def test_a_subclass_with_a_simulator_of_its_own_does_not_share_a_process_even_after_one_that_does():
    options = {"n_episodes": 4, "video": "none", "batch_size": 4}
    alone = contents(
        quickroll.evaluate(Waiting(), entry("Windy"), output_dir="alone", use_async_envs=False, n_episodes=4)
    )
    with quickroll.Session() as session:
        session.evaluate(Waiting(), entry("Toy"), output_dir="first", **options)
        assert contents(session.evaluate(Waiting(), entry("Windy"), output_dir="second", **options)) == alone


def test_sharing_a_process_is_inherited_only_with_the_simulator():
    class Mixin:
        simulator = Windy.simulator

    assert not Windy.shares_a_process
    assert not type("Mixed", (Mixin, Toy), {}).shares_a_process
    assert type("Vouched", (Windy,), {"shares_a_process": True}).shares_a_process
    assert type("OtherTasks", (Toy,), {"tasks": lambda self: []}).shares_a_process
    sharing = {name for name, kind in BUILT_IN.items() if kind.shares_a_process}
    assert sharing == {"libero", "libero_plus", "libero_pro", "metaworld", "pusht", "aloha"}


def test_a_field_with_the_name_of_a_class_variable_costs_no_episode():
    run = quickroll.evaluate(Waiting(), entry("Jointed"), n_episodes=3, video="none", use_async_envs=False)
    assert (len(run.episodes), run.errors) == (3, {})


def test_workers_that_are_larger_than_their_benchmark_says_are_counted_as_they_are(monkeypatch):
    monkeypatch.setattr(capacity, "free_gigabytes", lambda: capacity.SPARE_GIGABYTES + 0.02)
    run = quickroll.evaluate(Waiting(0.03), entry("Heavy"), n_episodes=10, video="none")
    assert total_usage(open_run(run.output_dir).commands).under_way == 1


def test_a_ray_node_plays_an_episode_that_was_meant_for_a_worker_which_it_no_longer_uses(monkeypatch):
    """The memory runs out once there is a second worker. This test is the driver."""
    outcomes, given, free = [], Counter(), SimpleNamespace(gigabytes=9)
    monkeypatch.setattr(capacity, "free_gigabytes", lambda: free.gigabytes)
    (task,) = (benchmark := Heavy(task="a", steps=9)).tasks()
    schedule = Schedule({task: range(1000)}, lambda task, index: Job(task, index, index), outcomes.append)
    node, assignments, waits = NodeActor(cores=1), {}, 0
    node.describe(benchmark, "auto", NO_RENDERER.name)
    source = Batching(call_seconds=0.06)
    node.start(RunSpec(benchmark, NO_RENDERER, source, [task], 1000), schedule.preview(1), "")
    try:
        while waits < 50:
            update = node.exchange(assignments)
            for worker, outcome in update.outcomes:
                schedule.finish(worker, outcome)
            if schedule.done or update.failure:
                break
            assignments = {worker: job for worker in update.idle if (job := schedule.take(worker))}
            given.update(assignments.keys())
            if given[1] and free.gigabytes:
                free.gigabytes, enough = 0, len(outcomes) + 10
            if given[1] and len(outcomes) >= enough:
                schedule.withdraw()
                waits += 1
    finally:
        node.describe(benchmark, "auto", NO_RENDERER.name)
        node._local.close()
        node.discard_files(for_good=True)
    assert given[1] > 1
    assert sorted(outcome.job.index for outcome in outcomes) == list(range(given.total()))


@pytest.mark.parametrize(("gpus", "asked", "rows"), [(0, 0, 1), (0, 8, 8), (1, 0, 8)])
def test_a_run_on_ray_stores_the_batch_size_that_one_machine_would(gpus, asked, rows, monkeypatch):
    """Otherwise it would be said to have changed its rounding when it is resumed without Ray."""
    monkeypatch.setattr(driver, "nodes", lambda: [Node("a", "a", 2, gpus)])
    work = RunSpec(Toy(), NO_RENDERER, StandIn(), [], 8, model=ModelOptions(batch_size=asked, rows=8))
    assert driver.Driver(SimpleNamespace(), work, Schedule({}, Job, print), print).batch_size == rows
