"""The guarantees of looking and stopping early, by seeded simulation."""

import heapq

import numpy as np
import pytest

from quickroll.stats.sequential import FairSample, final_score
from quickroll.stats.stopping import decide, episodes_for_precision, precise_enough


def as_they_finish(successes, workers, chance):
    """Asked for by index; a success takes a fifth of a failure's time."""
    free, ends = [0.0] * workers, []
    for (index, _), success in np.ndenumerate(successes):
        end = heapq.heappop(free) + (0.2 if success else 1) * chance.uniform(0.9, 1.1)
        heapq.heappush(free, end)
        ends.append((end, index, bool(success)))
    return [(index, success) for _, index, success in sorted(ends)]


@pytest.mark.parametrize(("tasks", "episodes", "workers"), [(5, 10, 2), (1, 100, 32), (20, 15, 16)])
def test_the_estimate_holds_the_final_score_throughout_95_runs_in_100(tasks, episodes, workers):
    chance, held, spoke, naive_gap = np.random.default_rng(0), 0, 0, []
    for _ in range(200):
        successes = chance.random((episodes, tasks)) < chance.beta(0.7, 0.7, tasks)
        final, sample, won, estimates = 100 * successes.mean(), FairSample(tasks), 0, []
        for finished, (index, success) in enumerate(as_they_finish(successes, workers, chance), 1):
            sample.add(index, success)
            list(sample.grow())
            won += success
            estimates.append(final_score(sample, won, finished, successes.size))
            naive_gap += [100 * won / finished - final] * (finished == workers)
        held += all(one.low - 1e-9 <= final <= one.high + 1e-9 for one in estimates if one)
        spoke += estimates[len(estimates) // 2] is not None
    assert held >= 190
    assert spoke >= 190
    assert np.mean(naive_gap) > 2 or workers == 2  # What has finished so far is biased, so the test can tell.


@pytest.mark.parametrize("rates", [[0.5], [0.1, 0.95, 0.99, 0.6]])
def test_a_score_that_stopped_at_a_precision_has_it(rates):
    chance, hits = np.random.default_rng(1), 0
    for _ in range(100):
        sample = FairSample(len(rates))
        while not (sample.n and precise_enough(sample, 12)):
            for rate in rates:
                sample.add(sample.indices, chance.random() < rate)
            list(sample.grow())
        assert sample.n <= episodes_for_precision(12)
        hits += abs(sample.successes / sample.n - np.mean(rates)) <= 0.12
    assert hits >= 95


def candidates(chance, rates, own_share, indices=50, tasks=40):
    """An episode is as hard for all of them, but in `own_share` of the cases a candidate draws its own luck."""
    luck = chance.random((indices, tasks))
    return [np.where(chance.random(luck.shape) < own_share, chance.random(luck.shape), luck) < rate for rate in rates]


@pytest.mark.parametrize(("rates", "margin"), [([0.6, 0.6], 0), ([0.5] * 5, 0), ([0.5, 0.55, 0.55, 0.4], 5)])
def test_at_most_5_verdicts_in_100_are_wrong_over_all_candidates(rates, margin):
    chance, wrong = np.random.default_rng(2), 0
    for _ in range(200):
        decision = decide(candidates(chance, rates, own_share=0.3), margin)
        unjust = any(rates[loser] >= rates[winner] for loser, (winner, _) in decision.dropped.items())
        left = [rates[one] for one in decision.left]
        wrong += unjust or (decision.reached and len(left) > 1 and max(left) - min(left) >= margin / 100)
    assert wrong <= 10


def test_ten_points_are_decided_on_a_tenth_of_2000_pairs():
    """With 14 pairs in 100 differing. The more of them do, the longer it takes."""
    chance, needed = np.random.default_rng(3), []
    for _ in range(200):
        kind = chance.random((50, 40))
        decision = decide([(kind < 0.02) | (kind > 0.5), (kind >= 0.02) & (kind < 0.14) | (kind > 0.5)], 0)
        needed.append(decision.indices * 40)
        assert decision.left == [1]
    assert np.mean(needed) <= 200


def test_a_decision_ignores_what_was_run_beyond_it():
    outcomes = candidates(np.random.default_rng(4), [0.2, 0.5, 0.7], own_share=0.3, tasks=3, indices=200)
    whole = decide(outcomes, 0)
    read = [
        own[: whole.dropped[place][1] if place in whole.dropped else whole.indices]
        for place, own in enumerate(outcomes)
    ]
    assert decide(read, 0) == whole
    assert whole.left == [2]
