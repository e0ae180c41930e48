"""The rotation of the suite's own tests."""

import random

from tests.support.shares import COSTLY_SECONDS, COSTLY_SHARES, SLOW_SHARES, expected_seconds, in_share


def test_successive_commits_run_every_test_and_cost_about_the_same():
    generator = random.Random(0)
    recorded = {f"test_{number}": generator.expovariate(1 / 3) for number in range(900)}
    slow = {f"test_slow[{number}]" for number in range(200)} | {"test_0", "test_unrecorded"}
    seconds = expected_seconds([*recorded, *slow, "test_new"], slow, recorded)
    shares = [in_share(commit, seconds, slow) for commit in range(777, 777 + SLOW_SHARES)]

    assert set.union(*shares) == seconds.keys()
    assert set.union(*shares[:COSTLY_SHARES]) >= seconds.keys() - slow
    assert set.intersection(*shares) == {name for name in seconds.keys() - slow if seconds[name] < COSTLY_SECONDS}
    totals = [sum(seconds[name] for name in share) for share in shares]
    assert max(totals) < 1.05 * min(totals)
