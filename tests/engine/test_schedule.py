import threading
from collections import Counter, defaultdict

from hypothesis import given
from hypothesis import strategies as st

from quickroll.engine.batching import WaitingRoom, split_batch
from quickroll.engine.schedule import ATTEMPTS, Schedule
from quickroll.interfaces.records import Job, Outcome, Task
from quickroll.results.request import Request


def tasks(count):
    return [Task(f"t{number}", "g", number, "", 5) for number in range(count)]


def schedule(task_count, episodes, sink):
    return Schedule(dict.fromkeys(tasks(task_count), range(episodes)), lambda task, i: Job(task, i, i), sink)


def request(task_count, episodes):
    return Request("", "", {}, tasks(task_count), episodes, {})


@given(st.integers(1, 4), st.integers(1, 5), st.integers(1, 5), st.randoms(use_true_random=False))
def test_each_episode_reaches_the_sink_once_and_only_a_lost_one_is_retried(task_count, episodes, workers, chance):
    ended, running, fates = [], {}, defaultdict(list)
    plan = schedule(task_count, episodes, ended.append)
    while not plan.done:
        running |= {worker: job for worker in range(workers) if worker not in running and (job := plan.take(worker))}
        job = running.pop(worker := chance.choice(sorted(running)))
        fate = chance.choice(["fine", "error", "lost", "lost" if "abandoned" in fates[job.key] else "abandoned"])
        fates[job.key].append(fate)
        if fate == "abandoned":
            plan.abandon(worker)
        else:
            plan.finish(worker, Outcome(job, error=None if fate == "fine" else fate, lost=fate == "lost"))

    assert sorted(one.job.key for one in ended) == [
        (task.name, i) for task in tasks(task_count) for i in range(episodes)
    ]
    for outcome in ended:
        *earlier, last = history = fates[outcome.job.key]
        assert set(earlier) <= {"lost", "abandoned"}
        assert (outcome.error or "fine", outcome.retries) == (last, len(earlier))
        assert (last == "lost") == (history.count("lost") == ATTEMPTS)


def play_out(task_count, episodes, workers, scene_seconds):
    """The jobs in the order asked for, and the share of the time that went to coming back to scenes."""
    plan, order, scenes, builds = schedule(task_count, episodes, lambda outcome: None), [], {}, 0
    while not plan.done:
        jobs = {worker: job for worker in range(workers) if (job := plan.take(worker))}
        for worker, job in jobs.items():
            changes = scenes.get(worker, job.task) != job.task
            scenes[worker], builds = job.task, builds + changes
            order.append(job)
            seconds = {"episode": 1 + scene_seconds, "scene": scene_seconds} if changes else {"episode": 1}
            plan.finish(worker, Outcome(job, seconds=seconds))
    return order, (builds - max(0, task_count - workers)) * scene_seconds / len(order)


def test_the_first_part_of_a_run_covers_every_task():
    order, _ = play_out(5, 10, workers=2, scene_seconds=0.01)
    assert order[:2] == schedule(5, 10, None).preview(2)[:2]
    assert {job.key for job in order[:12]} >= {(task.name, index) for task in tasks(5) for index in (0, 1)}


@given(st.integers(10, 40), st.sampled_from([20, 50, 200]), st.sampled_from([1, 2]), st.sampled_from([0.01, 0.3, 1]))
def test_rounds_cost_under_a_twentieth_of_the_run(task_count, episodes, workers, scene_seconds):
    order, cost = play_out(task_count, episodes, workers, scene_seconds)
    assert len({job.key for job in order}) == len(order) == task_count * episodes
    assert cost < 0.05 + scene_seconds * 2 * workers / len(order)  # Beside the first looks, and the help at the end.


def test_choosing_an_episode_does_not_look_at_every_task(monkeypatch):
    looks = Counter()
    monkeypatch.setattr(Task, "__hash__", lambda task: looks.update("x") or task.id)
    play_out(2000, 1, workers=2, scene_seconds=1)
    assert looks["x"] < 50 * 2000


def test_withdrawn_work_finishes_what_has_begun():
    ended = []
    plan = schedule(2, 5, ended.append)
    job = plan.take(0)
    plan.withdraw()
    assert (plan.take(1), plan.done) == (None, False)
    plan.finish(0, Outcome(job))
    assert (len(ended), plan.done) == (1, True)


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


def test_a_batch_waits_for_those_it_hopes_for_but_not_past_its_patience():
    room = WaitingRoom()
    room.enter(None, "first")
    threading.Timer(0.05, room.enter, (None, "second")).start()
    assert room.next_batch(size=2, hoped_for=lambda: 5, patience=600) == ["first", "second"]
    room.enter(None, "last")
    assert room.next_batch(size=2, hoped_for=lambda: 2, patience=0.01) == ["last"]
