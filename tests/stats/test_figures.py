"""What a curve's band, the best checkpoint's score and the gap to a published figure promise, by simulation."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import confint_proportions_2indep

from quickroll import Task
from quickroll.interfaces.records import start_of
from quickroll.reports.imported import ImportedRun
from quickroll.reports.table.checkpoints import CHOOSING, REPORTING, _half, at_step
from quickroll.reports.table.finding import Entry, Training
from quickroll.results.stats.gap import gap_interval, holds_zero
from quickroll.results.stats.intervals import UNBOUNDED
from quickroll.results.stats.outcomes import Outcomes, TaskScores
from quickroll.results.stats.paired import pair


def outcomes(*repeats, bounds=(0, 1)):
    tasks = (TaskScores("a", range(len(own)), own, repeat=place) for place, own in enumerate(repeats))
    return Outcomes.of(tasks, bounds, across_policies=len(repeats) > 1)


@pytest.mark.parametrize(
    ("n_seeds", "spread", "n_starts", "share_luck"),
    [(3, 0.15, 100, False), (3, 0.02, 50, True), (10, 0.1, 200, True), (5, 0.2, 1000, True)],
)
def test_the_band_holds_the_methods_score_over_new_seeds_and_new_starts(n_seeds, spread, n_starts, share_luck):
    """With shared luck, a start that is hard for one seed is hard for all, which their spread does not show."""
    random, held = np.random.default_rng(0), 0
    for _ in range(500):
        luck = random.random((1 if share_luck else n_seeds, n_starts))
        low, high = outcomes(*(luck < random.normal(0.5, spread, (n_seeds, 1)))).uncertainty.interval
        held += low <= 0.5 <= high
    assert held / 500 >= 0.93


@pytest.mark.parametrize(("n_seeds", "spread", "n_starts"), [(3, 0.1, 50), (10, 0.15, 100), (5, 0.05, 500)])
def test_equal_methods_whose_seeds_share_their_luck_are_told_apart_once_in_twenty(n_seeds, spread, n_starts):
    random, held, alarms = np.random.default_rng(1), 0, 0
    for _ in range(400):
        pairs = pair(*(outcomes(*(random.random(n_starts) < random.normal(0.5, spread, (n_seeds, 1)))) for _ in "ab"))
        held += holds_zero(pairs.interval)
        alarms += pairs.p_value(0.05) < 0.05
    assert (held / 400 >= 0.925, alarms / 400 <= 0.075) == (True, True)


def curve(successes):
    def entry(step, flags):
        content = {"per_task": [{"task_group": "a", "task_id": 0, "metrics": {"successes": flags.tolist()}}]}
        run = ImportedRun(Path(f"curve/{step}/eval_info.json"), content)
        return Entry(run, row="Ours", training=Training("Ours", "", []))

    return [entry(step, flags) for step, flags in enumerate(successes)]


def test_the_best_checkpoints_score_is_not_lucky():
    random, honest, lucky, held = np.random.default_rng(0), [], [], 0
    for _ in range(200):
        entries = curve(random.random((8, 40)) < 0.5)
        (best,) = at_step(entries, "best")
        honest.append(best.run.overall.percent)
        lucky.append(max(entry.run.overall.percent for entry in entries))
        low, high = best.run.overall.success_interval
        held += low <= 50 <= high
    assert (abs(np.mean(honest) - 50) < 2, np.mean(lucky) > 59, held / 200 >= 0.92) == (True, True, True)
    (best,) = at_step(curve(random.random((3, 200)) < [[0.3], [0.8], [0.4]]), "best")
    assert (best.checkpoint.step, best.run.overall.n) == (1, 100)


@given(st.integers(2, 30), st.none() | st.integers(2, 9), st.integers(0, 5), st.integers(0, 5))
def test_no_start_both_chooses_and_reports_under_any_two_seeds(n_episodes, init_states, seed, other):
    task = Task("a", "a", 0, "", 1, init_states=init_states)
    choosing, reporting = (
        {start_of(task, index, own) for index in _half(half, own, task, range(n_episodes))}
        for half, own in ((CHOOSING, seed), (REPORTING, other))
    )
    assert choosing and reporting and choosing.isdisjoint(reporting)


def test_the_gap_between_two_rates_has_newcombes_interval():
    own = outcomes(np.arange(80) < 56)
    assert gap_interval(own, 0.9, 500) == pytest.approx(confint_proportions_2indep(56, 80, 450, 500, method="newcomb"))


DRAWS = {
    "rate": (lambda random, n: random.random(n) < 0.5, (0, 1)),
    "high rate": (lambda random, n: random.random(n) < 0.97, (0, 1)),
    "chain length": (lambda random, n: random.binomial(5, 0.7, n), (0, 5)),
    "return": (lambda random, n: random.normal(100, 30, n), UNBOUNDED),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_the_same_policy_is_called_off_its_published_figure_once_in_twenty(kind):
    random, (draw, bounds) = np.random.default_rng(0), DRAWS[kind]
    for n_own, n_theirs in ((50, 500), (500, 50)):
        trials = ((outcomes(draw(random, n_own), bounds=bounds), draw(random, n_theirs).mean()) for _ in range(400))
        alarms = sum(not holds_zero(gap_interval(own, theirs, n_theirs)) for own, theirs in trials)
        assert alarms / 400 <= 0.075


def test_ten_points_on_500_episodes_are_more_than_sampling_error():
    random = np.random.default_rng(0)
    trials = ((outcomes(random.random(500) < 0.75), (random.random(500) < 0.85).mean()) for _ in range(200))
    assert sum(not holds_zero(gap_interval(own, theirs, 500)) for own, theirs in trials) >= 190
