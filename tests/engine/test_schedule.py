import threading
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from quickroll.core.batch_sizes import batch_ladder, best_batch_size
from quickroll.core.records import Job, Outcome, Task
from quickroll.core.request import Request
from quickroll.engine.batching import WaitingRoom, split_batch
from quickroll.engine.schedule import ATTEMPTS, Schedule


def tasks(count):
    return [Task(f"t{number}", "g", number, "", 5) for number in range(count)]


def schedule(task_count, episodes, sink):
    return Schedule(dict.fromkeys(tasks(task_count), range(episodes)), lambda task, i: Job(task, i, i), sink)


def request(task_count, episodes):
    return Request("", "", {}, tasks(task_count), episodes, {})


@given(st.integers(1, 4), st.integers(1, 5), st.integers(1, 5), st.randoms(use_true_random=False))
def test_each_episode_reaches_the_sink_once_whatever_fails(task_count, episodes, workers, chance):
    ended, running, errors, losses = [], {}, Counter(), 5
    plan = schedule(task_count, episodes, ended.append)
    while not plan.done:
        running |= {worker: job for worker in range(workers) if worker not in running and (job := plan.take(worker))}
        worker = chance.choice(sorted(running))
        job, fate = running.pop(worker), chance.choice(["fine", "error", "lost" if losses else "fine"])
        errors[job.key] += fate == "error"
        if fate == "lost":
            losses -= 1
            plan.abandon(worker)
        else:
            plan.finish(worker, Outcome(job, error="no" if fate == "error" else None))

    assert sorted(one.job.key for one in ended) == [
        (task.name, i) for task in tasks(task_count) for i in range(episodes)
    ]
    assert all((one.error is not None) == (errors[one.job.key] == ATTEMPTS) for one in ended)


def test_workers_spread_over_tasks_and_keep_their_scenes():
    plan = schedule(3, 2, lambda outcome: None)
    preview, played = plan.preview(2), {0: [], 1: []}
    for worker in (0, 1) * 3:
        played[worker].append(job := plan.take(worker))
        plan.finish(worker, Outcome(job))
    assert preview[:2] == [played[0][0], played[1][0]]
    assert [[job.task.name for job in jobs] for jobs in played.values()] == [["t0", "t0", "t2"], ["t1", "t1", "t2"]]


def test_shard_2_of_5_gets_every_fifth_episode():
    first, second = request(2, 100).distinct((2, 5)).values()
    assert (list(first), list(second)[:2]) == (list(range(2, 98, 5)), [1, 6])


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 9))
def test_shards_cover_a_run_once_by_the_stated_rule(task_count, episodes, shards):
    dealt = [
        (task.id, index, shard)
        for shard in range(shards)
        for task, indices in request(task_count, episodes).distinct((shard, shards)).items()
        for index in indices
    ]
    assert sorted(dealt) == [(t, i, (i + t) % shards) for t in range(task_count) for i in range(episodes)]


@given(st.lists(st.sampled_from("abc"), min_size=1), st.integers(1, 5))
def test_a_batch_has_the_longest_waiting_and_one_key(keys, size):
    batch, rest = split_batch([(key, place) for place, key in enumerate(keys)], size)
    assert batch == [place for place, key in enumerate(keys) if key == keys[0]][:size]
    assert [place for _, place in rest] == [place for place in range(len(keys)) if place not in batch]


def test_batch_sizes_come_from_a_small_set_and_from_latency():
    assert batch_ladder(20) == [1, 2, 3, 4, 6, 8, 12, 16, 20]
    assert best_batch_size({1: 0.010, 4: 0.011, 16: 0.020, 64: 0.079}) == 16


def test_a_batch_waits_for_those_it_hopes_for_but_not_past_its_patience():
    room = WaitingRoom()
    room.enter(None, "first")
    threading.Timer(0.05, room.enter, (None, "second")).start()
    assert room.next_batch(size=2, hoped_for=lambda: 5, patience=600) == ["first", "second"]
    room.enter(None, "last")
    assert room.next_batch(size=2, hoped_for=lambda: 2, patience=0.01) == ["last"]
