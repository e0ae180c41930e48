"""The guarantees of looking and stopping early, by seeded simulation."""

import heapq
import re
from dataclasses import replace

import numpy as np
import pytest

from bench.standins import ManyToys
from bench.stopping import outcomes_of, race
from quickroll.engine.schedule import Schedule
from quickroll.interfaces.records import Job, Outcome
from quickroll.results.metrics import Metric
from quickroll.results.request import Order
from quickroll.results.stats.outcomes import Outcomes, TaskScores, start_ids
from quickroll.results.stats.ranking import rank
from quickroll.results.stats.sequential import FairSample
from quickroll.results.stats.stopping import decide, episodes_for_precision, precise_enough
from quickroll.results.summary import score_so_far

TOO_EARLY = "too early for a score"


def as_they_finish(scores, workers, chance):
    """Asked for by index; a success takes a fifth of a failure's time."""
    free, ends = [0.0] * workers, []
    for (index, _), score in np.ndenumerate(scores):
        end = heapq.heappop(free) + (1 - 0.8 * score) * chance.uniform(0.9, 1.1)
        heapq.heappush(free, end)
        ends.append((end, index, float(score)))
    return [(index, score) for _, index, score in sorted(ends)]


@pytest.mark.parametrize(
    ("tasks", "episodes", "workers", "levels"), [(5, 10, 2, 1), (1, 100, 32, 1), (20, 15, 16, 1), (5, 20, 8, 5)]
)
def test_the_estimate_holds_the_final_score_throughout_95_runs_in_100(tasks, episodes, workers, levels):
    chance, held, spoke, naive_gap = np.random.default_rng(0), 0, 0, []
    for _ in range(200):
        scores = chance.binomial(levels, chance.beta(0.7, 0.7, tasks), (episodes, tasks)) / levels
        final, sample, estimates = scores.mean(), FairSample(np.repeat(range(episodes), tasks)), []
        for index, score in as_they_finish(scores, workers, chance):
            list(sample.add(index, score))
            estimates.append(sample.final_score())
            naive_gap += [sample.finished_total / workers - final] * (sample.finished == workers)
        held += all(one.low - 1e-9 <= final <= one.high + 1e-9 for one in estimates if one)
        spoke += estimates[len(estimates) // 2] is not None
    assert held >= 190
    assert spoke >= 190
    assert np.mean(naive_gap) > 0.02 or workers == 2  # What has finished so far is biased, so the test can tell.


def test_a_progress_line_keeps_its_promise_when_unequal_tasks_run_one_after_another():
    chance, held = np.random.default_rng(4), 0
    for _ in range(100):
        scores = chance.random((4, 20)) < chance.beta(0.3, 0.6, (4, 1))
        sample, lines = FairSample(np.tile(range(20), 4)), set()
        first = [(task, 0) for task in range(4)]
        for task, index in first + [(task, index) for task in range(4) for index in range(1, 20)]:
            list(sample.add(index, float(scores[task, index])))
            lines.add(score_so_far(Metric(), sample.final_score(), None))
        ranges = [re.fullmatch(r"heading for (\d+)–(\d+)% with 95% confidence", line) for line in lines - {TOO_EARLY}]
        held += all(int(one[1]) <= 100 * scores.mean() + 1e-9 <= int(one[2]) + 2e-9 for one in ranges)
        assert ranges
    assert held >= 95


@pytest.mark.parametrize("rates", [[0.5], [0.1, 0.95, 0.99, 0.6]])
def test_a_score_that_stopped_at_a_precision_has_it(rates):
    chance, hits, most = np.random.default_rng(1), 0, episodes_for_precision(0.12)
    for _ in range(100):
        sample = FairSample(np.repeat(range(most), len(rates)))
        while not (sample.n and precise_enough(sample, 0.12)):
            for block, rate in zip([sample.blocks] * len(rates), rates, strict=True):
                list(sample.add(block, float(chance.random() < rate)))
        assert sample.n <= most
        hits += abs(sample.rate - np.mean(rates)) <= 0.12
    assert hits >= 95


def candidates(chance, rates, own_share, indices=50, tasks=40):
    """An episode is as hard for all of them, but in `own_share` of the cases a candidate draws its own luck."""
    luck = chance.random((indices, tasks))
    return [np.where(chance.random(luck.shape) < own_share, chance.random(luck.shape), luck) < rate for rate in rates]


@pytest.mark.parametrize(("rates", "margin"), [([0.6, 0.6], 0), ([0.5] * 5, 0), ([0.5, 0.55, 0.55, 0.4], 0.05)])
def test_at_most_5_verdicts_in_100_are_wrong_over_all_candidates(rates, margin):
    chance, wrong = np.random.default_rng(2), 0
    for _ in range(100):
        decision = race(candidates(chance, rates, own_share=0.3), margin)
        unjust = any(rates[loser] >= rates[winner] for loser, (winner, _) in decision.dropped.items())
        left = [rates[one] for one in decision.left]
        wrong += unjust or (decision.reached and len(left) > 1 and max(left) - min(left) >= margin)
    assert wrong <= 5


def test_a_race_is_about_the_mean_of_groups():
    """Pooled, the first is far ahead. Over the two groups they are equal."""
    chance, groups = np.random.default_rng(5), ["large"] * 9 + ["small"]
    rates = [np.array([0.7] * 9 + [0.3]), np.array([0.3] * 9 + [0.7])]
    assert sum(race(candidates(chance, rates, 1, 100, 10), groups=groups).reached for _ in range(100)) <= 5


def test_ten_points_are_decided_on_a_tenth_of_2000_pairs():
    """With 14 pairs in 100 differing. The more of them do, the longer it takes."""
    chance, needed = np.random.default_rng(3), []
    for _ in range(200):
        kind = chance.random((50, 40))
        decision = race([(kind < 0.02) | (kind > 0.5), (kind >= 0.02) & (kind < 0.14) | (kind > 0.5)])
        needed.append(decision.blocks * 40)
        assert decision.left == [1]
    assert np.mean(needed) <= 200


@pytest.mark.parametrize("seed", range(20))
def test_a_decision_ignores_what_was_run_beyond_it_and_rank_names_its_winner(seed):
    chance, groups = np.random.default_rng(seed), ["a", "a", "b"]
    scores = [one.astype(float) for one in candidates(chance, [0.2, 0.45, 0.7], own_share=0.3, tasks=3, indices=200)]
    whole = race(scores, groups=groups)
    read = [whole.dropped[place][1] if place in whole.dropped else whole.blocks for place in range(3)]
    for own, blocks in zip(scores, read, strict=True):
        own[blocks:] = np.nan
    assert race(scores, groups=groups, ended=read) == whole
    assert (
        whole.left
        == rank([outcomes_of(own[:blocks], groups) for own, blocks in zip(scores, read, strict=True)]).best
        == [2]
    )


def uneven_rates(tasks, chance):
    """As on LIBERO-plus, the perturbation and the base task both matter."""
    effects = {
        name: chance.normal(0, 1.5)
        for name in sorted({part for task in tasks for part in (task.perturbation, task.base)})
    }
    return {task.name: 1 / (1 + np.exp(-effects[task.perturbation] - effects[task.base])) for task in tasks}


@pytest.mark.parametrize(
    ("count", "own_scenes", "episodes", "scene_seconds", "after"),
    [(10_030, False, 1, 0.5, 400), (10_030, True, 1, 3, 400), (3000, True, 3, 0.5, 500), (3000, True, 3, 10, 1100)],
)
def test_thousands_of_tasks_have_an_estimate_within_10_points_early(count, own_scenes, episodes, scene_seconds, after):
    """An episode takes 10 s, and half of them succeed, which gives the widest interval."""
    tasks = [replace(task, scene=task.name) if own_scenes else task for task in ManyToys(count=count).tasks()]
    order, chance, ended, scenes = Order(tasks, 0), np.random.default_rng(0), [], {}
    schedule = Schedule(
        dict.fromkeys(tasks, range(episodes)), lambda task, i: Job(task, i, 0), ended.append, block=order.block
    )
    sample = FairSample(order.block(task.name, index) for task in tasks for index in range(episodes))
    while len(ended) < after:
        for worker, job in [(worker, schedule.take(worker)) for worker in range(4)]:
            is_new, scenes[worker] = scenes.get(worker) != job.task.scene, job.task.scene
            seconds = {"episode": 10 + scene_seconds, "scene": scene_seconds} if is_new else {"episode": 10}
            schedule.finish(worker, Outcome(job, seconds=seconds))
            list(sample.add(order.block(job.task.name, job.index), float(chance.random() < 0.5)))
    estimate = sample.final_score()
    assert max(estimate.high - estimate.value, estimate.value - estimate.low) <= 0.10


def test_the_guarantees_hold_on_a_part_of_the_tasks():
    tasks, chance, wrong = ManyToys(count=600).tasks(), np.random.default_rng(1), np.zeros(3)
    for seed in range(100):
        order, rates = Order(tasks, seed), uneven_rates(tasks, chance)
        first, second = ({name: float(chance.random() < rate) for name, rate in rates.items()} for _ in range(2))
        sample, estimates, stops = FairSample(order.block(name, 0) for name in rates), [], []
        for task in order.tasks:
            for _ in sample.add(order.block(task.name, 0), first[task.name]):
                estimates.append(sample.final_score())
                stops.append(precise_enough(sample, 0.12))
        stop, blocks = next(filter(None, stops)), [[] for _ in range(order.blocks_an_index)]
        for name in rates:
            blocks[order.block(name, 0)].extend(start_ids(name, [0]))
        equals = [Outcomes.of(TaskScores(name, [0], [own[name]]) for name in rates) for own in (first, second)]
        wrong += [
            not all(one.low - 1e-9 <= np.mean([*first.values()]) <= one.high + 1e-9 for one in estimates if one),
            not stop.low <= np.mean([*rates.values()]) <= stop.high,
            decide(equals, blocks, [len(blocks)] * 2, 0).reached,
        ]
    assert wrong.max() <= 5
