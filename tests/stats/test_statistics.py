import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar as their_mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from quickroll.results.stats.intervals import wilson
from quickroll.results.stats.paired import Pairs, holm, mcnemar, pairs_to_detect, sign_flip

counts = st.integers(0, 300)


def paired_interval(gained, lost, n):
    second, first = (np.repeat(scores, [gained, lost, n - gained - lost]) for scores in ([1.0, 0, 0], [0.0, 1, 0]))
    return Pairs(np.full(n, 1 / n), first, second).interval


@given(st.lists(st.sampled_from([-1, -0.3, 0, 0.1, 0.3, 1]), min_size=1, max_size=10))
def test_the_sign_flip_test_is_never_bolder_than_counting_every_flip(differences):
    sums = np.array(list(itertools.product((-1, 1), repeat=len(differences)))) @ np.array(differences)
    counted = (
        np.mean(np.abs(sums) >= abs(sum(differences)) + 1e-6),
        np.mean(np.abs(sums) >= abs(sum(differences)) - 1e-6),
    )
    normal = math.erfc(abs(sum(differences)) / (math.hypot(*differences) or 1) / math.sqrt(2))
    assert counted[0] - 1e-9 <= sign_flip(np.array(differences, float)) <= max(counted[1], normal) + 1e-9


@given(counts, counts)
def test_intervals_and_tests_equal_statsmodels(a, b):
    assert wilson(a, a + b + 1) == pytest.approx(proportion_confint(a, a + b + 1, method="wilson"), abs=1e-12)
    assert mcnemar(a, b) == pytest.approx(their_mcnemar([[0, a], [b, 0]], exact=True).pvalue)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holms_correction_equals_statsmodels(p_values):
    with np.errstate(divide="ignore"):
        assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm", maxiter=0)[1])


@pytest.mark.parametrize("n", [20, 50, 500])
@pytest.mark.parametrize(("up", "down"), [(0.02, 0.02), (0.2, 0.05), (0.1, 0.4), (0.6, 0.0)])
def test_intervals_cover_the_truth_95_times_in_100(n, up, down):
    draws = np.random.default_rng(0).multinomial(n, [up, down, 1 - up - down], 4000)
    paired = np.array([paired_interval(gained, lost, n) for gained, lost, _ in draws])
    single = np.array([wilson(gained, n) for gained, _, _ in draws])
    for intervals, truth in ((paired, up - down), (single, up)):
        coverage = np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1]))
        assert 0.92 <= coverage <= (0.97 if n == 500 else 1)


@pytest.mark.parametrize(("up", "down"), [(0.15, 0.1), (0.3, 0.1), (0.06, 0.01)])
def test_the_suggested_number_of_episodes_finds_the_difference_four_times_in_five(up, down):
    n = pairs_to_detect(up - down, up + down)
    draws = np.random.default_rng(0).multinomial(n, [up, down, 1 - up - down], 2000)
    assert 0.77 <= np.mean([mcnemar(gained, lost) < 0.05 for gained, lost, _ in draws]) <= 0.9
