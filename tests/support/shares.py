"""Which tests a commit runs, and in what order. Both follow from the recorded durations.

Every commit runs the quick tests. The costly ones and those marked `slow` are each dealt into shares of about equal
cost, and `--share=N` takes the Nth of each, counting round.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

DURATIONS = Path(__file__).parents[1] / "durations.json"
COSTLY_SECONDS = 3
COSTLY_SHARES, SLOW_SHARES = 5, 20
IN_EVERY_SHARE = (  # Unless a test is marked `slow`.
    "tests/policies/test_reference.py",
    "tests/policies/test_sb3.py::test_a_published_agent",
    "tests/run/test_slurm.py",
)
# What is assumed without a record. A slow function's seconds are split among its cases.
QUICK_SECONDS, SLOW_CASE_SECONDS, SLOW_FUNCTION_SECONDS = 0.5, 5, 60


def deal(seconds, n_shares):
    """Sets of names. The longest test that is left goes to the share that has least so far."""
    shares, totals = [set() for _ in range(n_shares)], [0] * n_shares
    for name in sorted(seconds, key=lambda name: (-seconds[name], name)):
        lightest = totals.index(min(totals))
        shares[lightest].add(name)
        totals[lightest] += seconds[name]
    return shares


def expected_seconds(names, slow, recorded):
    cases = Counter(name.partition("[")[0] for name in slow)
    assumed = {name: max(SLOW_CASE_SECONDS, SLOW_FUNCTION_SECONDS / cases[name.partition("[")[0]]) for name in slow}
    return {name: recorded.get(name, assumed.get(name, QUICK_SECONDS)) for name in names}


def in_share(number, seconds, slow):
    others = seconds.keys() - slow
    costly = {name for name in others if seconds[name] >= COSTLY_SECONDS and not name.startswith(IN_EVERY_SHARE)}
    chosen = others - costly
    for names, n_shares in ((costly, COSTLY_SHARES), (slow, SLOW_SHARES)):
        chosen |= deal({name: seconds[name] for name in names}, n_shares)[number % n_shares]
    return chosen


class Shares:
    def __init__(self, config):
        self._config = config
        self._recorded = json.loads(DURATIONS.read_text())
        self._measured, self._not_passed = Counter(), set()

    @pytest.hookimpl(tryfirst=True)  # Before -m and -k, so that they do not change the shares.
    def pytest_collection_modifyitems(self, items):
        slow = {item.nodeid for item in items if item.get_closest_marker("slow")}
        seconds = expected_seconds([item.nodeid for item in items], slow, self._recorded)
        if (number := self._config.getoption("share")) is not None:
            chosen = in_share(number, seconds, slow)
            self._config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in chosen])
            items[:] = [item for item in items if item.nodeid in chosen]
        # The processes take a file at a time. With the longest first, they end together.
        files = Counter()
        for item in items:
            files[item.path] += seconds[item.nodeid]
        items.sort(key=lambda item: (-files[item.path], item.path))

    def pytest_report_header(self):
        number = self._config.getoption("share")
        return [] if number is None else f"share: {number}, which `make test SHARE={number}` repeats"

    def pytest_runtest_logreport(self, report):
        self._measured[report.nodeid] += report.duration
        if not report.passed:
            self._not_passed.add(report.nodeid)

    def pytest_sessionfinish(self):
        if self._config.getoption("record_durations") and not hasattr(self._config, "workerinput"):
            passed = {name: round(self._measured[name], 1) for name in self._measured.keys() - self._not_passed}
            notable = {name: value for name, value in (self._recorded | passed).items() if value > QUICK_SECONDS}
            DURATIONS.write_text(json.dumps(notable, indent=0, sort_keys=True) + "\n")
