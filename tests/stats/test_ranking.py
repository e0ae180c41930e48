"""Marks and intervals keep their 5% under repeated starts and unequal groups, by seeded simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickroll.results.stats.intervals import UNBOUNDED, wilson
from quickroll.results.stats.outcomes import Outcomes, TaskScores, start_ids
from quickroll.results.stats.paired import pair
from quickroll.results.stats.ranking import rank
from quickroll.results.stats.stopping import decide

TRIALS = 400
AT_MOST = 0.05 + 2 * math.sqrt(0.05 * 0.95 / TRIALS)  # With the simulation's own noise.


def plain(scores, first=0, **options):
    return Outcomes.of([TaskScores("a", range(first, first + len(scores)), scores)], **options)


def policy(chance, rates, sizes, repeats, noise):
    """Its result on a start is its own, and another seed draws it anew in a share `noise` of the episodes."""
    tasks = []
    for group, (rate, size) in enumerate(zip(rates, sizes, strict=True)):
        luck = chance.random(size)
        for repeat in range(repeats):
            own = np.where(chance.random(size) < noise, chance.random(size), luck)
            tasks.append(TaskScores(str(group), range(size), own < rate, str(group), repeat))
    return Outcomes.of(tasks)


DESIGNS = [
    ([0.5], [50], 3, 0),
    ([0.8], [40], 3, 0.4),
    ([0.9, 0.5], [180, 20], 1, 0),
    ([1, 1, 1, 0.5], [200, 200, 200, 10], 1, 0),
    ([0.3, 0.85], [90, 10], 3, 0.1),
]


@pytest.mark.parametrize("design", DESIGNS)
def test_an_interval_holds_the_mean_of_groups(design):
    chance, truth = np.random.default_rng(0), np.mean(design[0])
    ends = np.array([policy(chance, *design).interval for _ in range(TRIALS)])
    assert np.mean((truth < ends[:, 0]) | (ends[:, 1] < truth)) <= AT_MOST


@pytest.mark.parametrize("rows", [2, 5])
@pytest.mark.parametrize("design", DESIGNS[::2])
def test_equal_rows_are_all_best_or_tied(design, rows):
    chance = np.random.default_rng(1)
    rankings = (rank([policy(chance, *design) for _ in range(rows)]) for _ in range(TRIALS))
    assert np.mean([len(ranking.best + ranking.tied) < rows for ranking in rankings]) <= AT_MOST


@pytest.mark.parametrize("design", [DESIGNS[0], DESIGNS[4]])
def test_a_race_between_equals_stays_undecided_however_often_their_starts_repeat(design):
    chance, sizes = np.random.default_rng(5), design[1]
    blocks = [
        [start for group, size in enumerate(sizes) for start in start_ids(str(group), range(size)[block::10])]
        for block in range(10)
    ]

    def decided(*both):
        rivals = ([policy(chance, rates, *design[1:]) for rates in both] for _ in range(TRIALS))
        return np.mean([decide(one, blocks, [10, 10], 0).reached for one in rivals])

    assert decided(design[0], design[0]) <= AT_MOST
    assert decided([0.05] * len(sizes), [0.95] * len(sizes)) > 0.9


def test_rows_that_win_opposite_groups_are_tied_and_a_real_gap_is_found():
    chance = np.random.default_rng(2)

    def told_apart(first, second):
        rows = ([policy(chance, rates, [180, 20], 1, 0) for rates in (first, second)] for _ in range(TRIALS))
        return np.mean([not rank(both).tied and len(rank(both).best) == 1 for both in rows])

    assert told_apart([0.7, 0.3], [0.3, 0.7]) <= AT_MOST
    assert told_apart([0.3, 0.3], [0.7, 0.7]) > 0.9


SKEWED = {
    "rare windfall": lambda chance, size: 100.0 * (chance.random(size) < 0.02),
    "long tail": lambda chance, size: chance.lognormal(0, 1, size),
}


@pytest.mark.parametrize("draw", SKEWED.values(), ids=SKEWED)
def test_an_unbounded_score_has_no_interval_and_its_standard_error_is_that_of_its_mean(draw):
    chance = np.random.default_rng(6)
    runs = [plain(draw(chance, 30), bounds=UNBOUNDED) for _ in range(2000)]
    assert {run.uncertainty.interval for run in runs} == {None}
    assert runs[0].uncertainty.sd == pytest.approx(np.std(runs[0].scores, ddof=1))
    squared_errors = [run.uncertainty.se**2 for run in runs]
    assert np.mean(squared_errors) == pytest.approx(np.var([run.mean for run in runs]), rel=0.15)
    truth = np.mean([run.mean for run in runs])
    assert np.mean([abs(run.mean - truth) <= 2.05 * run.uncertainty.se for run in runs]) < 0.92  # Student's would fail.


@pytest.mark.parametrize("draw", SKEWED.values(), ids=SKEWED)
@pytest.mark.parametrize("worse_by", [0, 3])
def test_the_test_and_the_gate_keep_their_level_on_skewed_returns(draw, worse_by):
    chance, failed, caught = np.random.default_rng(7), 0, 0
    for _ in range(200):
        pairs = pair(plain(draw(chance, 30), bounds=UNBOUNDED), plain(draw(chance, 30) - worse_by, bounds=UNBOUNDED))
        assert pairs.uncertainty.interval is None
        failed += pairs.is_shown_below(-worse_by)
        caught += pairs.is_shown_below(40)
    assert (failed <= 10, caught >= 190) == (True, True)


def test_an_interval_holds_when_the_episodes_that_are_missing_are_the_failures():
    chance, held = np.random.default_rng(8), 0
    for _ in range(200):
        scores = (chance.random(100) < 0.6).astype(float)
        scores[(scores == 0) & (chance.random(100) < 0.5)] = np.nan
        low, high = plain(scores).uncertainty.interval
        held += low <= 0.6 <= high
    assert held >= 190


@pytest.mark.parametrize(("bounds", "size"), [((0, 5), 15), ((0, 5), 200)])
def test_intervals_and_tests_of_a_number_keep_their_level(bounds, size):
    chance, shares, wrong = np.random.default_rng(3), [0.1, 0.1, 0.1, 0.1, 0.1, 0.5], np.zeros(3)
    for _ in range(TRIALS):
        first, second = (plain(chance.choice(6, size, p=shares), bounds=bounds) for _ in range(2))
        pairs = pair(first, second)
        holds = first.interval[0] <= 3.5 <= first.interval[1], pairs.interval[0] <= 0 <= pairs.interval[1]
        wrong += [not holds[0], not holds[1], pairs.p_value() < 0.05]
    assert wrong.max() / TRIALS <= AT_MOST


@pytest.mark.parametrize("trainings", [(3, 3), (3, 1)])
def test_equal_methods_are_tied_however_much_their_training_seeds_differ(trainings):
    chance, wrong, naive = np.random.default_rng(4), 0, 0
    for _ in range(TRIALS):
        scores = [[chance.random(400) < chance.normal(0.6, 0.1) for _ in range(size)] for size in trainings]
        tasks = [[TaskScores("a", range(400), one, "", repeat) for repeat, one in enumerate(own)] for own in scores]
        wrong += not rank([Outcomes.of(own, across_policies=len(own) > 1) for own in tasks]).tied
        naive += not rank([Outcomes.of(own) for own in tasks]).tied
    assert wrong / TRIALS <= AT_MOST < 0.3 < naive / TRIALS


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(1, 4))
def test_identical_repeats_add_nothing(scores, repeats):
    repeated = Outcomes.of(TaskScores("a", range(len(scores)), scores, "", repeat) for repeat in range(repeats))
    assert repeated.interval == pytest.approx(wilson(sum(scores), len(scores)), abs=1e-6)


def test_no_best_is_named_on_too_few_shared_starts():
    long = plain([1] * 93 + [0] * 7)
    assert rank([plain([1]), long]).doubt == rank([plain([0] * 100, first=100), long]).doubt == "too few shared starts"
    assert (rank([plain([0] * 10), long]).best, rank([plain([1] * 30), plain([0] + [1] * 99)]).shared) == ([1], 30)


@given(
    st.lists(st.lists(st.sampled_from([0, 1, 1, math.nan]), min_size=8, max_size=8), min_size=2, max_size=3),
    st.randoms(),
)
def test_no_way_of_finishing_displaces_a_best(rows, chance):
    finished = [[chance.random() < 0.5 if math.isnan(score) else score for score in row] for row in rows]
    assert set(rank(list(map(plain, rows))).best) <= set(rank(list(map(plain, finished))).best)
