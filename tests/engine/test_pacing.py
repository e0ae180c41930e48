"""More episodes under way than workers: how many, and that it changes no episode."""

import heapq
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quickroll
from bench.standins import StandIn, Toy
from quickroll.engine import pacing
from quickroll.engine.frames import Frames, new_memory
from quickroll.engine.pacing import Capacity, Headroom, Lap, Pacer
from quickroll.engine.worker import WorkerHandle
from quickroll.results.store.folder import open_run
from quickroll.results.usage import total_usage
from tests.support.crowded import Batching
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "steps": 30}


def usage_of(run):
    return total_usage(open_run(run.output_dir).commands)


def stopped_clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, process_time=lambda: 0)
    monkeypatch.setattr(pacing, "time", clock)
    return clock


def a_replica(batch_size, one_at_a_time=False):
    return SimpleNamespace(one_at_a_time=one_at_a_time, batch_size=batch_size, concurrency=1, seconds={"cpu": 0})


def settle(monkeypatch, capacity, chunk, a_call, a_row, batch_size, one_at_a_time=False):
    """Simulate a run event by event. Returns the pacer, and the share of the limit that its second half reached."""
    clock = stopped_clock(monkeypatch)
    pacer, free_at = Pacer(capacity, [a_replica(batch_size, one_at_a_time)]), [0] * capacity.cores
    arrivals, laps, under_way, served = [], [], [0] * capacity.cores, []

    def step(worker, since, had_a_call):
        free_at[worker] = max(free_at[worker], clock.now) + chunk
        arrivals.append((free_at[worker], worker))
        heapq.heappush(laps, (free_at[worker], Lap(free_at[worker] - since, chunk, chunk, had_a_call, is_last=False)))

    for _ in range(600):
        for worker in range(capacity.cores):
            while under_way[worker] < pacer.room_in(worker):
                under_way[worker] += 1
                step(worker, clock.now, had_a_call=False)
        arrivals.sort()
        clock.now = max(clock.now, arrivals[0][0])
        batch = [(ready, worker) for ready, worker in arrivals[:batch_size] if ready <= clock.now]
        del arrivals[: len(batch)]
        clock.now += (seconds := a_call + a_row * len(batch))
        pacer.note_call(seconds, len(batch))
        for ready, worker in batch:
            step(worker, ready, had_a_call=True)
        while laps and laps[0][0] <= clock.now:
            pacer.note_lap(heapq.heappop(laps)[1])
        served.append((clock.now, len(batch)))
        pacer.look(sum(under_way), is_settled=True)
    rate = sum(rows for _, rows in served[301:]) / (served[-1][0] - served[300][0])
    return pacer, rate / min(capacity.cores / chunk, batch_size / (a_call + a_row * batch_size))


@given(
    st.sampled_from([1, 2, 8, 16]),
    st.floats(0.005, 0.2),
    st.floats(0.005, 0.3),
    st.floats(0, 0.02),
    st.sampled_from([1, 4, 16, 32]),
)
def test_the_pace_comes_near_the_limit_with_few_episodes(cores, chunk, a_call, a_row, batch_size):
    with pytest.MonkeyPatch.context() as patch:
        pacer, share = settle(patch, Capacity(cores, cores, cores), chunk, a_call, a_row, batch_size)
    assert share > 0.85
    assert pacer.wanted <= 2 * (batch_size + cores)


@given(st.sampled_from([1, 2, 8]), st.floats(0.05, 2), st.floats(0.05, 2), st.integers(0, 99))
def test_a_model_on_the_cores_gets_no_further_episodes_however_uneven_their_laps(cores, chunk, call, seed):
    random, events = np.random.default_rng(seed), []
    for core in range(cores):  # Each is always busy, with its episode's steps or with its replica's call.
        now = 0
        for thinking, stepping in random.uniform(0.7, 1.3, (40, 2)) * (call, chunk):
            events.append((now + thinking, core, thinking))
            lap = Lap(thinking + stepping, stepping, stepping, had_a_call=True, is_last=False)
            events.append((now := now + lap.seconds, core, lap))
    with pytest.MonkeyPatch.context() as patch:
        clock, replicas = stopped_clock(patch), [a_replica(1) for _ in range(cores)]
        pacer = Pacer(Capacity(cores, cores), replicas)
        for clock.now, core, event in sorted(events):
            if isinstance(event, Lap):
                pacer.note_lap(event)
            else:
                replicas[core].seconds["cpu"] += event
                pacer.note_call(event, 1)
            pacer.look(cores, is_settled=True)
    assert pacer.wanted == cores


@pytest.mark.parametrize(
    ("changes", "one_at_a_time", "wanted", "reason"),
    [
        ({"headroom": lambda: Headroom(0.5, "the free memory")}, False, 2, "the free memory held no more"),
        ({"fixed_by": "--eval.workers allowed no more"}, False, 2, "--eval.workers allowed no more"),
        ({}, True, 1, "the policy plays one at a time"),
    ],
)
def test_what_holds_the_episodes_back_is_named(changes, one_at_a_time, wanted, reason, monkeypatch):
    pacer, _ = settle(monkeypatch, Capacity(2, 2, 2, **changes), 0.05, 0.08, 0.008, 16, one_at_a_time)
    assert (pacer.wanted, pacer.held_by) == (wanted, reason)


def test_episodes_are_given_up_when_the_memory_runs_low(monkeypatch):
    rooms = iter([9, 9, 9])
    capacity = Capacity(2, 2, 2, headroom=lambda: Headroom(next(rooms, -1), "the free memory"))
    pacer, _ = settle(monkeypatch, capacity, 0.05, 0.08, 0.008, 16)
    assert pacer.most_under_way > pacer.wanted == 2


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3000)), max_size=30))
def test_episodes_that_share_a_worker_keep_their_own_observations(writes):
    frames, latest = Frames(new_memory()), {}
    for number, (episode, size) in enumerate(writes):
        latest.pop(episode, None)
        if size:
            latest[episode] = frames.write([{"x": np.full(size, number)}], episode), number
        else:
            frames.release(episode)
        assert all((frames.read(layout)[0]["x"] == value).all() for layout, value in latest.values())
    frames.close()


@pytest.fixture
def alone():
    return contents(evaluate_noting({}, TOY, StandIn(), "alone", n_episodes=12, use_async_envs=False)[0])


@pytest.mark.parametrize("shares", [True, False])
def test_a_policy_that_waits_gets_more_episodes_and_they_are_the_same(shares, alone, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    monkeypatch.setattr(Toy, "shares_a_process", shares)
    run, notes = evaluate_noting({}, TOY, Batching(call_seconds=0.05), "out", n_episodes=12)
    assert "Workers: 2" in notes
    assert usage_of(run).under_way > 2
    assert "episodes were under way" in usage_of(run).limit
    assert contents(run) == alone


def test_no_worker_is_added_that_would_get_no_episode(monkeypatch):
    monkeypatch.setattr(Toy, "shares_a_process", False)
    started, start = [], WorkerHandle.__init__
    monkeypatch.setattr(WorkerHandle, "__init__", lambda *given: started.append(start(*given)))
    assert evaluate_noting({}, TOY | {"task": "a"}, Batching(call_seconds=0.1), n_episodes=1)[0].complete
    assert len(started) == 1


@pytest.mark.parametrize("fault", ["segfault", "raise"])
def test_an_episodes_fault_is_no_error_of_those_that_share_its_worker(fault, alone, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    run, notes = evaluate_noting({}, TOY | {"fault": fault}, StandIn(), "out", n_episodes=12, batch_size=6)
    assert "Workers: 1" in notes
    assert list(run.errors) == [("a", 1)]
    assert contents(run) == {key: episode for key, episode in alone.items() if key != ("a", 1)}


class Looking(quickroll.Policy):
    """Its actions depend on every pixel."""

    batch_size = 3

    def __init__(self, low, high, axes):
        self.low, self.high, self.axes = low, high, axes

    def act(self, observations, memories):
        seeds = [sum(int(part.sum()) for name, part in seen.items() if "image" in name) for seen in observations]
        return [np.random.default_rng(seed).uniform(self.low, self.high, (3, self.axes)) for seed in seeds]


@pytest.mark.parametrize(
    ("env", "actions"),
    [
        ({"type": "metaworld", "task": "push-v3"}, (-1, 1, 4)),
        ({"type": "pusht"}, (100, 400, 2)),
        pytest.param({"type": "aloha"}, (-0.1, 0.1, 14), marks=pytest.mark.slow),
        pytest.param(
            {"type": "libero", "task": "libero_goal", "task_ids": [0, 1], "observation_width": 64},
            (-1, 1, 7),
            marks=pytest.mark.slow,
        ),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_real_simulators_that_share_a_process_and_a_renderer_play_as_they_do_alone(env, actions, monkeypatch, request):
    if env["type"] == "libero":
        request.getfixturevalue("libero_assets")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    options = {"n_episodes": 4, "max_episode_steps": 6, "video": "none"}
    shared = quickroll.evaluate(Looking(*actions), env, output_dir="shared", batch_size=3, **options)
    assert usage_of(shared).under_way >= 3
    assert contents(shared) == contents(quickroll.evaluate(Looking(*actions), env, workers=1, **options))
